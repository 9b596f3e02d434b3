package badgerstore

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// Each key of the index starts with one of these. None has personal data, nor
// does any value, since Badger cannot erase. Only the first four have a value.
const (
	tableState    = 'm' // → indexState
	tableTotal    = 'c' // total → count
	tableEvent    = 'e' // seq → digest, record
	tableID       = 'i' // id, endpoint → seq
	tableEnvelope = 'v' // hash of the envelope, seq
	tableExternal = 'x' // tag, seq
	tableQueue    = 'q' // hash of the queue, lane, due and failed at unless the lane is fresh, seq
	tableRetried  = 'r' // hash of the queue, seq; for the pending deliveries that are not fresh
)

// tagBytes of an external id's hash are enough to find it by, and too few to say whose it was.
const tagBytes = 3

// record is what the index has of an event. The event has no vault.
type record struct {
	Event *dedup.Event `cbor:"1,keyasint"`
	// Location is that of the vault and the payload; zero if there are none.
	Location seglog.Location `cbor:"2,keyasint,omitzero"`
	Tag      []byte          `cbor:"3,keyasint,omitempty"`
	// Base is the oldest segment of the log that the event needs.
	Base uint32 `cbor:"4,keyasint"`

	// sum is the record's share of the index's checksum.
	sum uint64
}

func (r *record) event() *dedup.Event {
	if r == nil {
		return nil
	}
	return r.Event
}

// digest comes before each record, so that a scan need not decode it.
type digest struct {
	received dedup.Time
	states   stateSet
	base     uint32
}

const digestBytes = 8 + 1 + 4

// stateSet has a bit for each of [dedup.States].
type stateSet uint8

func statesWhere(wanted func(dedup.State) bool) (set stateSet) {
	for i, state := range dedup.States {
		if wanted(state) {
			set |= 1 << i
		}
	}
	return set
}

func (r *record) digest() digest {
	return digest{received: r.Event.ReceivedAt, states: statesWhere(r.Event.Has), base: r.Base}
}

func (r *record) encode() []byte {
	d := r.digest()
	value := binary.BigEndian.AppendUint64(make([]byte, 0, digestBytes), uint64(d.received))
	value = append(value, byte(d.states))
	value = binary.BigEndian.AppendUint32(value, d.base)
	return append(value, codec.Encode(r)...)
}

func decodeDigest(value []byte) digest {
	return digest{received: dedup.Time(binary.BigEndian.Uint64(value)), states: stateSet(value[8]), base: binary.BigEndian.Uint32(value[9:])}
}

func decodeRecord(key, value []byte) (*record, error) {
	r := &record{sum: checksum(key, value)}
	if err := codec.Decode(value[digestBytes:], r); err != nil {
		return nil, indexError(err)
	}
	return r, nil
}

// checksum is one entry's share of the index's checksum, which is their sum.
func checksum(key, value []byte) uint64 {
	return xxhash.Sum64(key) * (xxhash.Sum64(value) | 1)
}

func withSeq(prefix []byte, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(prefix), seq)
}

// seqAtEnd reads the seq that ends a key or a value.
func seqAtEnd(data []byte) uint64 { return binary.BigEndian.Uint64(data[len(data)-8:]) }

func eventKey(seq uint64) []byte { return withSeq([]byte{tableEvent}, seq) }

func idPrefix(id string) []byte {
	return append(binary.AppendUvarint([]byte{tableID}, uint64(len(id))), id...)
}

func idKey(key dedup.Key) []byte { return append(idPrefix(key.ID), key.Endpoint...) }

func hashedPrefix(table byte, name string) []byte {
	return binary.BigEndian.AppendUint64([]byte{table}, xxhash.Sum64String(name))
}

func envelopePrefix(envelope string) []byte { return hashedPrefix(tableEnvelope, envelope) }

func tagOf(index []byte) []byte { return slices.Clone(index[:min(len(index), tagBytes)]) }

func externalPrefix(tag []byte) []byte { return append([]byte{tableExternal}, tag...) }

func lanePrefix(queue dedup.Queue, lane dedup.Lane) []byte {
	return append(hashedPrefix(tableQueue, queue.String()), byte(lane))
}

func retriedPrefix(queue dedup.Queue) []byte { return hashedPrefix(tableRetried, queue.String()) }

// pointers returns the keys that lead to the record, other than its id's.
func (r *record) pointers() (keys [][]byte) {
	if r == nil {
		return nil
	}
	e := r.Event
	if e.Envelope != "" {
		keys = append(keys, withSeq(envelopePrefix(e.Envelope), e.Seq))
	}
	if len(r.Tag) > 0 {
		keys = append(keys, withSeq(externalPrefix(r.Tag), e.Seq))
	}
	for queue, k := range queueKeysOf(e) {
		keys = append(keys, k.encode(queue))
		if k.lane != dedup.LaneFresh {
			keys = append(keys, withSeq(retriedPrefix(queue), e.Seq))
		}
	}
	return keys
}
