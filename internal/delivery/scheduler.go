package delivery

import (
	"context"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// Scheduler runs one worker for each destination, so that none waits for another.
type Scheduler struct {
	ledger  *dedup.Ledger
	monitor *monitor.Monitor

	// leasing ends when no more attempts may start, and sending when those in flight must end.
	leasing, sending         context.Context
	stopLeasing, stopSending context.CancelFunc
	running                  sync.WaitGroup

	mu      sync.Mutex
	workers map[dedup.Queue]*worker
}

// NewScheduler returns a scheduler with no destinations.
func NewScheduler(ledger *dedup.Ledger, m *monitor.Monitor) *Scheduler {
	s := &Scheduler{ledger: ledger, monitor: m, workers: map[dedup.Queue]*worker{}}
	s.leasing, s.stopLeasing = context.WithCancel(context.Background())
	s.sending, s.stopSending = context.WithCancel(context.Background())
	return s
}

// Configure replaces the destinations. A queue keeps its worker, and with it its
// attempts in flight; one that has no destination any more just waits.
func (s *Scheduler) Configure(destinations []*Destination) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leasing.Err() != nil {
		return
	}
	current := map[dedup.Queue]*Destination{}
	for _, d := range destinations {
		current[d.Queue] = d
		if s.workers[d.Queue] == nil {
			w := &worker{Scheduler: s, queue: d.Queue, woken: make(chan struct{}, 1)}
			s.workers[d.Queue] = w
			s.running.Go(w.run)
		}
	}
	for queue, w := range s.workers {
		w.destination.Store(current[queue])
		w.wake()
	}
}

// DownSince returns when this node found a destination down; zero if it is not.
func (s *Scheduler) DownSince(queue dedup.Queue) (since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.workers[queue]; w != nil {
		since, _ = w.breaker.down()
	}
	return since
}

// ThrottledUntil returns when this node ends the wait that a destination's Retry-After asked for; zero if there is none.
func (s *Scheduler) ThrottledUntil(queue dedup.Queue) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.workers[queue]
	if w == nil {
		return time.Time{}
	}
	d := w.destination.Load()
	if d == nil {
		return time.Time{}
	}
	now := time.Now()
	wait := w.throttle.remaining(d.Address, now)
	if wait == 0 {
		return time.Time{}
	}
	return now.Add(wait)
}

// Stop starts no more attempts, and waits for those in flight until ctx ends.
// It then abandons them, and they are not counted.
func (s *Scheduler) Stop(ctx context.Context) {
	s.mu.Lock()
	s.stopLeasing()
	s.mu.Unlock()
	defer context.AfterFunc(ctx, s.stopSending)()
	s.running.Wait()
}
