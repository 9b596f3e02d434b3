package badgerstore

import (
	"encoding/binary"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Each key starts with one of these. No key holds personal data.
const (
	tableBlock    = 'b' // block number → the classes of 256 events
	tableClass    = 'c' // class number → dedup.Class
	tableEvent    = 'e' // seq → dedup.Event, unless its vaulted has it
	tableID       = 'i' // endpoint, id → seq
	tableVault    = 'k' // seq → vaulted; never in the value log, where erasure could not reach
	tableMeta     = 'm' // name → number
	tableEnvelope = 'n' // envelope, createdAt, seq → nothing
	tablePayload  = 'p' // seq, and from the second on a part number → sealed message
	tableSetting  = 's' // name → value
	tableToPurge  = 't' // seq → nothing; an erased event that is not yet purged
)

var (
	formatKey = []byte{tableMeta, 'f'}
	// appliedKey has the mark of the last generation of the journal that is in Badger.
	appliedKey = []byte{tableMeta, 'a'}
	// headKey keeps the highest seq when the event that had it is forgotten.
	headKey = []byte{tableMeta, 'h'}
)

// vaulted is an event's vault, with its record if the two are small enough for
// the tree. They usually are, and every key costs each event about 10 µs.
type vaulted struct {
	_ struct{} `cbor:",toarray"`

	Vault dedup.Vault
	Event *dedup.Event
}

func numberKey(table byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), table), n)
}

// partBytes is the most of a payload that one value holds. Badger refuses a value larger than a log file.
const partBytes = valueLogBytes / 2

func payloadKey(seq uint64, part int) []byte {
	if part == 0 {
		return numberKey(tablePayload, seq)
	}
	return append(numberKey(tablePayload, seq), byte(part))
}

// lastNumber reads the number that ends a key.
func lastNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func idKey(key dedup.Key) []byte {
	return []byte(string(rune(tableID)) + key.Endpoint + "\x00" + key.ID)
}

func settingKey(name string) []byte { return append([]byte{tableSetting}, name...) }

func envelopePrefix(envelope string) []byte {
	key := append(make([]byte, 0, len(envelope)+19), tableEnvelope)
	return append(binary.BigEndian.AppendUint16(key, uint16(len(envelope))), envelope...)
}

func envelopeKey(envelope string, createdAt dedup.Time, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(envelopePrefix(envelope), uint64(createdAt)), seq)
}
