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
	// quiet keeps damage from being reported.
	quiet bool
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

// eachUnapplied visits the generations, newest first, until visit returns true.
func (r reader) eachUnapplied(visit func(*generation) (done bool)) {
	r.withMemory(func() {
		for _, g := range r.unapplied {
			if g != nil && visit(g) {
				return
			}
		}
	})
}

// envelope visits the places of an envelope's events created after a time, in
// no set order, until visit returns false. A place may be stale or come twice.
func (r reader) envelope(id string, createdAfter dedup.Time, visit func(place) bool) error {
	var places []place
	r.eachUnapplied(func(g *generation) bool {
		places = append(places, g.envelopes[id]...)
		return false
	})
	for _, p := range places {
		if p.createdAt > createdAfter && !visit(p) {
			return nil
		}
	}
	err := r.scan(envelopePrefix(id), envelopeKey(id, createdAfter+1, 0), func(key, _ []byte) error {
		if !visit(place{dedup.Time(lastNumber(key[:len(key)-8])), lastNumber(key)}) {
			return errStop
		}
		return nil
	})
	if errors.Is(err, dedup.ErrDamaged) {
		r.store.damage.report("the index of envelopes is unreadable in part, so some events may be missed by envelope, or go out of order")
		return nil
	}
	return err
}

func decodeInto[T any](record *T) func([]byte) error {
	return func(data []byte) error { return dedup.Decode(data, record) }
}

// record passes the value of key to use, which must not keep it.
func (r reader) record(key []byte, use func([]byte) error) (found bool, err error) {
	defer recoverDamage(&err) // here, so that a bad entry spoils no other
	if item := r.walkers.advance(r.txn, key); item != nil {
		return true, item.Value(use)
	}
	item, err := r.txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, item.Value(use)
}

var errStop = errors.New("stop scanning")

// scan visits the keys under prefix, from from if that is not nil, until visit
// returns an error. errStop ends the scan without one.
func (r reader) scan(prefix, from []byte, visit func(key, value []byte) error) (err error) {
	defer recoverDamage(&err)
	it := r.txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	for it.Seek(from); it.Valid(); it.Next() {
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

// event returns the event at seq, a placeholder if it is damaged, or nil if there is none.
func (r reader) event(seq uint64) (*dedup.Event, error) {
	var write *dedup.Write
	r.eachUnapplied(func(g *generation) bool {
		write = g.writes[seq]
		return write != nil
	})
	if write != nil {
		return write.After.Clone(), nil
	}
	e, err := r.stored(seq)
	if e != nil || (err != nil && !errors.Is(err, dedup.ErrDamaged)) {
		return e, err
	}
	r.withCatalog(func(c *catalog) {
		if class := c.classOf(seq); class != 0 {
			e = c.classes[class].Placeholder(seq)
		}
	})
	if e != nil && !r.quiet {
		r.store.damage.report("an event's record is unreadable; it is listed without an id")
	}
	return e, nil
}

// stored returns the event that Badger has at seq, or nil.
func (r reader) stored(seq uint64) (*dedup.Event, error) {
	var v vaulted
	if _, err := r.record(numberKey(tableVault, seq), decodeInto(&v)); err != nil {
		return nil, err
	}
	if v.Event == nil {
		if _, err := r.record(numberKey(tableEvent, seq), decodeInto(&v.Event)); err != nil {
			return nil, err
		}
	}
	if v.Event == nil || v.Event.Seq != seq {
		return nil, nil
	}
	v.Event.Vault = v.Vault
	return v.Event, nil
}

// find returns the event with a key, or nil.
func (r reader) find(key dedup.Key) (*dedup.Event, error) {
	var seq uint64
	r.eachUnapplied(func(g *generation) bool {
		seq = g.byKey[key]
		return seq != 0
	})
	if seq != 0 {
		return r.event(seq)
	}
	entry := idKey(key)
	if !r.store.ids.mayHave(entry) {
		return nil, nil
	}
	found, err := r.record(entry, decodeInto(&seq))
	if errors.Is(err, dedup.ErrDamaged) {
		// To take the id for a new one repeats an event at worst.
		r.store.damage.report("an id's entry is unreadable, so that event may be delivered twice")
		return nil, nil
	}
	if !found || err != nil {
		return nil, err
	}
	e, err := r.event(seq)
	if e != nil && e.ID != "" && e.Key() != key {
		return nil, nil
	}
	return e, err
}

// Payloads implements [dedup.Store].
func (s *Store) Payloads(_ context.Context, seqs ...uint64) ([][]byte, error) {
	s.touch()
	payloads := make([][]byte, len(seqs))
	return payloads, s.read(func(r reader) (err error) {
		defer r.walk(len(seqs))()
		for i := 0; i < len(seqs) && err == nil; i++ {
			payloads[i], err = r.payload(seqs[i])
		}
		return err
	})
}

func (r reader) payload(seq uint64) (payload []byte, err error) {
	known := false
	r.eachUnapplied(func(g *generation) bool {
		if write := g.writes[seq]; write != nil && (write.After == nil || write.After.Vault.Sealed == nil) {
			known = true
		} else if write != nil && write.Payload != nil {
			known, payload = true, write.Payload
		}
		return known
	})
	for part := 0; !known && err == nil && len(payload) == part*partBytes; part++ {
		_, err = r.record(payloadKey(seq, part), func(value []byte) error {
			payload = append(payload, value...)
			return nil
		})
	}
	if errors.Is(err, dedup.ErrDamaged) {
		return nil, nil // which fails to open, like any other damage
	}
	return payload, err
}
