package dedup

import (
	"bytes"
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Ledger applies the state machine to a [Store], and seals what goes in.
type Ledger struct {
	store Store
	keys  atomic.Pointer[seal.Keys]
	// withdrawnAt is the [Time] of this node's last pause, discard or erasure.
	withdrawnAt atomic.Int64
}

// NewLedger fails with [seal.ErrKeyMissing] unless keys open everything in store.
func NewLedger(ctx context.Context, store Store, keys seal.Keys) (*Ledger, error) {
	l := &Ledger{store: store}
	if err := l.CheckKeys(ctx, keys); err != nil {
		return nil, err
	}
	l.SetKeys(keys)
	return l, nil
}

// CheckKeys fails with [seal.ErrKeyMissing] unless keys open every stored event.
func (l *Ledger) CheckKeys(ctx context.Context, keys seal.Keys) error {
	totals, err := l.store.Totals(ctx)
	for group := range totals.Events {
		if err := keys.Check(group.KeyID); err != nil {
			return err
		}
	}
	return err
}

// Close closes the store.
func (l *Ledger) Close() error { return l.store.Close() }

// Keys returns the encryption keys.
func (l *Ledger) Keys() seal.Keys { return *l.keys.Load() }

// SetKeys changes the encryption keys.
func (l *Ledger) SetKeys(keys seal.Keys) { l.keys.Store(&keys) }

// Arrival is a verified delivery from the sender.
type Arrival struct {
	Key      Key
	Facts    event.Facts
	SignedBy []string
	Message  Message
	At       time.Time
	// Undecided are the destinations at which [Ledger.Accept] keeps it as failed.
	Undecided []Undecided
}

// arrive stores an arrival, keeping the payload of an earlier copy if that is held, and
// lets deliver change its deliveries. With a delivered or erased event, it only counts the duplicate.
func (l *Ledger) arrive(ctx context.Context, a *Arrival, ticket Ticket, destinations []string, deliver func(*Event) Verdict) (Verdict, error) {
	// Sealing is slow, so it happens here and not on the store's writer.
	keys := l.keys.Load()
	vault, sealer := keys.NewVault(seal.Owner(a.Key), a.Facts.ExternalID)
	payload := sealer.Seal(seal.ForPayload, codec.Marshal(&a.Message), a.Message.Body)

	var verdict Verdict
	edit := func(stored *Event) *Event {
		e := withCopy(stored, a)
		done := e.DoneFor(destinations)
		if e.Payload == PayloadDamaged || (e.Payload == PayloadPruned && !done) {
			e.setPayload(vault, keys.CurrentID())
			e.describe(a)
		}
		if done {
			verdict = Done
		} else {
			verdict = deliver(e)
		}
		return e
	}
	err := l.apply(ctx, &Change{Key: a.Key, Ticket: ticket, Payload: payload, Edit: edit})
	return verdict, err
}

// withCopy counts an arrival in its event's record, or starts one that has no payload yet.
func withCopy(e *Event, a *Arrival) *Event {
	if e == nil {
		e = &Event{Payload: PayloadPruned}
	} else {
		e.Duplicates++
	}
	// A record that was salvaged from damage may lack these too.
	e.Endpoint = a.Key.Endpoint
	e.ID = a.Key.ID
	e.ReceivedAt = cmp.Or(e.ReceivedAt, At(a.At))
	e.TouchedAt = At(a.At)
	return e
}

func (e *Event) describe(a *Arrival) {
	e.Type = a.Facts.Type
	e.Envelope = a.Facts.Envelope
	e.EnvelopeStatus = a.Facts.Status
	e.TestMode = a.Facts.Mode == event.Test
	e.Size = len(a.Message.Body)
	e.SignedBy = a.SignedBy
	e.CreatedAt = At(a.Facts.CreatedAt)
	if e.CreatedAt <= 0 {
		e.CreatedAt = e.ReceivedAt
	}
}

func (l *Ledger) apply(ctx context.Context, change *Change) error {
	if err := l.store.Apply(ctx, change); err != nil {
		return err
	}
	if change.TicketLost {
		return ErrTicketLost
	}
	return nil
}

// Accept deduplicates, stores and schedules an arrival in one durable step.
// A duplicate waits for that step too: an answer sent before the first copy's
// commit would lose the event if that commit failed.
func (l *Ledger) Accept(ctx context.Context, a *Arrival, destinations []string) (Verdict, error) {
	routing := Routing{Destinations: destinations, Undecided: a.Undecided}
	return l.arrive(ctx, a, Ticket{}, routing.Names(), func(e *Event) Verdict {
		verdict := e.route(destinations, At(a.At))
		if e.failUndecided(routing, At(a.At)) {
			return Scheduled
		}
		return verdict
	})
}

// Claim is [Store.Claim].
func (l *Ledger) Claim(ctx context.Context, key Key, ttl time.Duration) (Ticket, *Event, error) {
	return l.store.Claim(ctx, key, ttl)
}

// Forwarded stores a pass-through arrival with its attempt, and releases its claim.
func (l *Ledger) Forwarded(ctx context.Context, a *Arrival, claim Ticket, attempt Attempt, response *Response) error {
	_, err := l.arrive(ctx, a, claim, []string{Site}, func(e *Event) Verdict {
		attempt.Response = l.sealResponse(e, response)
		e.forwarded(attempt)
		return Scheduled
	})
	return err
}

// CountDuplicate counts a duplicate that went nowhere, and releases its claim.
func (l *Ledger) CountDuplicate(ctx context.Context, a *Arrival, claim Ticket) error {
	_, err := l.arrive(ctx, a, claim, []string{Site}, func(*Event) Verdict { return Waiting })
	return err
}

// Lease is [Store.Lease] for a queue that is not paused.
func (l *Ledger) Lease(ctx context.Context, request LeaseRequest) ([]Lease, time.Duration, error) {
	if pause, err := l.Pause(ctx, request.Queue); err != nil || pause.Paused() {
		return nil, time.Minute, err
	}
	return l.store.Lease(ctx, request)
}

// Settle records an attempt and releases its lease. gaveUp is true if this attempt
// made the delivery fail, and so not if it was discarded, expired or replayed meanwhile.
func (l *Ledger) Settle(ctx context.Context, lease Lease, result Result) (gaveUp bool, err error) {
	turn := lease.Delivery().Turn
	err = l.apply(ctx, &Change{Key: lease.Event.Key(), Seq: lease.Event.Seq, Ticket: lease.Ticket, Edit: func(e *Event) *Event {
		gaveUp = false
		d := e.Delivery(lease.Ticket.Destination)
		if d == nil || (result.Damaged && !bytes.Equal(e.Vault.Sealed, lease.Event.Vault.Sealed)) {
			return nil // which includes a damaged payload that a copy has replaced since
		}
		result.Attempt.Response = l.sealResponse(e, result.Response)
		wasPending := d.State == Pending
		d.settle(turn, result)
		gaveUp = wasPending && d.State == Failed
		e.TouchedAt = result.Attempt.At
		if result.Damaged && e.Payload == PayloadHeld {
			e.Payload = PayloadDamaged
		}
		return e
	}})
	return gaveUp && err == nil, err
}

// Release gives up a claim or a lease on an event, and records nothing.
func (l *Ledger) Release(ctx context.Context, key Key, seq uint64, ticket Ticket) error {
	return l.store.Apply(ctx, &Change{Key: key, Seq: seq, Ticket: ticket})
}
