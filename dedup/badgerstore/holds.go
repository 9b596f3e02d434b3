package badgerstore

import (
	"context"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Claim implements [dedup.Store].
func (s *Store) Claim(_ context.Context, key dedup.Key, _ time.Duration) (hold dedup.Hold, e *dedup.Event, err error) {
	if err := s.admit(); err != nil {
		return hold, nil, err
	}
	s.mu.Lock()
	if s.claims[key] == 0 {
		s.token++
		s.claims[key], hold.Token = s.token, s.token
	}
	s.mu.Unlock()
	if hold.Token == 0 {
		return hold, nil, dedup.ErrBusy
	}
	err = s.read(func(r reader) (err error) {
		e, err = r.find(key)
		return err
	})
	if err != nil {
		s.mu.Lock()
		delete(s.claims, key)
		s.mu.Unlock()
	}
	return hold, e.Clone(), err
}

// The methods below need s.mu.

func (s *Store) queueOf(change *dedup.Change) *queue {
	return s.queues[dedup.Queue{Endpoint: change.Key.Endpoint, Destination: change.Hold.Destination}]
}

func (s *Store) holds(change *dedup.Change) bool {
	if change.Hold.Destination == "" {
		return s.claims[change.Key] == change.Hold.Token
	}
	q := s.queueOf(change)
	return q != nil && q.leased[change.Seq].token == change.Hold.Token
}

func (s *Store) releaseClaim(change *dedup.Change) {
	if change.Hold.Token != 0 && s.claims[change.Key] == change.Hold.Token {
		delete(s.claims, change.Key)
	}
}

func (s *Store) release(changes []*dedup.Change) {
	for _, change := range changes {
		if change.Hold.Destination == "" {
			s.releaseClaim(change)
		} else if s.holds(change) {
			s.queueOf(change).release(change.Seq)
		}
	}
}

func (s *Store) reschedule(writes []*dedup.Write) {
	for _, write := range writes {
		write.Rescheduled(func(d *dedup.Delivery) {
			if q := s.queues[dedup.Queue{Endpoint: write.After.Endpoint, Destination: d.Destination}]; q != nil {
				q.reschedule(write.After, d)
			}
		})
	}
}
