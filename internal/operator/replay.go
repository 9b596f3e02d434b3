package operator

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// Replay asks the gateway to deliver stored events again.
type Replay struct {
	// With a Destination, that gets the events whatever its filters say, and no other
	// does. Deliveries in another state, or with another last answer, are left alone.
	search.Selection
	// OnlyUndelivered leaves alone the destinations that have the event.
	OnlyUndelivered bool
	// ActionID, if set, is from [NewActionID]. A request that repeats one does nothing more.
	ActionID string
	// Wait is how long to wait for the next first attempt before reporting the rest as queued.
	Wait time.Duration
}

// saveRoundsEvery is how far the record of a long replay may lag, and so how long it takes to cancel.
const saveRoundsEvery = time.Second

// events returns the query of a replay. A destination that is only where to send them need not have had them.
func (o *Operator) events(ctx context.Context, request Replay) (dedup.Query, error) {
	s := request.Selection
	if err := o.configuredNames().Check(search.Selection{Destination: s.Destination}); err != nil {
		return dedup.Query{}, notFound("in the config, %v", err)
	}
	if s.Status == "" && (len(s.States) == 0 || slices.Contains(s.States, dedup.Ignored)) {
		s.Destination = ""
	}
	return o.targets(ctx, s)
}

// PreviewReplay returns the seqs of the selected events, and reports where the oldest so many would go; all of them for zero.
func (o *Operator) PreviewReplay(ctx context.Context, request Replay, most int, report func(replay.Result) error) (seqs []uint64, err error) {
	query, err := o.events(ctx, request)
	if err != nil {
		return nil, err
	}
	err = o.ledger.Each(ctx, query, func(e *dedup.Event) error {
		seqs = append(seqs, e.Seq)
		return nil
	})
	if err != nil || len(seqs) == 0 {
		return nil, err
	}
	query.Seqs = seqs[:min(len(seqs), cmp.Or(most, len(seqs)))]
	config := o.gateway.Config()
	return seqs, o.ledger.Each(ctx, query, func(e *dedup.Event) error {
		routing, refusal, err := request.route(ctx, config, o.ledger, e)
		if refusal != nil {
			return report(*refusal)
		}
		for _, name := range routing.Destinations {
			err = cmp.Or(err, report(resultOf(e, name, replay.OutcomeDryRun, "")))
		}
		for _, u := range routing.Undecided {
			err = cmp.Or(err, report(resultOf(e, u.Destination, replay.OutcomeFailed, u.Reason)))
		}
		return err
	})
}

// replayRun is one replay while it is scheduled.
type replayRun struct {
	*Operator
	request Replay
	stored  storedAction
	report  func(replay.Result) error
	seqs    []uint64
}

// Replay schedules the events durably, and returns the id of the action. Unless
// report is nil, it then tells how each first attempt went.
func (o *Operator) Replay(ctx context.Context, request Replay, report func(replay.Result) error) (actionID string, err error) {
	if err := o.refreshReplays(ctx); err != nil {
		return "", err
	}
	r := &replayRun{Operator: o, request: request, stored: storedAction{Action: *o.newAction(Replayed, request.Selection)}}
	r.stored.ID = cmp.Or(request.ActionID, r.stored.ID)
	r.stored.Replay = new(ReplayCounts)
	r.report = func(result replay.Result) error {
		if report == nil {
			return nil
		}
		result.Action = r.stored.ID
		return report(result)
	}
	if !validActionID.MatchString(r.stored.ID) {
		return "", notFound("that is not the id of an action")
	}
	repeated := false
	err = o.update(ctx, r.stored.ID, func(stored *storedAction) {
		repeated = stored.ID != ""
		if !repeated {
			*stored = r.stored
		}
	})
	if err != nil || repeated {
		return r.stored.ID, err
	}

	err = r.finish(context.WithoutCancel(ctx), r.schedule(ctx))
	if err != nil || report == nil {
		return r.stored.ID, err
	}
	watch := &replayWatch{gateway: o.gateway, ledger: o.ledger, round: dedup.At(r.stored.At), wait: request.Wait, report: r.report}
	for seqs := range slices.Chunk(r.seqs, 256) {
		if err := watch.reportAll(ctx, seqs); err != nil {
			return r.stored.ID, err
		}
	}
	return r.stored.ID, nil
}

func (r *replayRun) schedule(ctx context.Context) error {
	query, err := r.events(ctx, r.request)
	if err != nil {
		return err
	}
	// It may have been cancelled during a search.
	if err := r.saveRounds(ctx); err != nil || r.stored.Stopping {
		return err
	}
	savedAt := time.Now()
	for page, err := range r.ledger.Pages(ctx, query) {
		if err == nil {
			err = r.schedulePage(ctx, page)
		}
		if err == nil && time.Since(savedAt) > saveRoundsEvery {
			savedAt = time.Now()
			err = r.saveRounds(ctx)
		}
		if err != nil || r.stored.Stopping {
			return err
		}
	}
	return nil
}

func (r *replayRun) schedulePage(ctx context.Context, page []*dedup.Event) error {
	config, plan := r.gateway.Config(), map[uint64]dedup.Routing{}
	var skipped []replay.Result
	for _, e := range page {
		routing, refusal, err := r.request.route(ctx, config, r.ledger, e)
		if err != nil {
			return err
		}
		if refusal != nil {
			skipped = append(skipped, *refusal)
		} else {
			plan[e.Seq] = routing
		}
	}
	changed, err := r.ledger.Replay(ctx, page, plan, r.stored.At)
	if err != nil {
		return err
	}
	for _, before := range page {
		_, planned := plan[before.Seq]
		if len(changed) > 0 && changed[0].Seq == before.Seq {
			r.note(before, changed[0])
			changed = changed[1:]
		} else if planned {
			skipped = append(skipped, resultOf(before, "", replay.OutcomeSkipped, "another replay of it is under way"))
		}
	}
	r.stored.Replay.Skipped += len(skipped)
	for _, result := range skipped {
		err = cmp.Or(err, r.report(result))
	}
	return err
}

func (r *replayRun) note(before, after *dedup.Event) {
	r.stored.add(after.ID)
	r.seqs = append(r.seqs, after.Seq)
	for i, d := range after.Deliveries {
		if d.Since != dedup.At(r.stored.At) {
			continue
		}
		var was dedup.State
		if i < len(before.Deliveries) {
			was = before.Deliveries[i].State
		}
		r.stored.Rounds = addToRounds(r.stored.Rounds, d.Destination, was, after.Seq)
	}
}

// saveRounds also learns whether the replay has been cancelled.
func (r *replayRun) saveRounds(ctx context.Context) error {
	return r.update(ctx, r.stored.ID, func(stored *storedAction) {
		r.stored.Stopping = stored.Stopping
		*stored = r.stored
	})
}

// finish leaves the action unfinished if it has deliveries to follow.
func (r *replayRun) finish(ctx context.Context, cause error) error {
	r.stored.conclude(cause)
	if cause == nil && r.stored.Stopping {
		r.stored.Outcome = Stopped
	}
	r.log(&r.stored.Action)
	r.stored.Scheduled = true
	if len(r.stored.Rounds) > 0 {
		r.stored.Outcome = Unfinished
	}
	err := r.saveRounds(ctx)
	if err == nil && r.stored.Stopping {
		err = r.takeBack(ctx, r.stored, func(string) {})
	}
	r.trimNowAndThen(ctx)
	return cmp.Or(cause, err)
}

func resultOf(e *dedup.Event, destination, outcome, detail string) replay.Result {
	return replay.Result{ID: e.ID, Endpoint: e.Endpoint, Type: e.Type, Destination: destination, Outcome: outcome, Detail: detail}
}

// route returns where an event goes under the current config, or why it goes nowhere.
func (r Replay) route(ctx context.Context, config *gateway.Config, ledger *dedup.Ledger, e *dedup.Event) (dedup.Routing, *replay.Result, error) {
	skip := func(reason string) (dedup.Routing, *replay.Result, error) {
		return dedup.Routing{}, new(resultOf(e, "", replay.OutcomeSkipped, reason)), nil
	}
	if e.Payload != dedup.PayloadHeld {
		return dedup.Routing{}, new(replay.Unsendable(e.ID, e.Endpoint, e.Type, e.Payload.String())), nil
	}
	endpoint := config.Endpoint(e.Endpoint)
	if endpoint == nil {
		return skip("its endpoint is not in the config; use --to URL")
	}
	if r.Destination != "" && endpoint.Destination(r.Destination) == nil {
		return skip("its endpoint has no such destination")
	}

	facts, message := event.Facts{Type: e.Type}, new(dedup.Message)
	conditional := slices.ContainsFunc(endpoint.Destinations, func(d *delivery.Destination) bool { return d.When != nil })
	if conditional || endpoint.Mode != event.Either || e.Type == "" { // a gzipped event may be stored without its type
		opened, err := ledger.Open(ctx, e, nil)
		if err != nil {
			return dedup.Routing{}, nil, err
		}
		if opened.Message == nil {
			return dedup.Routing{}, new(replay.Unsendable(e.ID, e.Endpoint, e.Type, opened.Event.Payload.String())), nil
		}
		message = opened.Message
		facts = endpoint.Facts(message)
	}
	if !endpoint.Mode.Admits(facts.Mode) {
		return skip(fmt.Sprintf("it is a %s event, and its endpoint takes %s ones; use --to URL", facts.Mode, endpoint.Mode))
	}
	unselected := func(destination string) bool {
		d := e.Delivery(destination)
		if d == nil {
			return r.Status != ""
		}
		wanted := dedup.Query{States: r.States, Answers: r.Status}
		return !wanted.Selects(d) || (r.OnlyUndelivered && d.State == dedup.Delivered)
	}
	if r.Destination != "" {
		if unselected(r.Destination) {
			return skip(fmt.Sprintf("its delivery to %s is %s", r.Destination, cmp.Or(e.Delivery(r.Destination), &dedup.Delivery{State: "not there"}).State))
		}
		return dedup.Routing{Destinations: []string{r.Destination}}, nil, nil
	}
	routing := endpoint.Route(e.ID, facts, message.Body, func(d *delivery.Destination) *http.Request {
		return d.Request(ctx, &delivery.Parcel{Key: e.Key(), Message: message})
	})
	taken := len(routing.Names()) > 0
	routing = routing.Without(unselected)
	if len(routing.Names()) == 0 && taken && r.OnlyUndelivered {
		return skip("every destination that takes it has it")
	}
	if len(routing.Names()) == 0 {
		return skip("no destination takes it under the current filters; name one with --destination, or discard it")
	}
	return routing, nil, nil
}
