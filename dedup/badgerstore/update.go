package badgerstore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// step takes one event's record from before to after. Either may be nil.
type step struct {
	before, after *record
	// deduplicated is true if a new event's id is known to have no key.
	deduplicated bool
}

// update is one transaction on the index. It keeps its first error.
type update struct {
	view
	index  *index
	state  indexState
	totals dedup.Totals
	err    error
}

// apply makes the index follow the log up to applied. There must be one step at most for each event.
func (x *index) apply(steps []step, applied seglog.Position, head uint64) (err error) {
	defer recoverIndex(&err)
	u := &update{view: view{x.db.NewTransaction(true)}, index: x, state: x.state, totals: dedup.NewTotals()}
	defer func() { u.txn.Discard() }()
	u.state.Applied = applied
	u.state.Head = max(u.state.Head, head)
	for _, s := range steps {
		u.step(s)
	}
	for group, n := range u.totals.Events {
		u.addToTotal(total{Events: &group}, x.totals.Events[group], n)
	}
	for group, n := range u.totals.Deliveries {
		u.addToTotal(total{Deliveries: &group}, x.totals.Deliveries[group], n)
	}
	u.write(func() error { return u.txn.Set(stateKey, codec.Encode(&u.state)) })
	if u.err == nil {
		u.err = u.txn.Commit()
	}
	if u.err != nil {
		return indexError(u.err)
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	x.state = u.state
	x.totals.Add(u.totals)
	x.unfinished += unfinished(u.totals)
	for _, s := range steps {
		if s.before != nil {
			x.spans.count(s.before.Event.Seq, s.before.digest(), -1)
		}
		if s.after != nil {
			x.spans.count(s.after.Event.Seq, s.after.digest(), +1)
		}
	}
	return nil
}

func (u *update) step(s step) {
	if s.before != nil {
		u.state.Sum -= s.before.sum
		u.state.PayloadBytes -= int64(s.before.Location.PayloadBytes)
		u.totals.Count(s.before.Event, -1)
	}
	if s.after != nil {
		u.set(eventKey(s.after.Event.Seq), s.after.encode())
		u.state.PayloadBytes += int64(s.after.Location.PayloadBytes)
		u.totals.Count(s.after.Event, +1)
	} else {
		u.delete(eventKey(s.before.Event.Seq))
	}
	u.stepID(s)

	before, after := s.before.pointers(), s.after.pointers()
	for _, key := range before {
		if !containsKey(after, key) {
			u.state.Sum -= checksum(key, nil)
			u.delete(key)
		}
	}
	for _, key := range after {
		if !containsKey(before, key) {
			u.set(key, nil)
		}
	}
}

func containsKey(keys [][]byte, key []byte) bool {
	return slices.ContainsFunc(keys, func(other []byte) bool { return bytes.Equal(other, key) })
}

// stepID keeps the key that deduplicates. After damage, two events in the log may have one id; the later gets the key.
func (u *update) stepID(s step) {
	if s.before != nil && s.after != nil {
		return
	}
	e := cmp.Or(s.after, s.before).Event
	key, value := idKey(e.Key()), withSeq(nil, e.Seq)
	var old []byte
	if u.err == nil && !s.deduplicated {
		old, u.err = u.get(key)
	}
	if s.after == nil && !bytes.Equal(old, value) {
		return
	}
	if old != nil {
		u.state.Sum -= checksum(key, old)
	}
	if s.after == nil {
		u.delete(key)
	} else {
		u.set(key, value)
	}
}

// total names one count of [dedup.Totals].
type total struct {
	Events     *dedup.EventGroup    `cbor:"1,keyasint,omitempty"`
	Deliveries *dedup.DeliveryGroup `cbor:"2,keyasint,omitempty"`
}

func (u *update) addToTotal(t total, old, change int) {
	key := append([]byte{tableTotal}, codec.Encode(&t)...)
	if old != 0 {
		u.state.Sum -= checksum(key, binary.AppendVarint(nil, int64(old)))
	}
	if old+change == 0 {
		u.delete(key)
	} else {
		u.set(key, binary.AppendVarint(nil, int64(old+change)))
	}
}

func readTotal(into dedup.Totals, key, value []byte) error {
	var t total
	if err := codec.Decode(key[1:], &t); err != nil {
		return indexError(err)
	}
	count, _ := binary.Varint(value) // the audit checks it
	if t.Events != nil {
		into.Events[*t.Events] = int(count)
	} else {
		into.Deliveries[*t.Deliveries] = int(count)
	}
	return nil
}

func (u *update) set(key, value []byte) {
	u.state.Sum += checksum(key, value)
	u.write(func() error { return u.txn.Set(key, value) })
}

func (u *update) delete(key []byte) {
	u.write(func() error { return u.txn.Delete(key) })
}

// write splits a transaction that grows too large. A crash between the parts
// leaves an index that fails its audit, and is rebuilt.
func (u *update) write(do func() error) {
	if u.err != nil {
		return
	}
	u.err = do()
	if !errors.Is(u.err, badger.ErrTxnTooBig) {
		return
	}
	u.err = u.txn.Commit()
	u.txn = u.index.db.NewTransaction(true)
	if u.err == nil {
		u.err = do()
	}
}
