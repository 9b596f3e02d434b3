package dedup

import (
	"bytes"
	"context"
	"errors"
)

// Opened is an event with the payload that belongs to that very record.
type Opened struct {
	Event *Event
	// Sealed and Message are nil unless the event's payload is held.
	Sealed  []byte
	Message *Message
}

// Open opens a listed event's payload; sealed is as for [Ledger.Message]. If the
// event has been erased, pruned or replaced since it was listed, the result is of
// its new record: a copy that took an erased event for a pruned one would let a
// retry bring the data back. An unreadable payload is marked [PayloadDamaged].
func (l *Ledger) Open(ctx context.Context, e *Event, sealed []byte) (Opened, error) {
	for e.Payload == PayloadHeld {
		opened, err := l.openAsListed(ctx, e, sealed)
		if !errors.Is(err, ErrGone) && !errors.Is(err, ErrDamaged) {
			return opened, err
		}
		latest, err := l.reread(ctx, e.Seq)
		if err != nil {
			return Opened{}, err
		}
		switch {
		case latest == nil: // forgotten, which only a pruned event is
			latest = e.Clone()
			latest.discard(&Query{})
			latest.strip(PayloadPruned)
		case latest.Payload == PayloadHeld && bytes.Equal(latest.Vault.Sealed, e.Vault.Sealed):
			latest.Payload = PayloadDamaged
		}
		e = latest
		sealed = nil
	}
	return Opened{Event: e}, nil
}

func (l *Ledger) openAsListed(ctx context.Context, e *Event, sealed []byte) (Opened, error) {
	if sealed == nil {
		payloads, err := l.store.Payloads(ctx, e.Seq)
		if err != nil {
			return Opened{}, err
		}
		sealed = payloads[0]
	}
	message, err := l.Message(ctx, e, sealed)
	return Opened{Event: e, Sealed: sealed, Message: message}, err
}

// reread returns the current record with a Seq, or nil.
func (l *Ledger) reread(ctx context.Context, seq uint64) (*Event, error) {
	events, err := l.store.List(ctx, Query{After: seq - 1, Before: seq + 1, Limit: 1})
	if err != nil || len(events) == 0 {
		return nil, err
	}
	return events[0], nil
}
