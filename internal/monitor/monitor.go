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

const (
	quietPeriod = 10 * time.Second
)

// Monitor is safe for concurrent use.
type Monitor struct {
	Metrics *Metrics
	log     atomic.Pointer[slog.Logger]
	notices chan Notice

	mu       sync.Mutex
	refusals saved[refusals, *refusals]
	streaks  saved[Streaks, *Streaks]
	quiet    map[string]*quiet
	traffic  saved[Traffic, *Traffic]
	secrets  saved[secretUses, *secretUses]
	// announced has the start of the last rotation that was announced, by endpoint.
	announced map[string]dedup.Time
}

type quiet struct {
	until   time.Time
	skipped int
}

// New returns a monitor that logs to log.
func New(log *slog.Logger) *Monitor {
	m := &Monitor{Metrics: newMetrics(), notices: make(chan Notice, 1024), quiet: map[string]*quiet{}, announced: map[string]dedup.Time{}}
	// What is saved often makes the embedded store's log grow, so good news waits.
	m.traffic.schedule = schedule{name: "traffic", soon: 10 * time.Second, atLatest: time.Minute}
	m.secrets.schedule = schedule{name: "secrets", atLatest: 2 * time.Second}
	m.streaks.schedule = schedule{name: "streaks", soon: 2 * time.Second, atLatest: 30 * time.Second}
	m.refusals.schedule = schedule{name: "refusals", atLatest: 2 * time.Second}
	m.SetLog(log)
	return m
}

// SetLog changes the log.
func (m *Monitor) SetLog(log *slog.Logger) { m.log.Store(log) }

// Log returns the log.
func (m *Monitor) Log() *slog.Logger { return m.log.Load() }

// LogSparingly writes at most one line on a topic every ten seconds, with the
// number that it skipped. Topics must be few.
func (m *Monitor) LogSparingly(level slog.Level, topic, message string, attrs ...slog.Attr) {
	now := time.Now()
	m.mu.Lock()
	q := m.quiet[message+topic]
	if q == nil {
		q = new(quiet)
		m.quiet[message+topic] = q
	}
	skipped, silent := q.skipped, now.Before(q.until)
	if q.skipped++; !silent {
		*q = quiet{until: now.Add(quietPeriod)}
	}
	m.mu.Unlock()
	if silent {
		return
	}
	if skipped > 0 {
		attrs = append(attrs, slog.Int("more_since_last_line", skipped))
	}
	m.Log().LogAttrs(context.Background(), level, message, attrs...)
}

// Notify queues a notice. It never waits: a slow handler must not slow deliveries.
func (m *Monitor) Notify(name string, data map[string]string) {
	select {
	case m.notices <- Notice{Name: name, Data: data}:
	default:
		m.LogSparingly(slog.LevelWarn, name, "event handlers are too slow, so some events were not emitted", slog.String("event", name))
	}
}

// Notices returns the queue that Notify fills.
func (m *Monitor) Notices() <-chan Notice { return m.notices }

// Request counts a request that has been answered.
func (m *Monitor) Request(endpoint string, outcome Outcome, took time.Duration) {
	m.Metrics.requests.WithLabelValues(endpoint, string(outcome)).Inc()
	m.Metrics.requestSeconds.WithLabelValues(endpoint).Observe(took.Seconds())
	m.mu.Lock()
	defer m.mu.Unlock()
	switch outcome {
	case Accepted, Delivered, Ignored, Failed, Challenge: // the store counts events, and a failure is counted as its attempt
		return
	case Duplicate, InFlight:
		m.traffic.edit().bucket(time.Now()).Duplicate++
	default:
		m.traffic.edit().bucket(time.Now()).Refused++
	}
	m.traffic.hurry()
}

// Attempt counts an attempt at a delivery.
func (m *Monitor) Attempt(queue dedup.Queue, eventType string, attempt dedup.Attempt) {
	if attempt.Succeeded() {
		m.End(Attempts, queue.String())
	} else {
		m.Extend(Attempts, queue.String(), AnswerName(attempt), TypeName(eventType))
	}
	result := "delivered"
	if attempt.Error != "" {
		result = "error"
	} else if !attempt.Succeeded() {
		result = "rejected"
	}
	m.Metrics.attempts.WithLabelValues(queue.Endpoint, queue.Destination, result).Inc()
	m.Metrics.attemptSeconds.WithLabelValues(queue.Endpoint, queue.Destination).Observe(attempt.Duration.Seconds())
	tally := Tally{Queue: queue, Attempts: 1}
	m.mu.Lock()
	defer m.mu.Unlock()
	bucket := m.traffic.edit().bucket(time.Now())
	if attempt.Succeeded() {
		tally.Successes++
	} else {
		bucket.Failed++
		m.traffic.hurry()
	}
	bucket.add(tally)
}

// Load reads what all nodes have saved.
func (m *Monitor) Load(ctx context.Context, ledger *dedup.Ledger) (err error) {
	for _, statistic := range m.statistics() {
		err = cmp.Or(err, statistic.load(ctx, &m.mu, ledger))
	}
	return err
}

// Save adds this node's news to the store, if it has waited long enough or final is set.
func (m *Monitor) Save(ctx context.Context, ledger *dedup.Ledger, final bool) (err error) {
	for _, statistic := range m.statistics() {
		err = cmp.Or(err, statistic.save(ctx, &m.mu, ledger, final))
	}
	return err
}

func (m *Monitor) statistics() []statistic {
	return []statistic{&m.secrets, &m.streaks, &m.refusals, &m.traffic}
}
