package badgerstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
)

const (
	// frameBytes is about what an event takes in the log, besides its payload.
	frameBytes = 320
	// passSegments bounds the seqs that are kept in memory between two audits.
	passSegments = 64
	moveEvents   = 256
)

// Reclaim implements [dedup.Store]. It deletes whole segments, after copying forward
// what must live on. Oldest first, no entry can outlast a later one that cancels it.
func (s *Store) Reclaim(ctx context.Context, expired dedup.Time) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	s.maintenance.Lock()
	defer s.maintenance.Unlock()
	if err := s.unavailable(); err != nil {
		return err
	}

	garbage, tolerated := s.garbage()
	wasteful := garbage > tolerated
	due := func(segment seglog.Segment) bool {
		garbage, tolerated := s.garbage()
		return (wasteful && garbage > tolerated/2) || segment.Number <= s.damagedSegment.Load() ||
			dedup.At(segment.Started.Add(segmentTime)) < expired
	}
	for pass := range slices.Chunk(s.log.Segments(), passSegments) {
		done, err := s.reclaimPass(ctx, pass, due)
		if done || err != nil {
			return err
		}
	}
	s.keptGarbage = 0
	s.keptGarbage, _ = s.garbage()
	return nil
}

// garbage estimates what reclaiming could free, and says how much may stay: as
// much as is live, so that each byte is copied once on average, or less on a low disk.
func (s *Store) garbage() (garbage, tolerated int64) {
	live := s.index.liveBytes()
	tolerated = live
	if s.free() < s.reserve() {
		tolerated = min(live/16, 64<<20)
	}
	return s.log.Size() - live - s.keptGarbage, max(tolerated, 256<<10)
}

func (x *index) liveBytes() int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	live := x.state.PayloadBytes
	for _, events := range x.totals.Events {
		live += int64(events) * frameBytes
	}
	return live
}

// reclaimPass removes the oldest segments while they are due. done is true if one was not.
func (s *Store) reclaimPass(ctx context.Context, segments []seglog.Segment, due func(seglog.Segment) bool) (done bool, err error) {
	if !due(segments[0]) {
		return true, nil
	}
	last := segments[len(segments)-1].Number
	err = s.withWriter(func(x *index) error {
		if s.log.Last().Number == last {
			if err := s.roll(x); err != nil {
				return err
			}
		}
		return s.beginSegment(x)
	})
	if err != nil {
		return true, err
	}
	// Only an index that has just passed an audit may say what a segment is needed for.
	needed := map[uint32][]uint64{}
	err = s.audit(ctx, func(seq uint64, d digest) {
		if d.base <= last {
			base := max(d.base, segments[0].Number) // its own may have been lost
			needed[base] = append(needed[base], seq)
		}
	})
	if err != nil {
		return true, err
	}
	for _, segment := range segments {
		if !due(segment) {
			return true, nil
		}
		if err := s.remove(ctx, segment, needed); err != nil {
			return true, err
		}
	}
	return false, nil
}

// remove copies forward the events that need the oldest segment, and deletes it.
func (s *Store) remove(ctx context.Context, segment seglog.Segment, needed map[uint32][]uint64) error {
	for base, seqs := range needed {
		for base <= segment.Number && len(seqs) > 0 {
			err := s.withWriter(func(x *index) (err error) {
				seqs, err = s.moveSome(x, seqs, segment.Number)
				return err
			})
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			needed[base] = seqs
		}
	}
	return s.withWriter(func(*index) error {
		s.reading.Lock()
		defer s.reading.Unlock()
		return s.log.RemoveOldest()
	})
}

// moveSome writes one batch of events again at the end of the log, and returns the rest.
func (s *Store) moveSome(x *index, seqs []uint64, from uint32) (rest []uint64, err error) {
	var writes []pendingWrite
	err = x.view(func(v view) error {
		for bytes := 0; len(seqs) > 0 && len(writes) < moveEvents && bytes < batchWeight; seqs = seqs[1:] {
			r, err := v.record(seqs[0])
			if r == nil {
				// It was forgotten since the audit, or the index has just lost it. The next audit will tell.
				return cmp.Or(err, errors.New("an event went while it was being moved; trying again later"))
			}
			if r.Base > from {
				continue
			}
			payload, err := s.loadPayload(r)
			if err != nil {
				return err
			}
			writes = append(writes, pendingWrite{before: r, after: r.Event, entry: wholeEntry(r.Event), withVault: r.Location.VaultBytes > 0, payload: payload})
			bytes += len(payload)
		}
		return nil
	})
	if err != nil {
		return seqs, err
	}
	steps, err := s.write(x, writes)
	s.dispatcher.update(steps, nil)
	return seqs, err
}
