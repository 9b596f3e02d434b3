package simulate

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	// Timeout is how long Bona Fide waits for an answer.
	Timeout = 10 * time.Second
	// Path is where the documented receivers listen.
	Path = "/hooks/bona-fide"

	lifetime = 72 * time.Hour
)

var retryDelays = []time.Duration{
	5 * time.Second, 5 * time.Minute, 30 * time.Minute, 2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, 24 * time.Hour,
}

// Send sends an event once, as its sender would.
func Send(ctx context.Context, target *delivery.Target, e Event) delivery.Answer {
	return target.Deliver(ctx, e.parcel())
}

func (e Event) parcel() *delivery.Parcel {
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"BonaFide-Webhooks/1"}}
	maps.Copy(header, e.Header)
	return &delivery.Parcel{Key: dedup.Key{ID: e.ID}, Message: &dedup.Message{
		Scheme: e.Scheme, Path: cmp.Or(e.Path, Path), Body: e.Body, Headers: dedup.HeaderLines(header, slices.Sorted(maps.Keys(header))),
	}}
}

// SendForged sends an event under a secret that nobody has.
func SendForged(ctx context.Context, target delivery.Target, e Event) delivery.Answer {
	_, stranger := signature.Generate()
	target.Secrets = func(time.Time) []signature.Secret { return []signature.Secret{stranger} }
	return Send(ctx, &target, e)
}

// SendStale sends an event as it was signed a day ago.
func SendStale(ctx context.Context, target delivery.Target, e Event) delivery.Answer {
	parcel := e.parcel()
	parcel.Backdated = 24 * time.Hour
	return target.Deliver(ctx, parcel)
}

// Try is one attempt of a [Sender].
type Try struct {
	Event  Event
	Answer delivery.Answer
	Number int
	// Duplicate is true if the event had been sent before, other than as a retry.
	Duplicate bool
	// RetryIn is the sender's delay before the next attempt; zero if there is none.
	RetryIn time.Duration
}

// Sender sends events with Bona Fide's retries, duplicates and disorder.
type Sender struct {
	Target *delivery.Target
	// Speed is how many times faster than real time the retry clock runs.
	Speed float64
	// Duplicates and Disorder are the shares of events sent twice, and swapped with their predecessor.
	Duplicates, Disorder float64
	Random               *rand.Rand
	// Report is called for each attempt, one call at a time.
	Report func(Try)

	retries   sync.WaitGroup
	reporting sync.Mutex
}

// Send makes each event's first attempt in turn, and leaves the retries running.
func (s *Sender) Send(ctx context.Context, events []Event) {
	events = slices.Clone(events)
	for i := 1; i < len(events); i++ {
		if s.Random.Float64() < s.Disorder {
			events[i-1], events[i] = events[i], events[i-1]
		}
	}
	for _, e := range events {
		s.attempt(ctx, Try{Event: e, Number: 1}, 0)
		if s.Random.Float64() < s.Duplicates {
			s.attempt(ctx, Try{Event: e, Number: 1, Duplicate: true}, lifetime) // and so never retried
		}
	}
}

// Wait returns when every event has been taken or given up on.
func (s *Sender) Wait() { s.retries.Wait() }

// attempt sends an event that is age old on the sender's clock.
func (s *Sender) attempt(ctx context.Context, try Try, age time.Duration) {
	try.Answer = Send(ctx, s.Target, try.Event)
	try.RetryIn = 0
	if ctx.Err() != nil {
		return
	}
	if !try.Answer.Delivered() && try.Number <= len(retryDelays) && age+retryDelays[try.Number-1] <= lifetime {
		try.RetryIn = retryDelays[try.Number-1]
	}
	s.reporting.Lock()
	s.Report(try)
	s.reporting.Unlock()
	if try.RetryIn > 0 {
		s.retries.Go(func() {
			try.Number++
			if sleep.For(ctx, time.Duration(float64(try.RetryIn)/s.Speed)) {
				s.attempt(ctx, try, age+try.RetryIn)
			}
		})
	}
}
