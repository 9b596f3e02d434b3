package delivery

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const longestGather = 5 * time.Millisecond

// worker decides when the attempts of one queue start.
type worker struct {
	*Scheduler
	queue       dedup.Queue
	destination atomic.Pointer[Destination]
	breaker     breaker
	throttle    throttle
	wake        chan struct{}

	// inFlight counts attempts from their lease to their record, so a crash repeats no
	// more events than the concurrency. failingInFlight counts those of [dedup.LaneFailing].
	inFlight, failingInFlight atomic.Int64
	expiring                  atomic.Bool

	// These belong to run.
	rate      Rate
	limiter   *rate.Limiter
	nextProbe time.Time
	// leaseTook is how long the last lease took, and gatherEnd the end of a wait for more room.
	leaseTook time.Duration
	gatherEnd time.Time
}

func (w *worker) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *worker) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for w.leasing.Err() == nil {
		changed := w.ledger.Changed()
		wait, wantsMore := w.step(time.Now())
		if wait == 0 {
			continue
		}
		if !wantsMore {
			changed = nil
		}
		timer.Reset(wait)
		select {
		case <-w.leasing.Done():
		case <-w.wake:
		case <-changed:
		case <-timer.C:
		}
	}
}

// step starts the attempts that may start. It returns how long to sleep, and
// whether a new event should end that sleep.
func (w *worker) step(now time.Time) (wait time.Duration, wantsMore bool) {
	d := w.destination.Load()
	if d == nil {
		return time.Hour, false
	}
	room, wait := w.room(d, now)
	if room <= 0 {
		return wait, false
	}
	if wait := w.gather(d, now); wait > 0 {
		return wait, false
	}
	// Events that keep failing may be slow to fail, so they leave slots for the rest.
	failingRoom := max(1, d.Concurrency-max(1, d.Concurrency/4)) - int(w.failingInFlight.Load())
	leases, wait, err := w.ledger.Lease(w.leasing, dedup.LeaseRequest{
		Queue: w.queue, Limit: room, FailingLimit: failingRoom, Ordered: d.Ordered, TTL: d.Timeout + HoldMargin,
	})
	w.leaseTook = time.Since(now)
	if err != nil {
		w.complain("cannot read the backlog", err)
		return time.Second, false
	}
	if len(leases) > 0 {
		// Probes that hang must not use up the slots before the first one times out.
		w.nextProbe = now.Add(max(probeInterval, min(d.Timeout/time.Duration(d.Concurrency), 5*time.Second)))
		if w.limiter != nil {
			w.limiter.ReserveN(now, len(leases))
		}
	}
	for _, lease := range leases {
		w.start(d, lease, now)
	}
	if len(leases) == room {
		return 0, false
	}
	return wait, true
}

// gather returns how long to wait for more attempts to end. A lease of one delivery costs a
// database nearly as much as one of many, so a busy worker waits for about as long as that takes.
func (w *worker) gather(d *Destination, now time.Time) time.Duration {
	if w.gatherEnd.IsZero() {
		w.gatherEnd = now.Add(min(w.leaseTook, longestGather))
	}
	if 2*int(w.inFlight.Load()) > d.Concurrency && now.Before(w.gatherEnd) {
		return w.gatherEnd.Sub(now)
	}
	w.gatherEnd = time.Time{}
	return 0
}

// room returns how many attempts may start now and, if none, how long to wait.
func (w *worker) room(d *Destination, now time.Time) (room int, wait time.Duration) {
	if left := w.throttle.remaining(d.Address, now); left > 0 {
		return 0, left
	}
	room = d.Concurrency - int(w.inFlight.Load())
	if _, down := w.breaker.down(); down {
		w.expireOverdue(d)
		if now.Before(w.nextProbe) || room <= 0 {
			return 0, max(w.nextProbe.Sub(now), 50*time.Millisecond)
		}
		room = 1
	}
	if d.Rate != w.rate {
		w.rate, w.limiter = d.Rate, d.Rate.Limiter()
	}
	if w.limiter == nil || room <= 0 {
		return room, time.Hour
	}
	tokens := w.limiter.TokensAt(now)
	return min(room, int(tokens)), time.Duration((1 - tokens) / float64(w.limiter.Limit()) * float64(time.Second))
}

func (w *worker) start(d *Destination, lease dedup.Lease, asked time.Time) {
	w.occupy(lease, +1)
	w.running.Go(func() {
		w.attempt(d, lease, asked)
		w.occupy(lease, -1)
		w.nudge()
	})
}

func (w *worker) occupy(lease dedup.Lease, slots int64) {
	w.inFlight.Add(slots)
	if lease.Delivery().Lane() == dedup.LaneFailing {
		w.failingInFlight.Add(slots)
	}
}

// expireOverdue applies retry_for to the deliveries that no probe reaches.
func (w *worker) expireOverdue(d *Destination) {
	if !w.expiring.CompareAndSwap(false, true) {
		return
	}
	w.running.Go(func() {
		defer w.expiring.Store(false)
		start := time.Now()
		err := w.ledger.Expire(w.leasing, w.queue, d.RetryFor, start, func(e *dedup.Event) { w.gaveUp(e, "the destination is down") })
		if err != nil {
			w.complain("cannot expire overdue deliveries", err)
		}
		sleep.For(w.leasing, max(time.Second/2, 20*time.Since(start)))
	})
}

func (w *worker) complain(message string, err error) {
	if w.leasing.Err() == nil {
		w.logSparingly(slog.LevelError, message, slog.String("error", err.Error()))
	}
}

func (w *worker) logSparingly(level slog.Level, message string, attrs ...slog.Attr) {
	w.monitor.LogSparingly(level, w.queue.String(), message,
		append(attrs, slog.String("endpoint", w.queue.Endpoint), slog.String("destination", w.queue.Destination))...)
}
