package dedup

import (
	"context"
	"errors"
	"time"
)

// A lease may be on its way to a worker when an operator pauses, discards or
// erases. A worker on the same node learns of that at once. On another it cannot,
// so it acts on what the store said only for startWindow, and where a store is
// shared, those commands return only after twice as long.
const startWindow = 250 * time.Millisecond

// ErrWithdrawn means that a leased delivery must not be attempted after all.
var ErrWithdrawn = errors.New("the delivery was paused, discarded or erased after it was leased")

// Confirm is the last step before an attempt, whose lease was asked for at the
// given time. If that is not just now, it asks the store again, and may fail with [ErrWithdrawn].
func (l *Ledger) Confirm(ctx context.Context, lease Lease, asked time.Time) error {
	// A store that is always slower than the window must not stop all deliveries, so the last answer stands.
	for range 2 {
		if time.Since(asked) < startWindow && l.withdrawnAt.Load() < int64(At(asked)) {
			break
		}
		asked = time.Now()
		if err := l.checkWanted(ctx, lease); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) checkWanted(ctx context.Context, lease Lease) error {
	queue := Queue{Endpoint: lease.Event.Endpoint, Destination: lease.Ticket.Destination}
	pause, err := l.Pause(ctx, queue)
	if err != nil {
		return err
	}
	latest, err := l.reread(ctx, lease.Event.Seq)
	if err != nil {
		return err
	}
	waiting := queue.Waiting()
	if pause.Paused() || latest == nil || !waiting.Matches(latest) {
		return ErrWithdrawn
	}
	return nil
}

// outlastLeases returns when every lease that was granted before has been acted on, or needs confirming.
func (l *Ledger) outlastLeases() {
	l.withdrawnAt.Store(int64(At(time.Now())))
	if l.store.Shared() {
		time.Sleep(2 * startWindow)
	}
}

// cancel applies an edit that may cancel pending deliveries, and calls changed with the id of each event that it changes.
func (l *Ledger) cancel(ctx context.Context, query Query, changed func(id string), edit func(*Event) bool) error {
	anyPending := false
	noteAndEdit := func(e *Event) bool {
		anyPending = anyPending || e.State() == Pending
		return edit(e)
	}
	err := l.editPages(ctx, query, noteAndEdit, func(edited []*Event) error {
		for _, e := range edited {
			changed(e.ID)
		}
		return nil
	})
	if err == nil && anyPending {
		l.outlastLeases()
	}
	return err
}
