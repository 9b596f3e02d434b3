package delivery

import (
	"sync"
	"time"
)

const (
	probeInterval = time.Second
	tripAfter     = 5
	// For this long after a success, an event that fails again says nothing about
	// its destination. Else a few that always time out would keep shutting out the rest.
	recentSuccess = 10 * time.Second
)

// breaker tells a destination that is down from events that fail.
type breaker struct {
	mu        sync.Mutex
	downSince time.Time
	lastOK    time.Time
	failures  int
	first     uint64 // the event that began the run of failures
	distinct  bool
}

// observe takes an answer for an event, which has failed before if again is set.
// It returns whether the destination is down now, and whether that is news.
func (b *breaker) observe(answer Answer, seq uint64, again bool, now time.Time) (down, changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasDown := !b.downSince.IsZero()
	if !answer.suggestsOutage() {
		if b.downSince, b.failures, b.distinct = (time.Time{}), 0, false; answer.Delivered() {
			b.lastOK = now
		}
		return false, wasDown
	}
	if wasDown || (again && now.Sub(b.lastOK) < recentSuccess && !answer.NeverConnected()) {
		return wasDown, false
	}
	if b.failures++; b.failures == 1 {
		b.first = seq
	}
	b.distinct = b.distinct || seq != b.first
	if (b.distinct && b.failures >= tripAfter) || (answer.NeverConnected() && b.failures >= 3) {
		b.downSince = now
	}
	down = !b.downSince.IsZero()
	return down, down
}

func (b *breaker) down() (since time.Time, down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.downSince, !b.downSince.IsZero()
}
