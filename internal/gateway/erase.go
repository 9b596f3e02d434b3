package gateway

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// Receipt says what an erasure covers. It holds no personal data.
type Receipt struct {
	// ErasedAt is zero in a preview.
	ErasedAt  time.Time `json:"erased_at,omitzero"`
	Store     Location  `json:"store"`
	Envelopes []string  `json:"envelope_ids"`
	Events    []string  `json:"event_ids"`
	// Cancelled counts the deliveries that were pending or failed.
	Cancelled int `json:"cancelled_deliveries"`
	// Unmatched has the places, from 1, of the given ids that no stored event has.
	Unmatched []int `json:"unmatched,omitempty"`
	// Scope states what is gone, and what this cannot reach.
	Scope string `json:"scope"`
}

var erasureScope = map[string]string{
	"badger": "The keys of these events are removed from every file in the store's directory, so nothing there can yield their payloads. " +
		"Earlier backups, exports and disk snapshots, and the app's own copies, are not touched.",
	"postgres": "The payloads and keys of these events are deleted from the database. Its files keep deleted rows until they are vacuumed and overwritten; " +
		"its WAL archives, earlier backups and exports, and the app's own copies, are not touched.",
}

// Erase erases the events of each subject or, with preview, only says which those are.
// The other events of their envelopes go too, unless they have an external id of their own.
func (g *Gateway) Erase(ctx context.Context, ledger *dedup.Ledger, subjects []replay.Selection, preview bool) (*Receipt, error) {
	receipt := &Receipt{Store: g.Location, Envelopes: []string{}, Events: []string{}, Scope: erasureScope[g.Location.Kind]}
	seqs, envelopes := map[uint64]bool{}, map[string]bool{}
	include := func(e *dedup.Event) {
		if seqs[e.Seq] {
			return
		}
		seqs[e.Seq], receipt.Events = true, append(receipt.Events, e.ID)
		if e.Envelope != "" && !envelopes[e.Envelope] {
			envelopes[e.Envelope], receipt.Envelopes = true, append(receipt.Envelopes, e.Envelope)
		}
		for _, d := range e.Deliveries {
			if !d.State.Finished() {
				receipt.Cancelled++
			}
		}
	}
	for i, subject := range subjects {
		events, err := eventsOf(ctx, ledger, subject)
		if err != nil {
			return nil, err
		}
		if len(events) == 0 {
			receipt.Unmatched = append(receipt.Unmatched, i+1)
		}
		for _, e := range events {
			include(e)
		}
	}
	if preview {
		return receipt, nil
	}
	// Once begun, it is finished even if the caller leaves.
	if err := ledger.Erase(context.WithoutCancel(ctx), slices.Sorted(maps.Keys(seqs)), time.Now()); err != nil {
		return nil, err
	}
	receipt.ErasedAt = time.Now().UTC()
	g.Monitor.Log().Info("erased events", "events", len(receipt.Events), "envelopes", len(receipt.Envelopes))
	return receipt, nil
}

// eventsOf returns a subject's events, then those of their envelopes that have no external id. Some may come twice.
func eventsOf(ctx context.Context, ledger *dedup.Ledger, subject replay.Selection) ([]*dedup.Event, error) {
	var events []*dedup.Event
	envelopes := map[string]bool{}
	err := ledger.Each(ctx, subject.Filter(ledger), func(e *dedup.Event) error {
		events = append(events, e)
		if e.Envelope != "" {
			envelopes[e.Envelope] = true
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, envelope := range slices.Sorted(maps.Keys(envelopes)) {
		siblings := replay.Selection{Endpoint: subject.Endpoint, Envelope: envelope}
		err := ledger.Each(ctx, siblings.Filter(ledger), func(e *dedup.Event) error {
			if e.Vault.Index == nil {
				events = append(events, e)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}
