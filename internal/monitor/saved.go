package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

type mergeable[T any] interface {
	*T
	merge(*T)
}

// saved is a statistic that outlives the process and is summed over nodes. Each
// node keeps its news apart, and merges it into the store from time to time.
type saved[T any, P mergeable[T]] struct {
	name           string
	stored, saving T
	news           *T
	savedAt        time.Time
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
	s.busy.Lock()
	defer s.busy.Unlock()
	stored, err := dedup.ReadSetting[T](ctx, ledger, s.name)
	if err == nil {
		mu.Lock()
		s.stored = stored
		mu.Unlock()
	}
	return err
}

func (s *saved[T, P]) save(ctx context.Context, mu *sync.Mutex, ledger *dedup.Ledger, minAge time.Duration) error {
	s.busy.Lock()
	defer s.busy.Unlock()
	mu.Lock()
	due := s.news != nil && time.Since(s.savedAt) >= minAge
	if due {
		s.saving, s.news, s.savedAt = *s.news, nil, time.Now()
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
	}
	s.saving = none
	return err
}
