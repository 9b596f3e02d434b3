package dedup

import (
	"strings"
	"sync"
)

// QueueSignals implements [Store.QueueChanged] for a store. It knows a queue by
// [Queue.String], which is how settings and notifications name one. The zero value is ready.
type QueueSignals struct {
	mu   sync.Mutex
	next map[string]chan struct{}
}

// Next returns a channel that is closed when the queue is next fired.
func (s *QueueSignals) Next(queue Queue) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = map[string]chan struct{}{}
	}
	name := queue.String()
	if s.next[name] == nil {
		s.next[name] = make(chan struct{})
	}
	return s.next[name]
}

// Fire wakes those who wait for some queues.
func (s *QueueSignals) Fire(queues ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range queues {
		if next := s.next[name]; next != nil {
			close(next)
			delete(s.next, name)
		}
	}
}

// FireAll wakes those who wait for any queue.
func (s *QueueSignals) FireAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, next := range s.next {
		close(next)
	}
	clear(s.next)
}

// QueuesOfBatch names the queues in which a batch released a lease, or added, moved or removed a delivery.
func QueuesOfBatch(changes []*Change, writes []*Write) []string {
	queues := map[Queue]bool{}
	for _, change := range changes {
		if change.Ticket.IsLease() {
			queues[Queue{Endpoint: change.Key.Endpoint, Destination: change.Ticket.Destination}] = true
		}
	}
	for _, write := range writes {
		write.Rescheduled(func(d *Delivery) {
			queues[Queue{Endpoint: write.After.Endpoint, Destination: d.Destination}] = true
		})
	}
	var names []string
	for queue := range queues {
		names = append(names, queue.String())
	}
	return names
}

// QueuesOfSetting names the queue that a setting pauses, if there is one.
func QueuesOfSetting(setting string) []string {
	if queue, isPause := strings.CutPrefix(setting, pausePrefix); isPause {
		return []string{queue}
	}
	return nil
}
