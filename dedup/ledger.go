package dedup

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// Ledger applies the state machine to a [Store], and seals what goes in.
type Ledger struct {
	store Store
	keys  atomic.Pointer[Keys]
	// withdrawnAt is the [Time] of this node's last pause, discard or erasure.
	withdrawnAt atomic.Int64
}

// NewLedger fails with [ErrKeyMissing] unless keys open everything in store.
func NewLedger(ctx context.Context, store Store, keys Keys) (*Ledger, error) {
	l := &Ledger{store: store}
	if err := l.CheckKeys(ctx, keys); err != nil {
		return nil, err
	}
	l.SetKeys(keys)
	return l, nil
}

// CheckKeys fails with [ErrKeyMissing] unless keys open every stored event.
func (l *Ledger) CheckKeys(ctx context.Context, keys Keys) error {
	totals, err := l.store.Totals(ctx)
	for group := range totals.Events {
		if _, err := keys.find(group.KeyID); err != nil {
			return err
		}
	}
	return err
}

// Close closes the store.
func (l *Ledger) Close() error { return l.store.Close() }

// SetKeys changes the encryption keys.
func (l *Ledger) SetKeys(keys Keys) { l.keys.Store(&keys) }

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

var payloadBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// arrive stores an arrival unless a copy is held, and calls then on the event.
// With a delivered or erased event, it only counts the duplicate.
func (l *Ledger) arrive(ctx context.Context, a *Arrival, hold Hold, destinations []string, then func(*Event) Verdict) (Verdict, error) {
	keys := l.keys.Load()
	vault, sealer := keys.newVault(a.Key, a.Facts.ExternalID)
	now, buffer := At(a.At), payloadBuffers.Get().(*bytes.Buffer)
	payload := sealer.sealMessage(buffer, &a.Message)
	if cap(payload) <= 4*len(payload) { // or small events would keep a large one's buffer for ever
		defer payloadBuffers.Put(buffer)
	}
	var verdict Verdict
	err := l.apply(ctx, &Change{Key: a.Key, Hold: hold, Payload: payload, Edit: func(e *Event) *Event {
		if e == nil {
			e = &Event{Payload: PayloadPruned}
		} else {
			e.Duplicates++
		}
		e.Endpoint, e.ID, e.TouchedAt = a.Key.Endpoint, a.Key.ID, now
		if e.ReceivedAt == 0 {
			e.ReceivedAt = now
		}
		done := e.DoneFor(destinations)
		if e.Payload == PayloadDamaged || (e.Payload == PayloadPruned && !done) {
			e.strip(PayloadHeld)
			e.Vault, e.KeyID = vault, keys.CurrentID()
			e.describe(a)
		}
		verdict = Done
		if !done {
			verdict = then(e)
		}
		return e
	}})
	return verdict, err
}

func (e *Event) describe(a *Arrival) {
	e.Type, e.Envelope, e.EnvelopeStatus, e.TestMode = a.Facts.Type, a.Facts.Envelope, a.Facts.Status, a.Facts.Mode == event.Test
	e.Size, e.SignedBy = len(a.Message.Body), a.SignedBy
	if e.CreatedAt = At(a.Facts.CreatedAt); e.CreatedAt <= 0 {
		e.CreatedAt = e.ReceivedAt
	}
}

func (l *Ledger) apply(ctx context.Context, change *Change) error {
	if err := l.store.Apply(ctx, change); err != nil {
		return err
	}
	if change.HoldLost {
		return ErrHoldLost
	}
	return nil
}

// Accept deduplicates, stores and schedules an arrival in one durable step.
// A duplicate waits for that step too: an answer sent before the first copy's
// commit would lose the event if that commit failed.
func (l *Ledger) Accept(ctx context.Context, a *Arrival, destinations []string) (Verdict, error) {
	routing := Routing{Destinations: destinations, Undecided: a.Undecided}
	return l.arrive(ctx, a, Hold{}, routing.Names(), func(e *Event) Verdict {
		verdict := e.route(destinations, At(a.At))
		if e.withhold(routing, At(a.At)) {
			return Scheduled
		}
		return verdict
	})
}

// Claim is [Store.Claim].
func (l *Ledger) Claim(ctx context.Context, key Key, ttl time.Duration) (Hold, *Event, error) {
	return l.store.Claim(ctx, key, ttl)
}

// Forwarded stores a pass-through arrival with its attempt, and releases its claim.
func (l *Ledger) Forwarded(ctx context.Context, a *Arrival, claim Hold, attempt Attempt, response *Response) error {
	_, err := l.arrive(ctx, a, claim, []string{Site}, func(e *Event) Verdict {
		attempt.Response = l.sealResponse(e, response)
		e.forwarded(attempt)
		return Scheduled
	})
	return err
}

// CountDuplicate counts a duplicate that went nowhere, and releases its claim.
func (l *Ledger) CountDuplicate(ctx context.Context, a *Arrival, claim Hold) error {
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

// Settle records an attempt and releases its lease. damaged says that the
// payload could not be read, so that the sender's next copy replaces it.
func (l *Ledger) Settle(ctx context.Context, lease Lease, result Result, response *Response, damaged bool) error {
	turn := lease.Delivery().Turn
	return l.apply(ctx, &Change{Key: lease.Event.Key(), Seq: lease.Event.Seq, Hold: lease.Hold, Edit: func(e *Event) *Event {
		d := e.Delivery(lease.Hold.Destination)
		if d == nil || (damaged && !bytes.Equal(e.Vault.Sealed, lease.Event.Vault.Sealed)) {
			return nil // which includes a damaged payload that a copy has replaced since
		}
		result.Attempt.Response = l.sealResponse(e, response)
		d.settle(turn, result)
		if e.TouchedAt = result.Attempt.At; damaged && e.Payload == PayloadHeld {
			e.Payload = PayloadDamaged
		}
		return e
	}})
}

// Release gives up a claim or a lease on an event, and records nothing.
func (l *Ledger) Release(ctx context.Context, key Key, seq uint64, hold Hold) error {
	return l.store.Apply(ctx, &Change{Key: key, Seq: seq, Hold: hold})
}

func (l *Ledger) sealResponse(e *Event, response *Response) []byte {
	if response == nil {
		return nil
	}
	sealer, err := l.keys.Load().sealerOf(e)
	if err != nil {
		return nil // erased meanwhile, and a response may quote the payload
	}
	return sealer.seal(forResponse, Encode(response))
}

// Response opens the saved response of one of e's attempts; nil if there is none.
func (l *Ledger) Response(e *Event, attempt Attempt) (*Response, error) {
	if attempt.Response == nil {
		return nil, nil
	}
	sealer, err := l.keys.Load().sealerOf(e)
	if err != nil {
		return nil, err
	}
	plain, err := sealer.open(forResponse, attempt.Response)
	if err != nil {
		return nil, err
	}
	response := new(Response)
	return response, Decode(plain, response)
}

// ExternalID returns the event's external id, or "" if it has none or has lost it.
func (l *Ledger) ExternalID(e *Event) (string, error) {
	_, externalID, err := l.keys.Load().openVault(e)
	if errors.Is(err, ErrKeyMissing) {
		return "", err
	}
	return externalID, nil
}

// Indexes returns what [Query.Indexes] must hold to find an external id.
func (l *Ledger) Indexes(externalID string) [][]byte { return l.keys.Load().indexes(externalID) }

// Message returns the event's request. sealed is its payload if the caller has
// that already, or nil. The error is [ErrGone] or [ErrDamaged] if there is none to be had.
func (l *Ledger) Message(ctx context.Context, e *Event, sealed []byte) (*Message, error) {
	sealer, err := l.keys.Load().sealerOf(e)
	if err != nil {
		return nil, err
	}
	if sealed = bytes.Clone(sealed); sealed == nil {
		payloads, err := l.store.Payloads(ctx, e.Seq)
		if err != nil {
			return nil, err
		}
		sealed = payloads[0]
	}
	message, err := sealer.openMessage(sealed)
	if err == nil {
		return message, nil
	}
	// It is not damage if the event was pruned or erased since the caller read it.
	latest, listErr := l.reread(ctx, e.Seq)
	if listErr != nil {
		return nil, listErr
	}
	if latest == nil || latest.Vault.Sealed == nil && latest.Payload != PayloadDamaged {
		return nil, ErrGone
	}
	return nil, err
}
