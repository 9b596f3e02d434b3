package badgerstore

import (
	"context"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// From this many bytes, a batch's payloads get a sync of their own, which is then
// cheaper than writing them to the journal as well.
const journaledPayloadBytes = 256 << 10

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
	if len(changes) == 1 && changes[0].Patient {
		return s.group.DoPatiently(changes...)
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

	var (
		writes  []*dedup.Write
		entries []entry
	)
	err := s.read(func(r reader) (err error) {
		writes, err = dedup.Plan(changes, new(r.head), r.load)
		return err
	})
	if err == nil && len(writes) > 0 {
		entries, err = s.record(writes)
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
	s.publish(entries)
	s.release(changes)
	s.reschedule(writes)
	return nil
}

func (r reader) load(change *dedup.Change) (*dedup.Event, error) {
	if change.Seq == 0 {
		return r.find(change.Key)
	}
	return r.shared(change.Seq)
}

// record makes writes durable. It needs s.journaling.
func (s *Store) record(writes []*dedup.Write) ([]entry, error) {
	if err := s.writable(freeMaxAge); err != nil {
		return nil, err
	}
	if s.generationFull() {
		if err := s.rotate(); err != nil {
			return nil, err
		}
	}
	f := &frame{Mark: s.current.mark, Entries: make([]entry, len(writes))}
	err := s.recordPayloads(f, writes)
	head := s.catalog.head
	for i, write := range writes {
		f.Mark.count(write.Before, -1)
		f.Mark.count(write.After, +1)
		f.Entries[i], head = entryOf(write), max(head, write.Event().Seq)
	}
	if err == nil {
		err = s.journal.append(f)
	}
	if err != nil {
		return nil, s.fail(err)
	}
	if s.current.mark = f.Mark; head > s.catalog.head {
		s.dir.attest(head)
	}
	return f.Entries, nil
}

// recordPayloads writes a batch's payloads, and either syncs them or adds them to its frame.
func (s *Store) recordPayloads(f *frame, writes []*dedup.Write) error {
	at, payloads := s.payloads.place(writes)
	if at.Length < journaledPayloadBytes {
		s.joined.Reset()
		for _, payload := range payloads {
			s.joined.Write(payload)
		}
		f.At, f.Payloads = at, s.joined.Bytes()
		return s.payloads.write(at, f.Payloads)
	}
	if err := s.payloads.write(at, payloads...); err != nil {
		return err
	}
	return s.payloads.syncLater()()
}

// publish lets readers see durable entries. It needs s.journaling and s.mu.
func (s *Store) publish(entries []entry) {
	for _, e := range entries {
		s.catalog.file(e.Seq, e.event)
		s.recent.follow(e.Seq, e.event)
		e.Purge = e.Purge || s.current.entries[e.Seq].Purge
		e.vaulted, e.event = e.event != nil && e.event.Vault.Sealed != nil, nil
		s.current.entries[e.Seq] = e
	}
}

// fail ends all writing: after a failed write, memory and disk may disagree.
func (s *Store) fail(cause error) error {
	err := fmt.Errorf("a write to %s failed, so the store must reopen: %w", s.dir.path, cause)
	s.broken.CompareAndSwap(nil, &err)
	return err
}

// failure returns what ended all writing, if anything has.
func (s *Store) failure() error {
	if broken := s.broken.Load(); broken != nil {
		return *broken
	}
	return nil
}
