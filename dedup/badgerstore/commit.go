package badgerstore

import (
	"context"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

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

// commit makes a batch durable in the journal, and only then lets anyone see it.
func (s *Store) commit(changes []*dedup.Change) error {
	s.journaling.Lock()
	defer s.journaling.Unlock()
	s.mu.Lock()
	for _, change := range changes {
		change.HoldLost = change.Hold.Token != 0 && !s.holds(change)
	}
	s.mu.Unlock()

	var writes []*dedup.Write
	revised := s.catalog.revise()
	err := s.read(func(r reader) (err error) {
		writes, err = dedup.Plan(changes, &revised.head, r.load)
		return err
	})
	if err == nil && len(writes) > 0 {
		err = s.record(writes, revised)
	}

	defer s.changed.Fire()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		// A claim's request ends here. A lease's holder will try again.
		for _, change := range changes {
			s.releaseClaim(change)
		}
		return err
	}
	revised.publish()
	s.current.add(writes, revised)
	s.release(changes)
	s.reschedule(writes)
	return nil
}

func (r reader) load(change *dedup.Change) (e *dedup.Event, err error) {
	if change.Seq == 0 {
		return r.find(change.Key)
	}
	if r.withMemory(func() { e = r.store.recent.get(change.Seq).event }); e != nil {
		return e, nil
	}
	return r.event(change.Seq)
}

func (s *Store) record(writes []*dedup.Write, revised *revision) error {
	if err := s.writable(freeMaxAge); err != nil {
		return err
	}
	if s.current.weight >= generationWeight {
		if err := s.rotate(); err != nil {
			return err
		}
	}
	after := s.current.mark
	for _, write := range writes {
		revised.file(write.Event().Seq, write.After)
		if write.Before == nil {
			after.Events++
		}
		if write.After == nil {
			after.Events--
		}
	}
	if err := s.journal.append(after, writes); err != nil {
		return s.fail(err)
	}
	s.current.mark = after
	if revised.head > s.catalog.head {
		s.dir.attest(revised.head)
	}
	s.touch()
	return nil
}

// fail ends all writing: after a failed write, memory and disk may disagree.
func (s *Store) fail(cause error) error {
	err := fmt.Errorf("a write to %s failed, so the store must reopen: %w", s.dir.path, cause)
	s.broken.CompareAndSwap(nil, &err)
	return err
}
