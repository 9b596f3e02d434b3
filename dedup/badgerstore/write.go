package badgerstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

// writer collects one transaction, and keeps its first error.
type writer struct {
	reader
	wrote bool
	err   error
}

func (w *writer) set(key, value []byte) {
	if w.wrote = true; w.err == nil {
		w.err = w.txn.Set(key, value)
	}
}

func (w *writer) delete(key []byte) {
	if w.wrote = true; w.err == nil {
		w.err = w.txn.Delete(key)
	}
}

// write commits what fill collects and, once that is durable, runs publish under s.mu.
func (s *Store) write(fill func(*writer) error, publish func()) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeLocked(fill, publish)
}

func (s *Store) writeLocked(fill func(*writer) error, publish func()) (err error) {
	defer recoverDamage(&err)
	if s.closed {
		return batch.ErrClosed
	}
	w := &writer{reader: reader{store: s, txn: s.db.NewTransactionAt(s.version, true), locked: true}}
	defer w.txn.Discard()
	if err := errors.Join(fill(w), w.err); err != nil {
		return err
	}
	if w.wrote {
		if err := s.dir.require(floorBytes, 0); err != nil {
			return err
		}
		if s.broken.Load() == nil {
			if err := errors.Join(w.txn.CommitAt(s.version+1, nil), s.dir.syncEntries()); err != nil {
				s.fail(err)
			}
		}
		if broken := s.broken.Load(); broken != nil {
			return *broken
		}
		s.touch()
	}
	s.mu.Lock()
	defer s.changed.Fire()
	defer s.mu.Unlock()
	if w.wrote {
		s.version++
	}
	publish()
	return nil
}

// fail ends all writing: after a failed commit, memory and disk may disagree.
func (s *Store) fail(cause error) {
	err := fmt.Errorf("a write to %s failed, so the store must reopen: %w", s.dir.path, cause)
	s.broken.CompareAndSwap(nil, &err)
}

// Apply implements [dedup.Store].
func (s *Store) Apply(_ context.Context, changes ...*dedup.Change) error {
	for _, change := range changes {
		// A claim was admitted when it was taken, and its event may be with the app by now.
		if change.Payload != nil && change.Hold.Token == 0 {
			if err := s.admit(); err != nil {
				return err
			}
		}
	}
	return s.group.Do(changes...)
}

func (s *Store) commit(changes []*dedup.Change) error {
	s.mu.Lock()
	for _, change := range changes {
		change.HoldLost = change.Hold.Token != 0 && !s.holds(change)
	}
	s.mu.Unlock()

	var (
		revised *revision
		writes  []*dedup.Write
	)
	err := s.write(func(w *writer) (err error) {
		revised = s.catalog.revise()
		writes, err = dedup.Plan(changes, &revised.head, w.load)
		for _, write := range writes {
			w.apply(write, revised)
		}
		revised.save(w)
		return err
	}, func() {
		revised.publish()
		s.release(changes)
		s.reschedule(writes)
	})
	if err != nil {
		// A claim's request ends here. A lease's holder will try again.
		s.mu.Lock()
		for _, change := range changes {
			s.releaseClaim(change)
		}
		s.mu.Unlock()
	} else if len(writes) > 0 {
		s.dir.attest(revised.head)
	}
	return err
}

func (w *writer) load(change *dedup.Change) (*dedup.Event, error) {
	if change.Seq != 0 {
		return w.event(change.Seq)
	}
	return w.find(change.Key)
}

func (w *writer) apply(write *dedup.Write, revised *revision) {
	before, after, seq := write.Before, write.After, write.Event().Seq
	revised.file(seq, after)

	removed, added := write.Vaults()
	if removed != nil && removed.Index != nil {
		w.delete(externalKey(removed.Index, seq))
	}
	if added != nil {
		w.set(numberKey(tableVault, seq), dedup.Encode(added))
		w.set(numberKey(tablePayload, seq), write.Payload)
		if added.Index != nil {
			w.set(externalKey(added.Index, seq), nil)
		}
	} else if before != nil && (after == nil || (after.Vault.Sealed == nil && after.Payload != before.Payload)) {
		w.delete(numberKey(tableVault, seq))
		w.delete(numberKey(tablePayload, seq))
	}

	moved := before == nil || after == nil || before.Envelope != after.Envelope || before.CreatedAt != after.CreatedAt
	if moved && before != nil && before.Envelope != "" {
		w.delete(envelopeKey(before.Envelope, before.CreatedAt, seq))
	}
	if after == nil {
		w.delete(numberKey(tableEvent, seq))
		w.delete(idKey(before.Key()))
		w.set(headKey, dedup.Encode(&revised.head))
		return
	}
	if moved && after.Envelope != "" {
		w.set(envelopeKey(after.Envelope, after.CreatedAt, seq), nil)
	}
	w.set(numberKey(tableEvent, seq), dedup.Encode(after))
	if before == nil {
		w.set(idKey(after.Key()), dedup.Encode(&seq))
	} else if after.Payload == dedup.PayloadErased && before.Payload != dedup.PayloadErased {
		w.set(numberKey(tableToPurge, seq), before.Vault.Index)
	}
}

// EditSetting implements [dedup.Store].
func (s *Store) EditSetting(_ context.Context, name string, edit func([]byte) []byte) error {
	var value []byte
	return s.write(func(w *writer) error {
		if value = edit(s.settings[name]); value == nil {
			w.delete(settingKey(name))
		} else {
			w.set(settingKey(name), value)
		}
		return nil
	}, func() {
		if s.settings[name] = value; value == nil {
			delete(s.settings, name)
		}
	})
}
