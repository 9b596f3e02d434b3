package delivery

import (
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// Defaults of a destination.
const (
	DefaultConcurrency = 16
	DefaultTimeout     = 30 * time.Second
	DefaultRetryFor    = 72 * time.Hour
)

// TicketMargin is how long a claim or a lease outlasts its attempt's timeout,
// which is the time there is to record the attempt.
const TicketMargin = 10 * time.Second

const (
	firstBackoff = time.Second
	maxBackoff   = 10 * time.Minute
)

// Destination is a target with a queue of its own. It is not changed once it is in use.
type Destination struct {
	Target
	Queue dedup.Queue
	// Address says where it is, for people.
	Address string
	// OwnSecret is true if deliveries are signed with an app_secret.
	OwnSecret bool

	Events event.Patterns
	// When, if not nil, must also hold for the destination to take an event.
	When     func(r *http.Request, key dedup.Key, facts event.Facts, body []byte) (bool, error)
	WhenText string

	Concurrency int
	Rate        Rate
	RetryFor    time.Duration
	Ordered     bool
}

// failingConcurrency is the part of the concurrency that events which keep failing
// may take. They may be slow to fail, so they leave a quarter for the rest.
func (d *Destination) failingConcurrency() int {
	reserved := max(1, d.Concurrency/4)
	return max(1, d.Concurrency-reserved)
}

// probeSpacing is the time between attempts while the destination is down.
// Probes that hang must not use up the concurrency before the first one times out.
func (d *Destination) probeSpacing() time.Duration {
	spread := d.Timeout / time.Duration(d.Concurrency)
	return max(probeInterval, min(spread, 5*time.Second))
}

// backoff returns the wait after a delivery's failures so far: about 1 s, 2 s,
// 4 s and so on, spread by a fifth so that events that failed together part ways.
func backoff(failures int) time.Duration {
	wait := min(firstBackoff<<min(failures, 20), maxBackoff)
	return min(wait-wait/5+rand.N(2*wait/5), maxBackoff)
}

// retryAt returns when to follow a failed attempt, or zero to give up. running is
// the part of retry_for that is spent.
func (d *Destination) retryAt(answer Answer, failures int, outage bool, running time.Duration, now time.Time) dedup.Time {
	if running >= d.RetryFor {
		return 0
	}
	wait := backoff(failures)
	if outage {
		wait = probeInterval // the breaker sets the pace, and the event must be ready when the app is
	}
	wait = min(wait, d.RetryFor-running)
	wait = max(wait, answer.retryAfter(now))
	return dedup.At(now.Add(wait))
}
