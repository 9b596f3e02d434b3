package delivery

import (
	"errors"
	"log/slog"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// retryStore is the wait before the store is asked again for what it has just refused.
const retryStore = time.Second / 2

// attempt makes one attempt under a lease, and settles it or gives the lease back.
// asked is when the lease was asked for.
func (w *worker) attempt(d *Destination, lease dedup.Lease, asked time.Time) {
	start := time.Now()
	parcel, err := w.parcel(lease)
	if errors.Is(err, dedup.ErrDamaged) {
		attempt, _ := Answer{Err: err}.Attempt(start)
		w.settle(lease, dedup.Result{Attempt: attempt, Damaged: true})
		return
	}
	if err != nil {
		w.giveBack(lease, err)
		return
	}
	if w.queue.Destination == dedup.Site {
		release, err := w.claim(d, lease.Event.Key())
		if err != nil {
			w.giveBack(lease, err)
			return
		}
		defer release()
	}
	if err := w.ledger.Confirm(w.sending, lease, asked); err != nil {
		w.giveBack(lease, err)
		return
	}
	answer := d.Deliver(w.sending, parcel)
	if w.sending.Err() != nil && !answer.Delivered() {
		w.giveBack(lease, w.sending.Err()) // a stop cut it short, which is no failure of the app's
		return
	}
	attempt, response := answer.Attempt(start)
	attempt.Replay = lease.Delivery().Replay
	result := w.classify(d, lease, answer, attempt)
	result.Response = response
	w.settle(lease, result)
}

// giveBack ends a lease without counting an attempt. It waits first, since the delivery may be leased again at once.
func (w *worker) giveBack(lease dedup.Lease, why error) {
	expected := errors.Is(why, dedup.ErrGone) || errors.Is(why, dedup.ErrBusy) || errors.Is(why, dedup.ErrWithdrawn)
	if !expected {
		w.logStoreError("cannot start an attempt", why)
	}
	sleep.For(w.leasing, retryStore)
	w.persist(func() error { return w.ledger.Release(w.sending, lease.Event.Key(), lease.Event.Seq, lease.Ticket) })
}

// claim keeps a replay through the site from crossing the sender's own retry, which takes the same way.
func (w *worker) claim(d *Destination, key dedup.Key) (release func(), err error) {
	claim, latest, err := w.ledger.Claim(w.sending, key, d.Timeout+TicketMargin)
	if err != nil {
		return nil, err
	}
	release = func() { _ = w.ledger.Release(w.sending, key, 0, claim) } // or it expires
	if latest == nil || latest.State() != dedup.Pending {
		release()
		return nil, dedup.ErrGone
	}
	return release, nil
}

func (w *worker) parcel(lease dedup.Lease) (*Parcel, error) {
	message, err := w.ledger.Message(w.sending, lease.Event, lease.Payload)
	if err != nil {
		return nil, err
	}
	delivery := lease.Delivery()
	return &Parcel{Key: lease.Event.Key(), Message: message, Attempt: delivery.Tries + 1, Replay: delivery.Replay, Superseded: lease.Superseded}, nil
}

// classify decides what follows an answer, for the event and for the destination.
func (w *worker) classify(d *Destination, lease dedup.Lease, answer Answer, attempt dedup.Attempt) dedup.Result {
	delivery := lease.Delivery()
	now := time.Now()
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
	result.RetryAt = d.retryAt(answer, delivery.Failures, down, w.spent(d, delivery, now), now)
	return result
}

// spent returns how much of retry_for a delivery has used. Pauses do not count, but are read only once they could matter.
func (w *worker) spent(d *Destination, delivery *dedup.Delivery, now time.Time) time.Duration {
	elapsed := now.Sub(delivery.Since.Time())
	if elapsed < d.RetryFor {
		return elapsed
	}
	pause, err := w.ledger.Pause(w.sending, w.queue)
	if err != nil {
		return 0 // in doubt, the delivery lives on
	}
	return pause.Running(delivery.Since, now)
}

func (w *worker) settle(lease dedup.Lease, result dedup.Result) {
	w.monitor.Attempt(w.queue, lease.Event.Type, result.Attempt)
	var gaveUp bool
	w.persist(func() (err error) {
		gaveUp, err = w.ledger.Settle(w.sending, lease, result)
		return err
	})
	if gaveUp {
		w.gaveUp(lease.Event, result.Attempt.Summary())
	}
}

// persist tries a write until it works or is pointless. To give up on the record
// of a success is to deliver that event again.
func (w *worker) persist(write func() error) {
	for {
		err := write()
		if err == nil {
			return
		}
		w.logStoreError("cannot record an attempt, so its event may be delivered again", err)
		if errors.Is(err, dedup.ErrTicketLost) || !sleep.For(w.sending, retryStore) {
			return
		}
	}
}

func (w *worker) gaveUp(e *dedup.Event, reason string) {
	w.logSparingly(slog.LevelError, "gave up on a delivery; it is kept for: caddy bonafide replay --state failed",
		slog.String("id", e.ID), slog.String("reason", reason))
	w.monitor.NotifyFailed(w.queue, e.ID, e.Type, reason)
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
