package badgerstore

import (
	"maps"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// generationWeight is how much goes into the journal before it goes into Badger.
const generationWeight = 4 << 20

// generation is what has been committed to the journal and is not yet in Badger.
// Readers look here first. An event that is accepted and delivered within one
// generation is written to Badger once.
type generation struct {
	mark   mark // as of its last batch
	weight int
	// writes have as Before what Badger holds once the earlier generations are in.
	writes    map[uint64]*dedup.Write
	byKey     map[dedup.Key]uint64
	envelopes map[string][]place // only those that Badger's index lacks
	catalog   revision

	// applied is closed when a try at applying it has ended, with err.
	applied chan struct{}
	err     error
}

func generationAfter(last mark) *generation {
	last.Generation++
	return &generation{
		mark: last, writes: map[uint64]*dedup.Write{}, byKey: map[dedup.Key]uint64{}, envelopes: map[string][]place{},
		catalog: revision{numbers: map[string]uint32{}, blocks: map[uint64]*block{}},
	}
}

func (g *generation) add(writes []*dedup.Write, revised *revision) {
	maps.Copy(g.catalog.numbers, revised.numbers)
	maps.Copy(g.catalog.blocks, revised.blocks)
	g.catalog.head = revised.head
	for _, write := range writes {
		e, merged := write.Event(), *write
		if earlier := g.writes[e.Seq]; earlier != nil {
			if merged.Before = earlier.Before; merged.Payload == nil {
				merged.Payload = earlier.Payload
			}
		}
		g.writes[e.Seq], g.byKey[e.Key()] = &merged, e.Seq
		if e.Envelope != "" && (write.Before == nil || write.Before.Envelope != e.Envelope) {
			g.envelopes[e.Envelope] = append(g.envelopes[e.Envelope], place{e.CreatedAt, e.Seq})
		}
		g.weight += len(write.Payload) + 2048
	}
}

// rotate starts a new generation, and the old one on its way into Badger. It needs s.journaling.
func (s *Store) rotate() error {
	if err := s.awaitFrozen(); err != nil {
		return err
	}
	g := s.current
	if len(g.writes) == 0 {
		return nil
	}
	g.applied = make(chan struct{})
	s.mu.Lock()
	s.frozen, s.current = g, generationAfter(g.mark)
	s.mu.Unlock()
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
	s.current = generationAfter(applied)
	if len(frames) > 0 {
		s.current.mark = frames[len(frames)-1].Mark
		if frames[0].Mark.Generation > applied.Generation+1 {
			s.damage.report(lostEvents)
		}
	}
	for _, f := range frames {
		revised, writes := s.catalog.revise(), make([]*dedup.Write, 0, len(f.Entries))
		err := s.read(func(r reader) error {
			r.quiet = true // a record may be missing because a part of its generation was applied
			for _, entry := range f.Entries {
				write := &dedup.Write{After: entry.Event, Payload: entry.Payload}
				if write.Before, err = r.event(entry.Seq); err != nil {
					return err
				}
				if write.After != nil {
					write.After.Vault = entry.Vault
				}
				if revised.file(entry.Seq, write.After); write.Event() != nil {
					writes = append(writes, write)
				}
				revised.head = max(revised.head, entry.Seq)
			}
			return nil
		})
		if err != nil {
			return err
		}
		revised.publish()
		s.current.add(writes, revised)
	}
	if s.catalog.events() < s.current.mark.Events {
		s.damage.report(lostEvents)
	}
	s.current.mark.Events = s.catalog.events()
	// They go into Badger as one generation, and stay in both files until then.
	if err := s.apply(s.current); err != nil {
		return err
	}
	s.current = generationAfter(s.current.mark)
	return s.journal.wipe()
}
