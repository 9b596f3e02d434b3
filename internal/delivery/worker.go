package delivery

import (
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	// untilWoken is the wait of a worker that only a change can give work to.
	untilWoken = time.Hour
	// longestBatchDelay bounds [worker.batchDelay].
	longestBatchDelay = 5 * time.Millisecond
)

// worker decides when the attempts of one queue start.
type worker struct {
	*Scheduler
	queue dedup.Queue
	// destination is nil while the config has none for the queue.
	destination atomic.Pointer[Destination]
	breaker     breaker
	throttle    throttle
	woken       chan struct{}
	// inFlight counts attempts from their lease until they are settled, so that a crash
	// repeats no more events than the concurrency. failingInFlight is the part in [dedup.LaneFailing].
	inFlight        atomic.Int64
	failingInFlight atomic.Int64
	expiring        atomic.Bool

	// The rest belongs to the goroutine of run.
	rate      Rate
	limiter   *rate.Limiter
	nextProbe time.Time
	leaseTook time.Duration
	batchEnd  time.Time
}

// wake has the worker look again, after an attempt has ended or the destination has changed.
func (w *worker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *worker) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for w.leasing.Err() == nil {
		changed := w.ledger.QueueChanged(w.queue)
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
		case <-w.woken:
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
		return untilWoken, false
	}
	room, wait := w.room(d, now)
	if room <= 0 {
		return wait, false
	}
	if delay := w.batchDelay(d, now); delay > 0 {
		return delay, false
	}
	leases, wait, err := w.ledger.Lease(w.leasing, dedup.LeaseRequest{
		Queue:        w.queue,
		Limit:        room,
		FailingLimit: d.failingConcurrency() - int(w.failingInFlight.Load()),
		Ordered:      d.Ordered,
		TTL:          d.Timeout + TicketMargin,
	})
	w.leaseTook = time.Since(now)
	if err != nil {
		w.logStoreError("cannot read the backlog", err)
		return time.Second, false
	}
	for _, lease := range leases {
		w.start(d, lease, now)
	}
	if len(leases) == room {
		return 0, false
	}
	return wait, true
}

// batchDelay returns how long to wait for more attempts to end. A lease of one delivery costs a
// database nearly as much as one of many, so a busy worker waits for about as long as that takes.
func (w *worker) batchDelay(d *Destination, now time.Time) time.Duration {
	if w.batchEnd.IsZero() {
		w.batchEnd = now.Add(min(w.leaseTook, longestBatchDelay))
	}
	busy := 2*int(w.inFlight.Load()) > d.Concurrency
	if busy && now.Before(w.batchEnd) {
		return w.batchEnd.Sub(now)
	}
	w.batchEnd = time.Time{}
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
		if now.Before(w.nextProbe) {
			return 0, w.nextProbe.Sub(now)
		}
		if room <= 0 {
			return 0, probeInterval // to go on expiring
		}
		room = 1
	}
	if d.Rate != w.rate {
		w.rate = d.Rate
		w.limiter = d.Rate.Limiter()
	}
	if w.limiter == nil || room <= 0 {
		return room, untilWoken
	}
	tokens := w.limiter.TokensAt(now)
	secondsToNext := (1 - tokens) / float64(w.limiter.Limit())
	return min(room, int(tokens)), time.Duration(math.Ceil(secondsToNext * float64(time.Second)))
}

// start makes an attempt in the background. asked is when its lease was asked for.
func (w *worker) start(d *Destination, lease dedup.Lease, asked time.Time) {
	w.nextProbe = asked.Add(d.probeSpacing())
	if w.limiter != nil {
		w.limiter.ReserveN(asked, 1)
	}
	w.countInFlight(lease, +1)
	w.running.Go(func() {
		w.attempt(d, lease, asked)
		w.countInFlight(lease, -1)
		w.wake()
	})
}

func (w *worker) countInFlight(lease dedup.Lease, change int64) {
	w.inFlight.Add(change)
	if lease.Delivery().Lane() == dedup.LaneFailing {
		w.failingInFlight.Add(change)
	}
}

// expireOverdue applies retry_for to the deliveries that no probe reaches. It takes at most a twentieth of the time.
func (w *worker) expireOverdue(d *Destination) {
	if !w.expiring.CompareAndSwap(false, true) {
		return
	}
	w.running.Go(func() {
		defer w.expiring.Store(false)
		start := time.Now()
		err := w.ledger.Expire(w.leasing, w.queue, d.RetryFor, start, func(e *dedup.Event) { w.gaveUp(e, "the destination is down") })
		if err != nil {
			w.logStoreError("cannot expire overdue deliveries", err)
		}
		sleep.For(w.leasing, max(time.Second/2, 20*time.Since(start)))
	})
}

// logStoreError says nothing during a stop, when errors are expected.
func (w *worker) logStoreError(message string, err error) {
	if w.leasing.Err() == nil {
		w.logSparingly(slog.LevelError, message, slog.String("error", err.Error()))
	}
}

func (w *worker) logSparingly(level slog.Level, message string, attrs ...slog.Attr) {
	attrs = append(attrs, slog.String("endpoint", w.queue.Endpoint), slog.String("destination", w.queue.Destination))
	w.monitor.LogSparingly(level, w.queue.String(), message, attrs...)
}
