package badgerstore

import (
	"cmp"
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
	return cmp.Or(s.failure(), s.dir.require(floorBytes, maxAge))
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
	if err := s.failure(); err != nil { // see logger.Errorf
		return err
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
	if err := g.syncPayloads(); err != nil {
		return s.fail(err)
	}
	steps := make([]func(*writer), 0, len(g.entries)+len(g.catalog)+1)
	for _, seq := range slices.Sorted(maps.Keys(g.entries)) { // Badger inserts faster in order
		steps = append(steps, func(w *writer) { w.event(g.entries[seq]) })
	}
	steps = append(steps, g.catalog...)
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

func (w *writer) event(entry entry) {
	vaultKey := numberKey(tableVault, entry.Seq)
	switch {
	case entry.Record == nil:
		w.delete(vaultKey)
		w.delete(numberKey(tableEvent, entry.Seq))
	case !entry.vaulted:
		w.delete(vaultKey)
		w.set(numberKey(tableEvent, entry.Seq), entry.Record)
	case len(entry.Record) < valueThreshold:
		w.set(vaultKey, entry.Record)
	default:
		e, _ := entry.decode() // as it was encoded here, or decoded before
		w.set(vaultKey, dedup.Encode(&record{Vault: e.Vault, Extent: e.Vault.Extent}))
		w.set(numberKey(tableEvent, e.Seq), dedup.Encode(&record{Event: e}))
	}
	if entry.Purge {
		w.set(numberKey(tableToPurge, entry.Seq), nil)
	}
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
