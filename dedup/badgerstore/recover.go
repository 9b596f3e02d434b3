package badgerstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// catchUpEvents fit in one transaction of the index.
const catchUpEvents = 1000

// loadIndex opens the index, or makes a new one if there is any doubt of it, and brings it up to date.
// If the log is incomplete, the index is all that is left of some events.
func (s *Store) loadIndex(ctx context.Context, incomplete bool) (*index, error) {
	if s.free() < floorBytes {
		return s.rebuild(ctx, s.indexBelongsInMemory(false))
	}
	if err := requireDescriptors(); err != nil {
		return nil, err
	}
	x, err := openIndex(ctx, s.path(indexDir), s.Log)
	switch {
	case errors.Is(err, syscall.EMFILE):
		return nil, errDescriptors
	case err != nil && !errors.Is(err, errIndex):
		return nil, err
	case err != nil:
		s.damage.reportIndex(err)
	}
	if x == nil {
		return s.rebuild(ctx, false)
	}
	if s.log.End().Compare(x.state.Applied) < 0 {
		// The index is all that knows of those events, and they must not be taken for later frames.
		s.damage.report(lostEvents)
		err = s.log.Roll(x.state.Applied.Segment)
	}
	if !incomplete && x.state.Applied.Segment < s.log.Segments()[0].Number && x.liveBytes() > 0 {
		err = indexError("it is older than the whole log") // so it has missed what the reclaimed segments said
	}
	if err == nil {
		err = s.catchUp(ctx, x)
	}
	if errors.Is(err, errIndex) {
		x.discard()
		s.damage.reportIndex(err)
		return s.rebuild(ctx, false)
	}
	if err != nil {
		return nil, errors.Join(err, s.closeIndex(x))
	}
	return x, nil
}

// rebuild makes a new index from the log.
func (s *Store) rebuild(ctx context.Context, inMemory bool) (*index, error) {
	if inMemory {
		s.Log.Warn("the disk is nearly full, so the index is kept in memory until there is room")
	} else if err := cmp.Or(s.requireFree(floorBytes), requireDescriptors()); err != nil {
		return nil, err
	}
	x, err := createIndex(s.path(indexDir), inMemory, s.Log)
	if err != nil {
		return nil, err
	}
	if err := s.catchUp(ctx, x); err != nil {
		return nil, errors.Join(err, s.closeIndex(x))
	}
	return x, nil
}

// closeIndex keeps the index for the next start, unless there is no room to flush it.
func (s *Store) closeIndex(x *index) error {
	if s.writable(x) == nil {
		return x.close()
	}
	x.discard()
	return nil
}

// indexer applies the log's entries to an index, some at a time.
type indexer struct {
	store *Store
	index *index
	steps []step
	bySeq map[uint64]int
	wipe  []seglog.Location
	head  uint64
	end   seglog.Position
}

// catchUp brings x up to the end of the log, and reads the settings. Every
// segment begins with all of those, but a crash may have torn the last one's.
func (s *Store) catchUp(ctx context.Context, x *index) error {
	r := &indexer{store: s, index: x, bySeq: map[uint64]int{}, end: x.state.Applied}
	segments := s.log.Segments()
	for len(segments) > 2 && segments[0].Number < r.end.Segment {
		segments = segments[1:]
	}
	progress := s.newProgress("rebuilding its index")
	for i, segment := range segments {
		damaged, err := s.log.Scan(segment, func(found seglog.Entry) error {
			progress((float64(i) + float64(found.End.Offset)/float64(segment.Size)) / float64(len(segments)))
			return errors.Join(r.add(found), ctx.Err())
		})
		if err != nil {
			return err
		}
		s.reportSegment(segment, damaged)
	}
	r.end = s.log.End()
	return r.flush()
}

// reportSegment reports damage at some offsets, if there are any.
func (s *Store) reportSegment(segment seglog.Segment, offsets []int64) {
	if len(offsets) == 0 {
		return
	}
	s.damage.report(fmt.Sprintf("%s has %s, the first at byte %d, and the events there may be lost; %s",
		filepath.Join(logDir, segment.Name()), human.Count(len(offsets), "damaged part"), slices.Min(offsets), findLost))
	s.markDamaged(segment.Number)
}

// markDamaged has the next reclaim write again all that needs the segments up to number.
func (s *Store) markDamaged(number uint32) {
	s.damagedSegment.Store(max(s.damagedSegment.Load(), number))
}

func (r *indexer) add(found seglog.Entry) error {
	var logged entry
	if err := codec.Decode(found.Record, &logged); err != nil {
		return err
	}
	if logged.Setting != "" {
		r.store.setSetting(logged)
	}
	r.head = max(r.head, logged.Head)
	if logged.Event == nil || found.End.Compare(r.end) <= 0 {
		return nil
	}
	seq := logged.Event.Seq
	current, err := r.stepOf(seq)
	if err != nil {
		return err
	}
	e := logged.merged(current.after.event())
	if len(found.Vault) > 0 {
		_ = codec.Decode(found.Vault, &e.Vault) // if it is wiped, a later entry says why
	}
	next := step{before: current.after, after: recordAfter(current.after, e, &logged, found.Location)}
	if next.dropsVault() {
		r.wipe = append(r.wipe, next.before.Location)
	}
	current.after = next.after
	r.head = max(r.head, seq)
	r.end = found.End
	if len(r.steps) < catchUpEvents {
		return nil
	}
	return r.flush()
}

// stepOf returns the step of an event in the batch, which it adds if need be.
func (r *indexer) stepOf(seq uint64) (*step, error) {
	if i, found := r.bySeq[seq]; found {
		return &r.steps[i], nil
	}
	var stored *record
	if seq <= r.index.state.Head {
		err := r.index.view(func(v view) (err error) {
			stored, err = v.record(seq)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	r.bySeq[seq] = len(r.steps)
	r.steps = append(r.steps, step{before: stored, after: stored})
	return &r.steps[len(r.steps)-1], nil
}

func (r *indexer) flush() error {
	if err := r.store.writable(r.index); err != nil {
		return err
	}
	steps := slices.DeleteFunc(r.steps, func(s step) bool { return s.before == nil && s.after == nil })
	err := r.store.updateIndex(r.index, steps, r.end, r.head, r.wipe...)
	r.steps = nil
	r.wipe = nil
	clear(r.bySeq)
	return err
}

// newProgress returns a function that tells status and the log how far a long task has come.
func (s *Store) newProgress(task string) func(done float64) {
	told, logged := time.Now(), time.Time{}
	return func(done float64) {
		if time.Since(told) < time.Second/2 {
			return
		}
		told = time.Now()
		notReady := fmt.Errorf("the store is %s: %.0f%% done; it resumes by itself", task, 100*done)
		s.notReady.Store(&notReady)
		if s.Progress != nil {
			s.Progress(notReady)
		}
		if time.Since(logged) >= 5*time.Second {
			logged = told
			s.Log.Warn(notReady.Error())
		}
	}
}
