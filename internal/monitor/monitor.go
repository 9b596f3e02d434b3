// Package monitor keeps what an operator sees of the gateway's work: counters,
// recent refusals, the use of secrets, notifications and a log that cannot be flooded.
package monitor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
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

// Refusal is a request that was turned away. It keeps nothing that the request said.
type Refusal struct {
	At       time.Time `json:"at"`
	Endpoint string    `json:"endpoint"`
	Outcome  Outcome   `json:"outcome"`
	Status   int       `json:"status"`
	Reason   string    `json:"reason"`
	Remote   string    `json:"remote"`
}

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
	DiskLow          = "bonafide_disk_low"
)

const (
	keptRefusals = 100
	quietPeriod  = 10 * time.Second
)

// Monitor is safe for concurrent use.
type Monitor struct {
	Metrics *Metrics
	log     atomic.Pointer[slog.Logger]
	notices chan Notice

	mu       sync.Mutex
	refusals []Refusal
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
	m.traffic.name, m.secrets.name = "traffic", "secrets"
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
	switch bucket := m.traffic.edit().bucket(time.Now()); outcome {
	case Accepted, Delivered, Ignored:
		bucket.Accepted++
	case Duplicate, InFlight:
		bucket.Duplicate++
	case Failed, Challenge: // a failure is counted as its attempt
	default:
		bucket.Refused++
	}
}

// Attempt counts an attempt at a delivery.
func (m *Monitor) Attempt(queue dedup.Queue, attempt dedup.Attempt) {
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
	}
	bucket.add(tally)
}

// Refused notes and logs a refusal. cause, if not nil, is a fault on this side,
// which the operator is told and the sender is not.
func (m *Monitor) Refused(refusal Refusal, cause error) {
	level := slog.LevelWarn
	if cause != nil {
		level, refusal.Reason = slog.LevelError, cause.Error()
	}
	m.mu.Lock()
	if len(m.refusals) == keptRefusals {
		m.refusals = m.refusals[1:]
	}
	m.refusals = append(m.refusals, refusal)
	m.mu.Unlock()
	m.LogSparingly(level, refusal.Endpoint+" "+string(refusal.Outcome), "refused a webhook",
		slog.String("endpoint", refusal.Endpoint), slog.Int("status", refusal.Status),
		slog.String("reason", refusal.Reason), slog.String("remote", refusal.Remote))
}

// Refusals returns this node's latest refusals, newest first.
func (m *Monitor) Refusals() []Refusal {
	m.mu.Lock()
	defer m.mu.Unlock()
	refusals := append([]Refusal{}, m.refusals...)
	slices.Reverse(refusals)
	return refusals
}

// Load reads what all nodes have saved.
func (m *Monitor) Load(ctx context.Context, ledger *dedup.Ledger) error {
	return errors.Join(m.secrets.load(ctx, &m.mu, ledger), m.traffic.load(ctx, &m.mu, ledger))
}

// Save adds this node's news to the store, if it has waited long enough or final is set.
func (m *Monitor) Save(ctx context.Context, ledger *dedup.Ledger, final bool) error {
	secretsAge, trafficAge := 2*time.Second, 30*time.Second
	if final {
		secretsAge, trafficAge = 0, 0
	}
	return errors.Join(m.secrets.save(ctx, &m.mu, ledger, secretsAge), m.traffic.save(ctx, &m.mu, ledger, trafficAge))
}
