package badgerstore

import (
	"errors"
)

// These bound what goes into the journal before it goes into Badger.
const (
	generationBytes  = 8 << 20
	generationEvents = 4096
	// While a compaction keeps Badger from taking writes, a generation may grow to this many times that.
	overtime = 8
)

// generation is what has been committed to the journal and is not yet in Badger.
// Readers look here first. An event that is accepted and delivered within one
// generation is written to Badger once.
type generation struct {
	mark    mark // as of its last batch
	entries map[uint64]entry

	// These are set when it ends.
	catalog      []func(*writer)
	syncPayloads func() error
	// applied is closed when a try at applying it has ended, with err.
	applied chan struct{}
	err     error
}

// generationFull needs s.journaling.
func (s *Store) generationFull() bool {
	fill := max(s.journal.offset/generationBytes, int64(len(s.current.entries))/generationEvents)
	if fill == 0 || fill >= overtime {
		return fill > 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.frozen == nil
}

// advance ends the current generation, and returns it. It needs s.journaling.
func (s *Store) advance() *generation {
	g := s.current
	g.catalog, g.syncPayloads, g.applied = s.catalog.snapshot(), s.payloads.syncLater(), make(chan struct{})
	next := generationAfter(g.mark, min(len(g.entries), generationEvents))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frozen, s.current = g, next
	return g
}

func generationAfter(last mark, events int) *generation {
	last.Generation++
	return &generation{mark: last, entries: make(map[uint64]entry, events)}
}

// rotate starts a new generation, and the old one on its way into Badger. It needs s.journaling.
func (s *Store) rotate() error {
	if err := s.awaitFrozen(); err != nil {
		return err
	}
	if len(s.current.entries) == 0 {
		return nil
	}
	g := s.advance()
	s.journal.begin(s.current.mark.Generation)
	go func() {
		defer close(g.applied)
		g.err = s.apply(g)
	}()
	return nil
}

// awaitFrozen returns once the last generation is in Badger. It needs s.journaling.
func (s *Store) awaitFrozen() error {
	s.mu.Lock()
	g := s.frozen
	s.mu.Unlock()
	if g == nil {
		return nil
	}
	if <-g.applied; g.err != nil {
		g.err = s.apply(g) // the disk may have room by now
	}
	return g.err
}

// flush puts every commit into Badger, and empties the journal.
func (s *Store) flush() error {
	s.journaling.Lock()
	defer s.journaling.Unlock()
	if err := s.rotate(); err != nil {
		return err
	}
	if err := s.awaitFrozen(); err != nil {
		return err
	}
	return s.journal.wipe()
}

// recover commits again what the journal has and Badger lacks.
func (s *Store) recover(applied mark) error {
	frames, err := s.journal.read(applied.Generation)
	if err != nil {
		return err
	}
	s.current = generationAfter(applied, 0)
	if len(frames) > 0 {
		s.current.mark = frames[len(frames)-1].Mark
		if frames[0].Mark.Generation > applied.Generation+1 {
			s.damage.report(lostEvents)
		}
	}
	for _, f := range frames {
		for i, e := range f.Entries {
			if f.Entries[i].event, err = e.decode(); err != nil {
				return err
			}
		}
		if err := s.payloads.write(f.At, f.Payloads); err != nil {
			return err
		}
		s.publish(f.Entries)
	}
	if s.catalog.events() < s.current.mark.Events {
		s.damage.report(lostEvents)
	}
	s.current.mark.Events = s.catalog.events()
	// They go into Badger as one generation, and stay in both files until then.
	if err := s.apply(s.advance()); err != nil {
		return err
	}
	return errors.Join(s.journal.wipe(), s.payloads.resume())
}
