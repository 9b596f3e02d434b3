package monitor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// savePatience is how long a load waits for a save.
const savePatience = time.Second / 2

var errSaving = errors.New("the statistics are still being saved")

type mergeable[T any] interface {
	*T
	merge(*T)
}

type statistic interface {
	load(context.Context, *sync.Mutex, *dedup.Ledger) error
	save(ctx context.Context, mu *sync.Mutex, ledger *dedup.Ledger, final bool) error
}

// schedule says under what name a statistic's news is saved, and how long after the last save.
type schedule struct {
	name           string
	soon, atLatest time.Duration

	hurried bool
	savedAt time.Time
}

// hurry has the news saved soon.
func (s *schedule) hurry() { s.hurried = true }

func (s *schedule) due() bool {
	age := time.Since(s.savedAt)
	return age >= s.atLatest || (s.hurried && age >= s.soon)
}

// saved is a statistic that outlives the process and is summed over nodes. Each
// node keeps its news apart, and merges it into the store from time to time.
type saved[T any, P mergeable[T]] struct {
	schedule
	stored, saving T
	news           *T
	busy           sync.Mutex // one load or save at a time
}

func (s *saved[T, P]) edit() P {
	if s.news == nil {
		s.news = new(T)
	}
	return s.news
}

func (s *saved[T, P]) view() P {
	all := P(new(T))
	all.merge(&s.stored)
	all.merge(&s.saving)
	if s.news != nil {
		all.merge(s.news)
	}
	return all
}

func (s *saved[T, P]) load(ctx context.Context, mu *sync.Mutex, ledger *dedup.Ledger) error {
	// A save hangs for as long as the disk does, which the status must be able to say.
	for start := time.Now(); !s.busy.TryLock(); {
		if time.Since(start) > savePatience || !sleep.For(ctx, time.Millisecond) {
			return errSaving
		}
	}
	defer s.busy.Unlock()
	stored, err := dedup.ReadSetting[T](ctx, ledger, s.name)
	if err == nil {
		mu.Lock()
		s.stored = stored
		mu.Unlock()
	}
	return err
}

func (s *saved[T, P]) save(ctx context.Context, mu *sync.Mutex, ledger *dedup.Ledger, final bool) error {
	s.busy.Lock()
	defer s.busy.Unlock()
	mu.Lock()
	due := s.news != nil && (final || s.due())
	if due {
		s.saving, s.news = *s.news, nil
		s.savedAt, s.hurried = time.Now(), false
	}
	mu.Unlock()
	if !due {
		return nil
	}

	var merged, none T
	err := dedup.UpdateSetting(ctx, ledger, s.name, func(stored *T) {
		P(stored).merge(&s.saving)
		merged = *stored
	})
	mu.Lock()
	defer mu.Unlock()
	if err == nil {
		s.stored = merged
	} else {
		s.edit().merge(&s.saving)
		s.hurry()
	}
	s.saving = none
	return err
}
