package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// Replay asks the gateway to deliver stored events again.
type Replay struct {
	Query dedup.Query
	// States are those that the events were selected by. Their deliveries in
	// any other state are left alone.
	States []dedup.State
	// Destination, if set, gets the events whatever its filters say, and no other does.
	Destination string
	DryRun      bool
	// Patience is how long to wait for the next first attempt before reporting the rest as queued.
	Patience time.Duration
}

// Replay schedules the events durably, then reports how each first attempt went.
func (g *Gateway) Replay(ctx context.Context, ledger *dedup.Ledger, request Replay, report func(replay.Result) error) error {
	config, now := g.Config(), time.Now()
	if name := request.Destination; name != "" {
		if !slices.ContainsFunc(config.destinations(), func(d *delivery.Destination) bool { return d.Queue.Destination == name }) {
			return notNamed("destination", name)
		}
	}
	var scheduled []uint64
	for page, err := range ledger.Pages(ctx, request.Query) {
		if err != nil {
			return err
		}
		plan := map[uint64]dedup.Routing{}
		for _, e := range page {
			routing, refusal, err := request.route(ctx, config, ledger, e)
			switch {
			case err != nil:
			case refusal != nil:
				err = report(*refusal)
			case request.DryRun:
				for _, name := range routing.Destinations {
					err = errors.Join(err, report(resultOf(e, name, replay.OutcomeDryRun, "")))
				}
				for _, u := range routing.Undecided {
					err = errors.Join(err, report(resultOf(e, u.Destination, replay.OutcomeFailed, u.Reason)))
				}
			default:
				plan[e.Seq] = routing
			}
			if err != nil {
				return err
			}
		}
		if page, err = ledger.Replay(ctx, page, plan, now); err != nil {
			return err
		}
		for _, e := range page {
			scheduled = append(scheduled, e.Seq)
		}
	}
	watch := &replayWatch{gateway: g, ledger: ledger, round: dedup.At(now), patience: request.Patience, report: report}
	for seqs := range slices.Chunk(scheduled, 256) {
		if err := watch.reportAll(ctx, seqs); err != nil {
			return err
		}
	}
	return nil
}

func resultOf(e *dedup.Event, destination, outcome, detail string) replay.Result {
	return replay.Result{ID: e.ID, Endpoint: e.Endpoint, Type: e.Type, Destination: destination, Outcome: outcome, Detail: detail}
}

// route returns where an event goes under the current config, or why it goes nowhere.
func (r Replay) route(ctx context.Context, config *Config, ledger *dedup.Ledger, e *dedup.Event) (dedup.Routing, *replay.Result, error) {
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
		facts = event.Read(message.Body)
	}
	if !endpoint.Mode.Admits(facts.Mode) {
		return skip(fmt.Sprintf("it is a %s event, and its endpoint takes %s ones; use --to URL", facts.Mode, endpoint.Mode))
	}
	unselected := func(destination string) bool {
		d := e.Delivery(destination)
		return d != nil && len(r.States) > 0 && !slices.Contains(r.States, d.State)
	}
	if r.Destination != "" {
		if unselected(r.Destination) {
			return skip(fmt.Sprintf("its delivery to %s is %s", r.Destination, e.Delivery(r.Destination).State))
		}
		return dedup.Routing{Destinations: []string{r.Destination}}, nil, nil
	}
	routing := endpoint.Route(e.ID, facts, func(d *delivery.Destination) *http.Request {
		return d.Request(ctx, &delivery.Parcel{Key: e.Key(), Message: message})
	}).Without(unselected)
	if len(routing.Names()) == 0 {
		return skip("no destination takes it under the current filters; name one with --destination, or discard it")
	}
	return routing, nil, nil
}

// replayWatch follows the deliveries that one replay began.
type replayWatch struct {
	gateway  *Gateway
	ledger   *dedup.Ledger
	round    dedup.Time
	patience time.Duration
	report   func(replay.Result) error
}

func (w *replayWatch) reportAll(ctx context.Context, seqs []uint64) error {
	for progressAt := time.Now(); len(seqs) > 0; {
		events, err := w.ledger.List(ctx, dedup.Query{Seqs: seqs, Limit: len(seqs)})
		if err != nil {
			return err
		}
		if time.Since(progressAt) >= w.patience {
			w.patience = 0 // for the later events too
		}
		seqs = nil
		held := map[dedup.Queue]string{}
		for _, e := range events {
			results, known := w.results(ctx, e, held)
			if !known && w.patience > 0 {
				seqs = append(seqs, e.Seq)
				continue
			}
			progressAt = time.Now()
			for _, result := range results {
				if err := w.report(result); err != nil {
					return err
				}
			}
		}
		if len(seqs) > 0 && !sleep.For(ctx, 10*time.Millisecond+time.Since(progressAt)/10) {
			return ctx.Err()
		}
	}
	return nil
}

// results returns how e's replay stands, and whether there is no more to wait
// for. held remembers why each queue is not moving, or "" if it is.
func (w *replayWatch) results(ctx context.Context, e *dedup.Event, held map[dedup.Queue]string) (results []replay.Result, known bool) {
	known = true
	for _, d := range e.Deliveries {
		if d.Since < w.round {
			continue
		}
		result := resultOf(e, d.Destination, replay.OutcomeQueued, "")
		if n := len(d.Attempts); n > 0 && d.Attempts[n-1].At >= w.round {
			last := d.Attempts[n-1]
			result.Outcome, result.Status, result.Detail = replay.OutcomeFailed, last.Status, last.Summary()
			if last.Succeeded() {
				result.Outcome = replay.OutcomeDelivered
			} else if d.State == dedup.Pending {
				result.Outcome = replay.OutcomeRetrying
			}
		} else if d.State != dedup.Pending {
			result.Outcome, result.Detail = replay.OutcomeFailed, "it was given up on before its attempt"
		} else {
			queue := dedup.Queue{Endpoint: e.Endpoint, Destination: d.Destination}
			if _, asked := held[queue]; !asked {
				held[queue] = w.obstacle(ctx, queue)
			}
			if result.Detail = held[queue]; result.Detail == destinationDown {
				result.Outcome = replay.OutcomeRetrying
			}
			known = known && result.Detail != ""
		}
		results = append(results, result)
	}
	return results, known
}

const destinationDown = "the destination is down"

func (w *replayWatch) obstacle(ctx context.Context, queue dedup.Queue) string {
	if pause, _ := w.ledger.Pause(ctx, queue); pause.Paused() {
		return "the destination is paused"
	}
	s, _ := w.gateway.current()
	if s == nil {
		return ""
	}
	if until := s.scheduler.ThrottledUntil(queue); time.Until(until) > longThrottle {
		return "the destination sent Retry-After, and gets nothing until " + moment(until)
	}
	// It may have just come back, which the next probes will show.
	if !s.scheduler.DownSince(queue).IsZero() && time.Since(w.round.Time()) > 3*time.Second {
		return destinationDown
	}
	return ""
}
