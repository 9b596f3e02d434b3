package dedup

import (
	"context"
	"time"
)

const (
	keptPauses  = 100
	pausePrefix = "pause/"
)

// Pause is when a queue was paused, oldest span first.
type Pause struct {
	_ struct{} `cbor:",toarray"`

	Spans []Span
}

// Span is one pause. To is zero while it lasts.
type Span struct {
	_ struct{} `cbor:",toarray"`

	From, To Time
}

// Paused reports whether the queue is paused now.
func (p Pause) Paused() bool { return len(p.Spans) > 0 && p.Spans[len(p.Spans)-1].To == 0 }

// Running returns the time from since to now that the queue was not paused.
func (p Pause) Running(since Time, now time.Time) time.Duration {
	running := At(now) - since
	for _, span := range p.Spans {
		if span.To == 0 {
			span.To = At(now)
		}
		running -= max(0, span.To-max(span.From, since))
	}
	return time.Duration(running) * time.Microsecond
}

func (p *Pause) set(paused bool, now Time) {
	switch {
	case paused == p.Paused():
	case paused:
		if len(p.Spans) == keptPauses {
			// Joining the two oldest can only lengthen a delivery's life.
			p.Spans[1].From = p.Spans[0].From
			p.Spans = p.Spans[1:]
		}
		p.Spans = append(p.Spans, Span{From: now})
	default:
		p.Spans[len(p.Spans)-1].To = now
	}
}

func pauseSetting(queue Queue) string { return pausePrefix + queue.String() }

// Pause returns the queue's pauses.
func (l *Ledger) Pause(ctx context.Context, queue Queue) (Pause, error) {
	return ReadSetting[Pause](ctx, l, pauseSetting(queue))
}

// SetPaused pauses or resumes a queue, on every node and across restarts. When it
// returns from pausing one, no attempt can start any more.
func (l *Ledger) SetPaused(ctx context.Context, queue Queue, paused bool, now time.Time) error {
	return l.SetAllPaused(ctx, []Queue{queue}, paused, now)
}

// SetAllPaused is [Ledger.SetPaused] for several queues.
func (l *Ledger) SetAllPaused(ctx context.Context, queues []Queue, paused bool, now time.Time) error {
	for _, queue := range queues {
		if err := UpdateSetting(ctx, l, pauseSetting(queue), func(p *Pause) { p.set(paused, At(now)) }); err != nil {
			return err
		}
	}
	if paused {
		l.outlastLeases()
	}
	return nil
}
