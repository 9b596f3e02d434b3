package dedup

import (
	"context"
	"time"
)

// MinIDRetention is how long an id outlives its payload. Bona Fide's last retry
// comes three days after the event.
const MinIDRetention = 7 * 24 * time.Hour

// Replay starts a new round of each event to its destinations, by Seq, and
// returns the events for which it did.
func (l *Ledger) Replay(ctx context.Context, events []*Event, routings map[uint64]Routing, now time.Time) ([]*Event, error) {
	return l.editAll(ctx, events, func(e *Event) bool {
		e.TouchedAt = At(now)
		return e.replay(routings[e.Seq], At(now))
	})
}

// Discard gives up on the unfinished deliveries that a query selects, and calls
// changed with each event's id. It returns once no attempt at them can start any more.
func (l *Ledger) Discard(ctx context.Context, query Query, now time.Time, changed func(id string)) error {
	query.Unfinished = true
	return l.cancel(ctx, query, changed, func(e *Event) bool {
		e.TouchedAt = At(now)
		return e.discard(&query)
	})
}

// TakeBack puts in a finished or failed state the deliveries to a destination that
// have been pending since a replay began them. It is otherwise like [Ledger.Discard].
func (l *Ledger) TakeBack(ctx context.Context, seqs []uint64, destination string, began Time, to State, changed func(id string)) error {
	return l.cancel(ctx, Query{Seqs: seqs, Unfinished: true}, changed, func(e *Event) bool {
		d := e.Delivery(destination)
		if d == nil || d.State != Pending || d.Since != began {
			return false
		}
		d.State = to
		return true
	})
}

// Expire fails, without an attempt, the deliveries of a queue that have waited
// out retryFor, and calls failed for each. It is for a destination that is down,
// where most are never attempted.
func (l *Ledger) Expire(ctx context.Context, queue Queue, retryFor time.Duration, now time.Time, failed func(*Event)) error {
	pause, err := l.Pause(ctx, queue)
	if err != nil || pause.Paused() {
		return err
	}
	overdue := func(e *Event) bool {
		d := e.Delivery(queue.Destination)
		if d == nil || d.State != Pending || pause.Running(d.Since, now) < retryFor {
			return false
		}
		d.expire(At(now))
		e.TouchedAt = At(now)
		return true
	}
	query := queue.Waiting()
	query.Until = At(now.Add(-retryFor))
	return l.editPages(ctx, query, overdue, func(expired []*Event) error {
		for _, e := range expired {
			failed(e)
		}
		return nil
	})
}

// Erase removes what some events say about anyone, cancels their deliveries,
// and keeps their ids for ever. When it returns, no attempt at them can start any more.
func (l *Ledger) Erase(ctx context.Context, seqs []uint64, now time.Time) error {
	if len(seqs) == 0 {
		return nil // a query with none selects everything
	}
	return l.cancel(ctx, Query{Seqs: seqs}, func(string) {}, func(e *Event) bool {
		e.erase()
		e.TouchedAt = At(now)
		return true
	})
}

// Prune drops the payloads of events that finished over retention ago, and
// their ids [MinIDRetention] later. It returns how many of each. With a retention
// of zero nothing expires, and it only gives back the space of what was erased.
func (l *Ledger) Prune(ctx context.Context, retention time.Duration, now time.Time) (payloads, ids int, err error) {
	if retention == 0 {
		return 0, 0, l.store.Reclaim(ctx, 0)
	}
	payloads, err = l.sweep(ctx, At(now.Add(-retention)), PayloadPruned, PayloadHeld, PayloadDamaged)
	if err == nil {
		ids, err = l.sweep(ctx, At(now.Add(-retention-MinIDRetention)), PayloadForgotten, PayloadPruned)
	}
	if err == nil {
		err = l.store.Reclaim(ctx, At(now.Add(-retention)))
	}
	return payloads, ids, err
}

// reclaimPages is how many pages are pruned between two reclaims. To record a
// pruning takes room, so on a full disk one long sweep could not wait for its end to get any.
const reclaimPages = 200

// sweep strips the finished events that nothing has touched since cutoff, and returns how many.
func (l *Ledger) sweep(ctx context.Context, cutoff Time, to PayloadState, from ...PayloadState) (total int, err error) {
	query := Query{Until: cutoff, Finished: true, Payloads: from}
	strip := func(e *Event) bool {
		if !query.Matches(e) || e.TouchedAt >= cutoff {
			return false
		}
		e.strip(to)
		return true
	}
	pages := 0
	err = l.editPages(ctx, query, strip, func(stripped []*Event) error {
		total += len(stripped)
		pages++
		if pages%reclaimPages == 0 {
			return l.store.Reclaim(ctx, 0)
		}
		return nil
	})
	return total, err
}
