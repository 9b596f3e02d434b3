package badgerstore

import (
	"context"
	"time"
)

// tend does the chores that follow use, and sleeps while there is none.
func (s *Store) tend(ctx context.Context) {
	var discardedAt time.Time
	for busyUntil := time.Now(); ; {
		used, tick := s.used, time.After(50*time.Millisecond)
		if time.Now().After(busyUntil) {
			tick = nil
		} else {
			used = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-used:
			busyUntil = time.Now().Add(10 * time.Second)
		case <-tick:
			if len(s.used) > 0 {
				<-s.used
				busyUntil = time.Now().Add(10 * time.Second)
			}
		}
		if time.Since(discardedAt) > time.Second {
			s.discardOldVersions()
			s.compactIfDue()
			discardedAt = time.Now()
		}
		s.resident.trim(s.db)
	}
}

func (s *Store) touch() {
	select {
	case s.used <- struct{}{}:
	default:
	}
}

// discardOldVersions waits out the current readers, then lets compaction drop
// what only they could have seen.
func (s *Store) discardOldVersions() {
	s.open.Lock()
	defer s.open.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.db.SetDiscardTs(s.version)
}
