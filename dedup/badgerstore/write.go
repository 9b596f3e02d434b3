package badgerstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

// transactionBytes keeps a transaction under Badger's cap of 15% of a memtable.
const transactionBytes = memTableBytes / 10

// writer collects one Badger transaction, and keeps its first error.
type writer struct {
	store *Store
	txn   *badger.Txn
	size  int // as Badger counts it, or more
	err   error
}

func (w *writer) set(key, value []byte) {
	w.size += len(key) + 128
	if len(value) < valueThreshold {
		w.size += len(value)
	}
	if w.err == nil {
		w.err = w.txn.Set(key, value)
	}
}

func (w *writer) delete(key []byte) {
	if w.size += len(key) + 128; w.err == nil {
		w.err = w.txn.Delete(key)
	}
}

// writable returns why nothing at all may be written, if that is so.
func (s *Store) writable(maxAge time.Duration) error {
	if broken := s.broken.Load(); broken != nil {
		return *broken
	}
	return s.dir.require(floorBytes, maxAge)
}

// write commits to Badger what fill collects and, once that is durable, runs publish under s.mu.
func (s *Store) write(fill func(*writer), publish func()) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeLocked(fill, publish)
}

func (s *Store) writeLocked(fill func(*writer), publish func()) (err error) {
	defer recoverDamage(&err)
	if s.closed {
		return batch.ErrClosed
	}
	if err := s.writable(0); err != nil {
		return err
	}
	w := &writer{store: s, txn: s.db.NewTransactionAt(s.version, true)}
	defer w.txn.Discard()
	if fill(w); w.err != nil {
		return w.err
	}
	if err := errors.Join(w.txn.CommitAt(s.version+1, nil), s.dir.syncEntries()); err != nil {
		return s.fail(err)
	}
	if broken := s.broken.Load(); broken != nil { // see logger.Errorf
		return *broken
	}
	s.touch()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	publish()
	return nil
}

// apply puts a generation into Badger, each event within one transaction. The
// last one marks the generation as applied; until then it may be applied again.
func (s *Store) apply(g *generation) error {
	steps := make([]func(*writer), 0, len(g.writes))
	// In order, since a forgotten id may have come again under a later seq.
	for _, seq := range slices.Sorted(maps.Keys(g.writes)) {
		steps = append(steps, func(w *writer) { w.event(g.writes[seq]) })
	}
	if !s.catalog.rebuilt {
		steps = append(steps, g.catalog.steps()...)
	}
	steps = append(steps, func(w *writer) { w.set(appliedKey, dedup.Encode(&g.mark)) })
	for len(steps) > 0 {
		err := s.write(func(w *writer) {
			for ; len(steps) > 0 && w.size < transactionBytes; steps = steps[1:] {
				steps[0](w)
			}
		}, func() {
			if len(steps) == 0 {
				s.frozen = nil
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) event(write *dedup.Write) {
	if write.Event() == nil {
		return // made and forgotten within the generation
	}
	before, after, seq := write.Before, write.After, write.Event().Seq
	added := write.NewVault()
	if before != nil && ((added != nil && write.Payload != nil) || after == nil || (after.Vault.Sealed == nil && after.Payload != before.Payload)) {
		// Headers may have taken a payload into one part more than its body needs.
		for part := 0; part <= (before.Size+partBytes/2)/partBytes; part++ {
			w.delete(payloadKey(seq, part))
		}
	}
	if added != nil {
		for part, data := range slices.Collect(slices.Chunk(write.Payload, partBytes)) {
			w.set(payloadKey(seq, part), data)
		}
	}

	moved := before == nil || after == nil || before.Envelope != after.Envelope || before.CreatedAt != after.CreatedAt
	if moved && before != nil && before.Envelope != "" {
		w.delete(envelopeKey(before.Envelope, before.CreatedAt, seq))
	}
	if after == nil {
		w.delete(numberKey(tableEvent, seq))
		w.delete(numberKey(tableVault, seq))
		w.delete(idKey(before.Key()))
		return
	}
	if moved && after.Envelope != "" {
		w.set(envelopeKey(after.Envelope, after.CreatedAt, seq), nil)
	}
	w.record(after, before != nil)
	if before == nil {
		entry := idKey(after.Key())
		w.store.ids.add(entry)
		w.set(entry, dedup.Encode(&seq))
	} else if after.Payload == dedup.PayloadErased && before.Payload != dedup.PayloadErased {
		w.set(numberKey(tableToPurge, seq), nil)
	}
}

func (w *writer) record(e *dedup.Event, replaces bool) {
	vaultKey := numberKey(tableVault, e.Seq)
	if e.Vault.Sealed != nil {
		if both := dedup.Encode(&vaulted{Vault: e.Vault, Event: e}); len(both) < valueThreshold {
			w.set(vaultKey, both)
			return
		}
		w.set(vaultKey, dedup.Encode(&vaulted{Vault: e.Vault}))
	} else if replaces {
		w.delete(vaultKey)
	}
	w.set(numberKey(tableEvent, e.Seq), dedup.Encode(e))
}

// EditSetting implements [dedup.Store].
func (s *Store) EditSetting(_ context.Context, name string, edit func([]byte) []byte) error {
	var value []byte
	defer s.changed.Fire()
	return s.write(func(w *writer) {
		if value = edit(s.settings[name]); value == nil {
			w.delete(settingKey(name))
		} else {
			w.set(settingKey(name), value)
		}
	}, func() {
		if s.settings[name] = value; value == nil {
			delete(s.settings, name)
		}
	})
}
