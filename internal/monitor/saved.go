package monitor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// loadTimeout is how long a load waits for a save.
const loadTimeout = time.Second / 2

// A statistic is one record in the store, read and written whole. One of more than
// smallRecord entries, which takes about a hundred endpoints, is therefore read and
// written less often, so that its cost in each second stays the same.
const (
	smallRecord      = 400
	intervalPerEntry = 5 * time.Millisecond
	longestInterval  = time.Minute
)

var errSaving = errors.New("the statistics are still being saved")

// record is a pointer to a T that can be summed over nodes and over time.
type record[T any] interface {
	*T
	// merge adds other, and afterwards shares no memory with it.
	merge(other *T)
	entries() int
}

// statistic is a [saved] of any type.
type statistic interface {
	load(context.Context, *dedup.Ledger) error
	save(ctx context.Context, ledger *dedup.Ledger, final bool) error
}

// urgency says which time of a [schedule] applies to a piece of news.
type urgency bool

const (
	routine urgency = false
	urgent  urgency = true
)

// schedule says how long after the last save news is saved.
type schedule struct{ urgent, routine time.Duration }

// saved is a statistic that outlives the process and is summed over nodes. Each
// node keeps its news apart, and merges it into the store from time to time.
type saved[T any, P record[T]] struct {
	name     string
	schedule schedule
	// busy is full during a load or a save.
	busy chan struct{}

	mu sync.Mutex
	// stored is replaced and never changed, so readers may keep it.
	stored *T
	// saving is the news that is on its way to the store. Either may be nil.
	saving, news    *T
	urgent          bool
	savedAt, readAt time.Time
	// minInterval is between two loads, and between two saves. It is zero for a small record.
	minInterval time.Duration
}

func newSaved[T any, P record[T]](name string, schedule schedule) *saved[T, P] {
	return &saved[T, P]{name: name, schedule: schedule, busy: make(chan struct{}, 1), stored: new(T)}
}

// edit changes the news. change must leave stored as it is.
func (s *saved[T, P]) edit(change func(news, stored *T) urgency) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.news == nil {
		s.news = new(T)
	}
	if change(s.news, s.stored) == urgent {
		s.urgent = true
	}
}

// view returns the stored record, which must not be changed, and a copy of what that lacks.
func (s *saved[T, P]) view() (stored, unsaved *T) {
	unsaved = new(T)
	stored = s.read(P(unsaved).merge)
	return stored, unsaved
}

// read is view for a caller that needs only a part: visit gets each piece of what the stored record lacks.
func (s *saved[T, P]) read(visit func(unsaved *T)) (stored *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, unsaved := range []*T{s.saving, s.news} {
		if unsaved != nil {
			visit(unsaved)
		}
	}
	return s.stored
}

// setStored needs the lock.
func (s *saved[T, P]) setStored(stored *T) {
	s.stored = stored
	s.minInterval = 0
	if entries := P(stored).entries(); entries > smallRecord {
		s.minInterval = min(time.Duration(entries)*intervalPerEntry, longestInterval)
	}
	s.readAt = time.Now()
}

func (s *saved[T, P]) loadDue() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.readAt) >= s.minInterval
}

func (s *saved[T, P]) load(ctx context.Context, ledger *dedup.Ledger) error {
	if !s.loadDue() {
		return nil
	}
	// A save hangs for as long as the disk does, which the status must be able to say.
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-time.After(loadTimeout):
		return errSaving
	case <-ctx.Done():
		return ctx.Err()
	}
	stored, err := dedup.ReadSetting[T](ctx, ledger, s.name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setStored(&stored)
	return nil
}

func (s *saved[T, P]) save(ctx context.Context, ledger *dedup.Ledger, final bool) error {
	s.busy <- struct{}{}
	defer func() { <-s.busy }()
	news := s.takeNews(final)
	if news == nil {
		return nil
	}
	var merged *T
	err := dedup.UpdateSetting(ctx, ledger, s.name, func(stored *T) {
		P(stored).merge(news)
		merged = stored
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	s.saving = nil
	if err != nil {
		if s.news != nil {
			P(news).merge(s.news)
		}
		s.news = news
		s.urgent = true
		return err
	}
	s.setStored(merged)
	return nil
}

// takeNews returns what is due to be saved, or nil.
func (s *saved[T, P]) takeNews(final bool) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	interval := s.schedule.routine
	if s.urgent {
		interval = s.schedule.urgent
	}
	due := final || time.Since(s.savedAt) >= max(interval, s.minInterval)
	if s.news == nil || !due {
		return nil
	}
	s.saving = s.news
	s.news = nil
	s.urgent = false
	s.savedAt = time.Now()
	return s.saving
}
