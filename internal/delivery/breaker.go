package delivery

import (
	"sync"
	"time"
)

const (
	probeInterval = time.Second
	// A destination is down after so many failures in a row, or fewer if it takes no connections.
	tripAfter        = 5
	tripAfterRefused = 3
	// For this long after a success, an event that fails again says nothing about
	// its destination. Else a few that always time out would keep shutting out the rest.
	recentSuccess = 10 * time.Second
)

// breaker tells a destination that is down from events that fail.
type breaker struct {
	mu        sync.Mutex
	downSince time.Time
	lastOK    time.Time
	// failures counts those in a row. first is the seq of the event that began
	// them, and distinct is true once another event has failed too.
	failures int
	first    uint64
	distinct bool
}

// observe takes an answer for an event, which has failed before if again is set.
// It returns whether the destination is down now, and whether that is news.
func (b *breaker) observe(answer Answer, seq uint64, again bool, now time.Time) (down, changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasDown := !b.downSince.IsZero()
	if !answer.suggestsOutage() {
		b.downSince = time.Time{}
		b.failures = 0
		b.distinct = false
		if answer.Delivered() {
			b.lastOK = now
		}
		return false, wasDown
	}
	ownFault := again && now.Sub(b.lastOK) < recentSuccess && !answer.NeverConnected()
	if wasDown || ownFault {
		return wasDown, false
	}
	b.failures++
	if b.failures == 1 {
		b.first = seq
	}
	b.distinct = b.distinct || seq != b.first
	if (b.distinct && b.failures >= tripAfter) || (answer.NeverConnected() && b.failures >= tripAfterRefused) {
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
