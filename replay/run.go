// Package replay sends events again, from a store or an export, to any app.
//
// It is a part of the commands, and not an API: it may change in any release.
package replay

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// Outcomes of a replay.
const (
	OutcomeDelivered = "delivered"
	OutcomeFailed    = "failed"
	// OutcomeRetrying is a failure that the gateway will try again.
	OutcomeRetrying = "retrying"
	// OutcomeQueued is stored with the gateway, and not yet attempted.
	OutcomeQueued  = "queued"
	OutcomeSkipped = "skipped"
	OutcomeDryRun  = "dry-run"
)

// Result is what came of replaying one event.
type Result struct {
	ID       string `json:"id"`
	Endpoint string `json:"endpoint"`
	Type     string `json:"type"`
	// Destination is set for a replay by the gateway.
	Destination string `json:"destination,omitempty"`
	Outcome     string `json:"outcome"`
	Status      int    `json:"status,omitempty"`
	Detail      string `json:"detail,omitempty"`
	// Action is the id of a replay by the gateway.
	Action string `json:"action_id,omitempty"`
}

// Unsendable returns the result of an event whose payload is not held.
func Unsendable(id, endpoint, eventType, payload string) Result {
	result := Result{ID: id, Endpoint: endpoint, Type: eventType, Outcome: OutcomeSkipped, Detail: "its payload is " + payload}
	if payload == dedup.PayloadDamaged.String() {
		result.Outcome = OutcomeFailed
	}
	return result
}

// Run sends events to one app.
type Run struct {
	Target      *delivery.Target
	Concurrency int
	Rate        delivery.Rate
	DryRun      bool
	// Unreachable, if not nil, makes the run wait for an app that refuses
	// connections. It is called once for each event that has to wait.
	Unreachable func(error)
	// Report is called for each event and damaged line, one call at a time.
	Report func(Result)
}

// Send sends the events of a source, in its order if Concurrency is 1. It
// returns when they are done, the source fails, or ctx ends.
func (run Run) Send(ctx context.Context, source export.Source) error {
	var (
		senders   sync.WaitGroup
		reporting sync.Mutex
	)
	report := func(result Result) {
		reporting.Lock()
		defer reporting.Unlock()
		run.Report(result)
	}
	records, limiter := make(chan *export.Record), run.Rate.Limiter()
	defer senders.Wait()
	defer close(records)
	for range max(1, run.Concurrency) {
		senders.Go(func() {
			for r := range records {
				if limiter != nil && !run.DryRun && limiter.Wait(ctx) != nil {
					continue
				}
				if result := run.sendOne(ctx, r); ctx.Err() == nil || result.Outcome == OutcomeDelivered {
					report(result)
				}
			}
		})
	}
	for r, err := range source {
		if damaged, ok := errors.AsType[*export.LineError](err); ok {
			report(Result{Outcome: OutcomeFailed, Detail: damaged.Error()})
			continue
		} else if err != nil {
			return err
		}
		select {
		case records <- r:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (run Run) sendOne(ctx context.Context, r *export.Record) Result {
	if r.Request == nil {
		return Unsendable(r.ID, r.Endpoint, r.Type, r.Payload)
	}
	result := Result{ID: r.ID, Endpoint: r.Endpoint, Type: r.Type, Outcome: OutcomeDryRun}
	if run.DryRun {
		return result
	}
	parcel := &delivery.Parcel{Key: dedup.Key{Endpoint: r.Endpoint, ID: r.ID}, Message: r.Request.Message(), Attempt: 1, Replay: true}
	answer := run.Target.Deliver(ctx, parcel)
	if run.Unreachable != nil && answer.NeverConnected() {
		run.Unreachable(answer.Err)
		for answer.NeverConnected() && sleep.For(ctx, time.Second/2) {
			answer = run.Target.Deliver(ctx, parcel)
		}
	}
	result.Outcome = OutcomeDelivered
	result.Status = answer.Status
	result.Detail = answer.String() + answer.Complaint()
	if !answer.Delivered() {
		result.Outcome = OutcomeFailed
	}
	return result
}
