package delivery

import (
	"errors"
	"log/slog"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// attempt makes one attempt under a lease, and records it or gives the lease back.
// asked is when the lease was asked for.
func (w *worker) attempt(d *Destination, lease dedup.Lease, asked time.Time) {
	e, start := lease.Event, time.Now()
	parcel, err := w.pack(lease)
	if err == nil && w.queue.Destination == dedup.Site {
		var release func()
		release, err = w.claim(d, e)
		defer release()
	}
	if err == nil {
		err = w.ledger.Confirm(w.sending, lease, asked)
	}

	var answer Answer
	switch {
	case err == nil:
		answer = d.Deliver(w.sending, parcel)
	case errors.Is(err, dedup.ErrDamaged):
		attempt, _ := Answer{Err: err}.Attempt(start)
		w.settle(lease, dedup.Result{Attempt: attempt}, nil, true)
		return
	case errors.Is(err, dedup.ErrGone), errors.Is(err, dedup.ErrBusy), errors.Is(err, dedup.ErrWithdrawn):
	default:
		w.complain("cannot start an attempt", err)
	}
	if err != nil || (w.sending.Err() != nil && !answer.Delivered()) {
		sleep.For(w.leasing, time.Second/2)
		w.persist(func() error { return w.ledger.Release(w.sending, e.Key(), e.Seq, lease.Ticket) })
		return
	}

	attempt, response := answer.Attempt(start)
	attempt.Replay = lease.Delivery().Replay
	result := w.classify(d, lease, answer, attempt)
	w.settle(lease, result, response, false)
}

// claim keeps a replay through the site from crossing the sender's own retry, which takes the same way.
func (w *worker) claim(d *Destination, e *dedup.Event) (release func(), err error) {
	claim, latest, err := w.ledger.Claim(w.sending, e.Key(), d.Timeout+HoldMargin)
	if err != nil {
		return func() {}, err
	}
	if latest == nil || latest.State() != dedup.Pending {
		err = dedup.ErrGone
	}
	return func() { _ = w.ledger.Release(w.sending, e.Key(), 0, claim) }, err // or it expires
}

func (w *worker) pack(lease dedup.Lease) (*Parcel, error) {
	delivery := lease.Delivery()
	message, err := w.ledger.Message(w.sending, lease.Event, lease.Payload)
	return &Parcel{Key: lease.Event.Key(), Message: message, Attempt: delivery.Tries + 1, Replay: delivery.Replay, Superseded: lease.Superseded}, err
}

// classify decides what follows an answer, for the event and for the destination.
func (w *worker) classify(d *Destination, lease dedup.Lease, answer Answer, attempt dedup.Attempt) dedup.Result {
	delivery, now := lease.Delivery(), time.Now()
	down, changed := w.breaker.observe(answer, lease.Event.Seq, delivery.Due != 0, now)
	if changed {
		w.announce(down, answer)
	}
	result := dedup.Result{Attempt: attempt, Outage: down}
	if answer.Delivered() {
		return result
	}
	w.logSparingly(slog.LevelWarn, "an attempt failed", slog.String("id", lease.Event.ID), slog.String("answer", answer.String()))
	if wait := w.throttle.observe(d.Address, answer, now); wait > 0 {
		w.logSparingly(slog.LevelWarn, "the destination sent Retry-After; all its events wait", slog.Duration("wait", wait))
	}
	running := now.Sub(delivery.Since.Time())
	if running >= d.RetryFor {
		running = 0 // in doubt, the delivery lives on
		if pause, err := w.ledger.Pause(w.sending, w.queue); err == nil {
			running = pause.Running(delivery.Since, now)
		}
	}
	result.RetryAt = d.retryAt(answer, delivery.Failures, down, running, now)
	return result
}

func (w *worker) settle(lease dedup.Lease, result dedup.Result, response *dedup.Response, damaged bool) {
	w.monitor.Attempt(w.queue, lease.Event.Type, result.Attempt)
	recorded := w.persist(func() error { return w.ledger.Settle(w.sending, lease, result, response, damaged) })
	if recorded && !result.Attempt.Succeeded() && result.RetryAt == 0 {
		w.gaveUp(lease.Event, result.Attempt.Summary())
	}
}

// persist tries a write until it works or is pointless. To give up on the record
// of a success is to deliver that event again.
func (w *worker) persist(write func() error) bool {
	for {
		err := write()
		if err == nil {
			return true
		}
		w.complain("cannot record an attempt, so its event may be delivered again", err)
		if errors.Is(err, dedup.ErrTicketLost) || !sleep.For(w.sending, time.Second/2) {
			return false
		}
	}
}

func (w *worker) gaveUp(e *dedup.Event, reason string) {
	w.logSparingly(slog.LevelError, "gave up on a delivery; it is kept for: caddy bonafide replay --state failed",
		slog.String("id", e.ID), slog.String("reason", reason))
	w.monitor.Notify(monitor.DeliveryFailed, map[string]string{
		"endpoint": w.queue.Endpoint, "destination": w.queue.Destination, "id": e.ID, "type": e.Type, "reason": reason,
	})
}

func (w *worker) announce(down bool, answer Answer) {
	data := map[string]string{"endpoint": w.queue.Endpoint, "destination": w.queue.Destination}
	if down {
		data["reason"] = answer.String()
		w.logSparingly(slog.LevelError, "the destination is down; its events wait, and it is probed", slog.String("reason", answer.String()))
		w.monitor.Notify(monitor.DestinationDown, data)
	} else {
		w.logSparingly(slog.LevelInfo, "the destination is up again")
		w.monitor.Notify(monitor.DestinationUp, data)
	}
}
