// Package monitor keeps what an operator sees of the gateway's work: counters,
// recent refusals, the use of secrets, notifications and a log that cannot be flooded.
package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Outcome is what became of a request. It is the Bonafide-Outcome header, a
// placeholder, a log field and a metric label.
type Outcome string

// The outcomes.
const (
	Accepted     Outcome = "accepted"  // inbox: stored and scheduled
	Forwarded    Outcome = "forwarded" // pass-through: with the app now; never final
	Delivered    Outcome = "delivered" // pass-through: the app answered 2xx
	Failed       Outcome = "failed"    // pass-through: it did not
	Ignored      Outcome = "ignored"
	Duplicate    Outcome = "duplicate"
	InFlight     Outcome = "in_flight"
	Challenge    Outcome = "challenge"
	Malformed    Outcome = "malformed"
	Stale        Outcome = "stale"
	BadSignature Outcome = "bad_signature"
	WrongMethod  Outcome = "wrong_method"
	TooLarge     Outcome = "too_large"
	WrongMode    Outcome = "wrong_mode"
	SideDoor     Outcome = "side_door" // bound for the app's hook by a way round the endpoint
	Unavailable  Outcome = "unavailable"
)

// Notice is something that an operator may want to act on automatically.
type Notice struct {
	Name string
	Data map[string]string
}

// The names of notices, which are those of Caddy events.
const (
	DeliveryFailed   = "bonafide_delivery_failed"
	DestinationDown  = "bonafide_destination_down"
	DestinationUp    = "bonafide_destination_up"
	RotationDetected = "bonafide_rotation_detected"
	Problem          = "bonafide_problem"
	ProblemCleared   = "bonafide_problem_cleared"
	DiskLow          = "bonafide_disk_low"
)

// Monitor is safe for concurrent use.
type Monitor struct {
	Metrics *Metrics
	log     atomic.Pointer[slog.Logger]
	sampler sampler
	notices chan Notice

	refusals *saved[refusals, *refusals]
	streaks  *saved[streakRecord, *streakRecord]
	traffic  *saved[Traffic, *Traffic]
	secrets  *saved[secretUses, *secretUses]
	// announced has the start of the last rotation that was announced, a [dedup.Time], by endpoint.
	announced sync.Map
}

// New returns a monitor that logs to log.
func New(log *slog.Logger) *Monitor {
	m := &Monitor{
		Metrics: newMetrics(),
		sampler: sampler{topics: map[logTopic]*topicSampler{}},
		notices: make(chan Notice, 1024),
		// What is saved often makes the embedded store's log grow, so good news waits.
		refusals: newSaved[refusals]("refusals", schedule{urgent: 2 * time.Second, routine: 2 * time.Second}),
		streaks:  newSaved[streakRecord]("streaks", schedule{urgent: 2 * time.Second, routine: 30 * time.Second}),
		traffic:  newSaved[Traffic]("traffic", schedule{urgent: 10 * time.Second, routine: time.Minute}),
		secrets:  newSaved[secretUses]("secrets", schedule{urgent: 2 * time.Second, routine: 2 * time.Second}),
	}
	m.SetLog(log)
	return m
}

// Notify queues a notice. It never waits: a slow handler must not slow deliveries.
func (m *Monitor) Notify(name string, data map[string]string) {
	select {
	case m.notices <- Notice{Name: name, Data: data}:
	default:
		m.LogSparingly(slog.LevelWarn, name, "event handlers are too slow, so some events were not emitted", slog.String("event", name))
	}
}

// NotifyFailed queues the [DeliveryFailed] notice of one event.
func (m *Monitor) NotifyFailed(queue dedup.Queue, id, eventType, reason string) {
	m.Notify(DeliveryFailed, map[string]string{
		"endpoint": queue.Endpoint, "destination": queue.Destination, "id": id, "type": eventType, "reason": reason,
	})
}

// Notices returns the queue that Notify fills.
func (m *Monitor) Notices() <-chan Notice { return m.notices }

// Request counts a request that has been answered.
func (m *Monitor) Request(endpoint string, outcome Outcome, took time.Duration) {
	m.Metrics.requests.WithLabelValues(endpoint, string(outcome)).Inc()
	m.Metrics.requestSeconds.WithLabelValues(endpoint).Observe(took.Seconds())
	switch outcome {
	case Accepted, Delivered, Ignored, Failed, Challenge: // the store counts events, and a failure is counted as its attempt
	case Duplicate, InFlight:
		m.editBucket(urgent, func(b *Bucket) { b.Duplicate++ })
	default:
		m.editBucket(urgent, func(b *Bucket) { b.Refused++ })
	}
}

// Attempt counts an attempt at a delivery.
func (m *Monitor) Attempt(queue dedup.Queue, eventType string, attempt dedup.Attempt) {
	m.Metrics.attempts.WithLabelValues(queue.Endpoint, queue.Destination, resultLabel(attempt)).Inc()
	m.Metrics.attemptSeconds.WithLabelValues(queue.Endpoint, queue.Destination).Observe(attempt.Duration.Seconds())
	if attempt.Succeeded() {
		m.End(Attempts, queue.String())
		m.editBucket(routine, func(b *Bucket) { b.Tallies.add(Tally{Queue: queue, Attempts: 1, Successes: 1}) })
		return
	}
	m.Extend(Attempts, queue.String(), AnswerName(attempt), TypeName(eventType))
	m.editBucket(urgent, func(b *Bucket) {
		b.Failed++
		b.Tallies.add(Tally{Queue: queue, Attempts: 1})
	})
}

func resultLabel(attempt dedup.Attempt) string {
	switch {
	case attempt.Error != "":
		return "error"
	case attempt.Succeeded():
		return "delivered"
	default:
		return "rejected"
	}
}

// Load reads what all nodes have saved.
func (m *Monitor) Load(ctx context.Context, ledger *dedup.Ledger) (err error) {
	for _, statistic := range m.statistics() {
		err = cmp.Or(err, statistic.load(ctx, ledger))
	}
	return err
}

// Save adds this node's news to the store, if it has waited long enough or final is set.
func (m *Monitor) Save(ctx context.Context, ledger *dedup.Ledger, final bool) (err error) {
	for _, statistic := range m.statistics() {
		err = cmp.Or(err, statistic.save(ctx, ledger, final))
	}
	return err
}

func (m *Monitor) statistics() []statistic {
	return []statistic{m.secrets, m.streaks, m.refusals, m.traffic}
}
