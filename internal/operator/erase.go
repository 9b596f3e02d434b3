package operator

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// Receipt says what an erasure covers. It holds no personal data.
type Receipt struct {
	// ErasedAt is zero in a preview.
	ErasedAt  time.Time        `json:"erased_at,omitzero"`
	Store     gateway.Location `json:"store"`
	Envelopes []string         `json:"envelope_ids"`
	Events    []string         `json:"event_ids"`
	// Cancelled counts the deliveries that were pending or failed.
	Cancelled int `json:"cancelled_deliveries"`
	// Unmatched has the places, from 1, of the given ids that no stored event has.
	Unmatched []int `json:"unmatched,omitempty"`
	// Before is the bound that selects the same again, whatever has arrived since.
	Before uint64 `json:"before"`
	// Digest stands for just these events.
	Digest string `json:"digest"`
	// Action is empty in a preview.
	Action string `json:"action_id,omitempty"`
	// Scope states what is gone, and what this cannot reach.
	Scope string `json:"scope"`
}

var erasureScope = map[string]string{
	"badger": "The keys of these events are removed from every file in the store's directory, so nothing there can yield their payloads. " +
		"Earlier backups, exports and disk snapshots, and the app's own copies, are not touched.",
	"postgres": "The payloads and keys of these events are deleted from the database. Its files keep deleted rows until they are vacuumed and overwritten; " +
		"its WAL archives, earlier backups and exports, and the app's own copies, are not touched.",
}

// Erase erases the events of each subject, and the other events of their envelopes.
func (o *Operator) Erase(ctx context.Context, subjects []search.Selection) (*Receipt, error) {
	return o.EraseAsPreviewed(ctx, subjects, "")
}

// ErrChanged refuses an erasure that would cover other events than its preview did.
var ErrChanged = errors.New("the selection has changed since its preview, so nothing was erased; preview it again")

// EraseAsPreviewed is Erase, unless a preview's digest is given and no longer holds.
// Before keeps out new events, but an old one can come into a selection by state or answer.
func (o *Operator) EraseAsPreviewed(ctx context.Context, subjects []search.Selection, digest string) (receipt *Receipt, err error) {
	action := o.newAction(Erased, subjects[0])
	err = o.perform(ctx, action, func() error {
		var seqs []uint64
		receipt, seqs, err = o.planErasure(ctx, subjects)
		if err != nil {
			return err
		}
		if digest != "" && digest != receipt.Digest {
			return ErrChanged
		}
		for _, id := range receipt.Events {
			action.add(id)
		}
		// Once begun, it is finished even if the caller leaves.
		err = o.ledger.Erase(context.WithoutCancel(ctx), seqs, time.Now())
		receipt.ErasedAt = time.Now().UTC()
		receipt.Action = action.ID
		return err
	})
	return receipt, err
}

// PreviewErase says what Erase would cover.
func (o *Operator) PreviewErase(ctx context.Context, subjects []search.Selection) (*Receipt, error) {
	receipt, _, err := o.planErasure(ctx, subjects)
	return receipt, err
}

func (o *Operator) planErasure(ctx context.Context, subjects []search.Selection) (*Receipt, []uint64, error) {
	head, err := o.ledger.Head(ctx)
	if err != nil {
		return nil, nil, err
	}
	location := o.gateway.Location
	receipt := &Receipt{Store: location, Envelopes: []string{}, Events: []string{}, Scope: erasureScope[location.Kind], Before: cmp.Or(subjects[0].Before, head.Last+1)}
	seqs, envelopes := map[uint64]bool{}, map[string]bool{}
	include := func(e *dedup.Event) {
		if seqs[e.Seq] {
			return
		}
		seqs[e.Seq] = true
		receipt.Events = append(receipt.Events, e.ID)
		if e.Envelope != "" && !envelopes[e.Envelope] {
			envelopes[e.Envelope] = true
			receipt.Envelopes = append(receipt.Envelopes, e.Envelope)
		}
		for _, d := range e.Deliveries {
			if !d.State.Finished() {
				receipt.Cancelled++
			}
		}
	}
	for i, subject := range subjects {
		subject.Before = receipt.Before
		matched, err := o.eachErasable(ctx, subject, include)
		if err != nil {
			return nil, nil, err
		}
		if !matched {
			receipt.Unmatched = append(receipt.Unmatched, i+1)
		}
	}
	sorted := slices.Sorted(maps.Keys(seqs))
	receipt.Digest = fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, sorted)))
	return receipt, sorted, nil
}

// eachErasable visits a subject's events, and then those of their envelopes, so some come twice.
// By external id, it leaves out events that have one of their own, which is another's.
func (o *Operator) eachErasable(ctx context.Context, subject search.Selection, visit func(*dedup.Event)) (matched bool, err error) {
	query, err := o.targets(ctx, subject)
	if err != nil {
		return false, err
	}
	envelopes := map[string][]string{} // with the endpoints that they were matched at
	err = o.ledger.Each(ctx, query, func(e *dedup.Event) error {
		matched = true
		if !slices.Contains(envelopes[e.Envelope], e.Endpoint) {
			envelopes[e.Envelope] = append(envelopes[e.Envelope], e.Endpoint)
		}
		visit(e)
		return nil
	})
	delete(envelopes, "")
	own := o.ledger.Indexes(subject.ExternalID)
	for _, envelope := range slices.Sorted(maps.Keys(envelopes)) {
		if err != nil {
			break
		}
		err = o.ledger.Each(ctx, dedup.Query{Endpoint: subject.Endpoint, Envelope: envelope, Before: subject.Before}, func(e *dedup.Event) error {
			if !slices.ContainsFunc(envelopes[envelope], func(endpoint string) bool { return o.shareEnvelopes(endpoint, e.Endpoint) }) {
				return nil
			}
			isOwn := func(index []byte) bool { return bytes.Equal(index, e.Vault.Index) }
			if subject.ExternalID == "" || e.Vault.Index == nil || slices.ContainsFunc(own, isOwn) {
				visit(e)
			}
			return nil
		})
	}
	return matched, err
}

// shareEnvelopes reports whether an envelope id means the same at two endpoints. Bona Fide's
// do everywhere, but another sender's "7" is its own. A removed endpoint counts as Bona Fide's.
func (o *Operator) shareEnvelopes(a, b string) bool {
	hasOwnIDs := func(name string) bool {
		endpoint := o.gateway.Config().Endpoint(name)
		return endpoint != nil && endpoint.Sender.Fields.Envelope != event.BonaFide.Envelope
	}
	return a == b || (!hasOwnIDs(a) && !hasOwnIDs(b))
}
