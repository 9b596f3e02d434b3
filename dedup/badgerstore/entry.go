package badgerstore

import (
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// entry is the record of a frame of the log. It has an event, a setting or a head.
type entry struct {
	// Event is without its history. The frame has its vault and payload if they are new, or have moved.
	Event *dedup.Event `cbor:"1,keyasint,omitempty"`
	// Partial says that Event has only the deliveries that changed.
	Partial bool `cbor:"2,keyasint,omitempty"`

	// Setting is absent from now on if there is no Value.
	Setting string `cbor:"3,keyasint,omitempty"`
	Value   []byte `cbor:"4,keyasint,omitempty"`

	// Head is the highest seq so far, which may be that of a forgotten event.
	Head uint64 `cbor:"5,keyasint,omitempty"`
}

func (e entry) frame() seglog.Frame { return seglog.Frame{Record: codec.Encode(&e)} }

// wholeEntry says all that the log keeps of an event.
func wholeEntry(e *dedup.Event) *entry {
	return &entry{Event: trimmed(e, 0)}
}

// entryFor returns what the log must have of a write, or nil if only history
// changed. So an app that keeps failing does not make the log grow.
func entryFor(w *dedup.Write) *entry {
	before, after := w.Before, w.After
	if after == nil {
		return &entry{Event: &dedup.Event{Seq: before.Seq, Payload: dedup.PayloadForgotten}}
	}
	if before == nil || w.NewVault() != nil || before.Payload != after.Payload {
		return wholeEntry(after)
	}
	partial := *after
	partial.Deliveries = nil
	for i, d := range after.Deliveries {
		if i >= len(before.Deliveries) {
			partial.Deliveries = append(partial.Deliveries, withoutHistory(d))
			continue
		}
		old := &before.Deliveries[i]
		if old.Destination != d.Destination {
			return wholeEntry(after)
		}
		if old.State != d.State || old.Turn != d.Turn || old.Reached != d.Reached {
			partial.Deliveries = append(partial.Deliveries, withoutHistory(d))
		}
	}
	if partial.Deliveries == nil {
		return nil
	}
	return &entry{Event: &partial, Partial: true}
}

// merged returns the event as the entry leaves it.
func (e *entry) merged(before *dedup.Event) *dedup.Event {
	if !e.Partial || before == nil {
		return e.Event
	}
	after := *e.Event
	after.Deliveries = slices.Clone(before.Deliveries)
	for _, d := range e.Event.Deliveries {
		if old := after.Delivery(d.Destination); old != nil {
			*old = d
		} else {
			after.Deliveries = append(after.Deliveries, d)
		}
	}
	return &after
}

// recordAfter returns the record of an event that has changed, or nil if it is
// forgotten. logged is the entry that said so and at is its frame's, unless logged is nil.
func recordAfter(before *record, e *dedup.Event, logged *entry, at seglog.Location) *record {
	if e == nil || e.Payload == dedup.PayloadForgotten {
		return nil
	}
	r := &record{Event: e, Base: at.At.Segment}
	hasVault := e.Payload == dedup.PayloadHeld || e.Payload == dedup.PayloadDamaged
	switch {
	case at.VaultBytes > 0:
		r.Location = at
		r.Tag = tagOf(e.Vault.Index)
	case before != nil && (hasVault || logged == nil || logged.Partial):
		r.Location = before.Location
		r.Tag = before.Tag
		r.Base = before.Base
	}
	if e.Payload == dedup.PayloadHeld && r.Location.VaultBytes == 0 {
		e.Payload = dedup.PayloadDamaged // its arrival was lost, so let the sender's next copy replace it
	}
	return r
}
