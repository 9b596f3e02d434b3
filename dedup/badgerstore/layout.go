package badgerstore

import (
	"encoding/binary"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// layoutVersion is the version of the keys below, the journal and the payload files.
const layoutVersion = 2

// Each key starts with one of these. No key holds personal data. All that a new
// event writes sorts after the older events, so compaction need not rewrite those.
const (
	tableEvent   = 'e' // seq → record, with an event that is not beside its vault
	tableVault   = 'k' // seq → record; never in the value log, where erasure could not reach
	tableMeta    = 'm' // name → number
	tableSetting = 's' // name → value
	tableToPurge = 't' // seq → nothing; an erased event that is not yet purged
	tableClass   = 'u' // class number → dedup.Class
	tableBlock   = 'v' // block number → what the catalog knows of 256 events
)

var (
	formatKey = []byte{tableMeta, 'f'}
	// appliedKey has the mark of the last generation of the journal that is in Badger.
	appliedKey = []byte{tableMeta, 'a'}
	// headKey keeps the highest seq when the event that had it is forgotten.
	headKey = []byte{tableMeta, 'h'}
)

// record is an event with its vault. Every key costs each event about 10 µs, so
// the two are parted only if they are too large for the tree.
type record struct {
	_ struct{} `cbor:",toarray"`

	Vault  dedup.Vault
	Extent dedup.Extent
	Event  *dedup.Event
}

func recordOf(e *dedup.Event) *record {
	return &record{Vault: e.Vault, Extent: e.Vault.Extent, Event: e}
}

// joined returns the record's event with its vault, or nil if it has no event.
func (r *record) joined() *dedup.Event {
	if r.Event != nil {
		r.Event.Vault = r.Vault
		r.Event.Vault.Extent = r.Extent
	}
	return r.Event
}

func numberKey(table byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), table), n)
}

// lastNumber reads the number that ends a key.
func lastNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func settingKey(name string) []byte { return append([]byte{tableSetting}, name...) }
