package dedup

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

func (l *Ledger) openVault(e *Event) (seal.Contents, error) {
	switch e.Payload {
	case PayloadHeld:
		return l.Keys().OpenVault(seal.Owner(e.Key()), e.KeyID, e.Vault)
	case PayloadDamaged:
		return seal.Contents{}, fmt.Errorf("%w; ask the sender to redeliver the event", ErrDamaged)
	default:
		return seal.Contents{}, fmt.Errorf("%w: it was %s", ErrGone, e.Payload)
	}
}

// ExternalID returns the event's external id, or "" if it has none or has lost it.
func (l *Ledger) ExternalID(e *Event) (string, error) {
	contents, err := l.openVault(e)
	if errors.Is(err, seal.ErrKeyMissing) {
		return "", err
	}
	return contents.ExternalID, nil
}

// Indexes returns what [Query.Indexes] must have to find an external id.
func (l *Ledger) Indexes(externalID string) [][]byte { return l.Keys().Indexes(externalID) }

func (l *Ledger) sealResponse(e *Event, response *Response) []byte {
	if response == nil {
		return nil
	}
	contents, err := l.openVault(e)
	if err != nil {
		return nil // erased meanwhile, and a response may quote the payload
	}
	return contents.Sealer().Seal(seal.ForResponse, codec.Encode(response))
}

// Response opens the saved response of one of e's attempts; nil if there is none.
func (l *Ledger) Response(e *Event, attempt Attempt) (*Response, error) {
	if attempt.Response == nil {
		return nil, nil
	}
	contents, err := l.openVault(e)
	if err != nil {
		return nil, err
	}
	plain, err := contents.Sealer().Open(seal.ForResponse, attempt.Response)
	if err != nil {
		return nil, err
	}
	response := new(Response)
	return response, codec.Decode(plain, response)
}

// Message returns the event's request. sealed is its payload if the caller has
// that already, or nil. The error is [ErrGone] or [ErrDamaged] if there is none to be had.
func (l *Ledger) Message(ctx context.Context, e *Event, sealed []byte) (*Message, error) {
	contents, err := l.openVault(e)
	if err != nil {
		return nil, err
	}
	sealed, err = l.sealedPayload(ctx, e, sealed)
	if err != nil {
		return nil, err
	}
	message, err := openMessage(contents.Sealer(), sealed)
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

// sealedPayload returns atHand or, if that is nil, the payload in the store.
func (l *Ledger) sealedPayload(ctx context.Context, e *Event, atHand []byte) ([]byte, error) {
	if atHand != nil {
		return atHand, nil
	}
	payloads, err := l.store.Payloads(ctx, e.Seq)
	if err != nil {
		return nil, err
	}
	return payloads[0], nil
}

// openMessage reads a payload: the message's CBOR, followed by its body.
func openMessage(sealer seal.Sealer, sealed []byte) (*Message, error) {
	plain, err := sealer.Open(seal.ForPayload, sealed)
	if err != nil {
		return nil, err
	}
	message := new(Message)
	body, err := codec.UnmarshalFirst(plain, message)
	if err != nil {
		return nil, err
	}
	message.Body = body
	return message, nil
}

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
	sealed, err := l.sealedPayload(ctx, e, sealed)
	if err != nil {
		return Opened{}, err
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
