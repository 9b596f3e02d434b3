package badgerstore

import (
	"context"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

// reader is a view of the store at one durable version.
type reader struct {
	store *Store
	txn   *badger.Txn
	head  uint64
	// unapplied has what the transaction lacks, newest first; either may be nil.
	unapplied [2]*generation
	// walkers, if not nil, serve reads that go up a table in order.
	walkers *walkers
	// locked is true if store.mu is held.
	locked bool
}

// read runs view on the latest durable version.
func (s *Store) read(view func(reader) error) error { return s.view(false, view) }

// view is read, and if locked, keeps the catalog and the queues at that version meanwhile.
func (s *Store) view(locked bool, view func(reader) error) (err error) {
	defer recoverDamage(&err)
	s.open.RLock()
	defer s.open.RUnlock()
	if s.closed {
		return batch.ErrClosed
	}
	s.mu.Lock()
	r := reader{store: s, txn: s.db.NewTransactionAt(s.version, false), head: s.catalog.head, locked: locked}
	r.unapplied = [2]*generation{s.current, s.frozen}
	if locked {
		defer s.mu.Unlock()
	} else {
		s.mu.Unlock()
	}
	defer r.txn.Discard()
	return view(r)
}

// withMemory runs use while it may read the catalog, the generations and the cache.
func (r reader) withMemory(use func()) {
	if !r.locked {
		r.store.mu.Lock()
		defer r.store.mu.Unlock()
	}
	use()
}

func (r reader) withCatalog(use func(*catalog)) { r.withMemory(func() { use(&r.store.catalog) }) }

// named is [catalog.named] for the events that r can see.
func (r reader) named(kind nameKind, name string) (places []place) {
	r.withCatalog(func(c *catalog) { places = c.named(kind, name, r.head) })
	return places
}

// get decodes the value of key into a record, which stays as it is if there is none.
func get[T any](r reader, key []byte, record *T) (err error) {
	defer recoverDamage(&err) // here, so that a bad entry spoils no other
	decode := func(data []byte) error { return dedup.Decode(data, record) }
	if old := r.store.oldTree; old != nil {
		return old.get(key, decode)
	}
	item := r.walkers.advance(r.txn, key)
	if item == nil {
		if item, err = r.txn.Get(key); errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return item.Value(decode)
}

var errStop = errors.New("stop scanning")

// scan visits the keys under prefix until visit returns an error. errStop ends the scan without one.
func (r reader) scan(prefix []byte, visit func(key, value []byte) error) (err error) {
	defer recoverDamage(&err)
	it := r.txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		item := it.Item()
		err := item.Value(func(value []byte) error { return visit(item.Key(), value) })
		if errors.Is(err, errStop) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// shared returns the event at seq, a stand-in if it is damaged, or nil if there
// is none. Others may have the same event, so it must not be changed.
func (r reader) shared(seq uint64) (*dedup.Event, error) {
	var (
		known entry
		found bool
	)
	r.withMemory(func() {
		known.event = r.store.recent.get(seq)
		found = known.event != nil
		for _, g := range r.unapplied {
			if g != nil && !found {
				known, found = g.entries[seq]
			}
		}
	})
	if known.event != nil {
		return known.event, nil
	} else if found {
		return known.decode()
	}
	e, err := r.stored(seq)
	if e != nil || (err != nil && !errors.Is(err, dedup.ErrDamaged)) {
		return e, err
	}
	r.withCatalog(func(c *catalog) {
		if class := c.classOf(seq); class != 0 {
			e = c.classes[class].StandIn(seq)
		}
	})
	if e != nil {
		r.store.damage.report("an event's record is unreadable; it is listed without an id")
	}
	return e, nil
}

// stored returns the event that Badger has at seq, or nil.
func (r reader) stored(seq uint64) (*dedup.Event, error) {
	var vaulted, apart record
	if err := get(r, numberKey(tableVault, seq), &vaulted); err != nil {
		return nil, err
	}
	if vaulted.Event == nil {
		if err := get(r, numberKey(tableEvent, seq), &apart); err != nil {
			return nil, err
		}
		vaulted.Event = apart.Event
	}
	if vaulted.Event == nil || vaulted.Event.Seq != seq {
		return nil, nil
	}
	return vaulted.joined(), nil
}

// find is [reader.shared] for a key. A damaged event is taken for it, for want of a better one.
func (r reader) find(key dedup.Key) (damaged *dedup.Event, _ error) {
	for _, p := range r.named(byID, key.ID) {
		e, err := r.shared(p.seq)
		if err != nil || (e != nil && e.Key() == key) {
			return e, err
		}
		if e != nil && e.Key() == (dedup.Key{Endpoint: key.Endpoint}) {
			damaged = e
		}
	}
	return damaged, nil
}

// Payloads implements [dedup.Store].
func (s *Store) Payloads(_ context.Context, seqs ...uint64) ([][]byte, error) {
	s.touch()
	payloads := make([][]byte, len(seqs))
	return payloads, s.read(func(r reader) error {
		defer r.walk(len(seqs))()
		for i, seq := range seqs {
			e, err := r.shared(seq)
			if e != nil {
				payloads[i], err = s.payloads.read(e.Vault.Extent)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
