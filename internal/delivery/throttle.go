package delivery

import (
	"net/http"
	"sync"
	"time"
)

// maxThrottle bounds how long one answer stops a whole destination, which may be
// back sooner than it said. The event that got the answer waits for all of it.
const maxThrottle = time.Hour

// throttle is a destination's request to be sent nothing for a while.
type throttle struct {
	mu sync.Mutex
	// address is who asked. A destination that moves need not wait.
	address string
	until   time.Time
}

// observe takes an answer, and returns the wait that it asks of the whole destination, if any.
func (t *throttle) observe(address string, answer Answer, now time.Time) time.Duration {
	if answer.Status != http.StatusTooManyRequests && answer.Status != http.StatusServiceUnavailable {
		return 0
	}
	wait := min(answer.retryAfter(now), maxThrottle)
	if wait <= 0 {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := now.Add(wait); address != t.address || until.After(t.until) {
		t.address = address
		t.until = until
	}
	return wait
}

func (t *throttle) remaining(address string, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if address != t.address {
		return 0
	}
	return max(0, t.until.Sub(now))
}
