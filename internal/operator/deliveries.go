package operator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// Discard gives up on the selected pending and failed deliveries.
func (o *Operator) Discard(ctx context.Context, s search.Selection) (Action, error) {
	action := o.newAction(Discarded, s)
	err := o.perform(ctx, action, func() error {
		query, err := o.targets(ctx, s)
		if err != nil {
			return err
		}
		return o.ledger.Discard(ctx, query, time.Now(), action.add)
	})
	return *action, err
}

// Discardable returns the seqs of the events that Discard would change.
func (o *Operator) Discardable(ctx context.Context, s search.Selection) (seqs []uint64, err error) {
	query, err := o.targets(ctx, s)
	if err != nil {
		return nil, err
	}
	query.Unfinished = true
	err = o.ledger.Each(ctx, query, func(e *dedup.Event) error {
		if slices.ContainsFunc(e.Deliveries, func(d dedup.Delivery) bool { return query.Discards(&d) }) {
			seqs = append(seqs, e.Seq)
		}
		return nil
	})
	return seqs, err
}

// SetPaused pauses or resumes the destination called name, which is
// "endpoint/destination" or, if only one endpoint has it, "destination".
func (o *Operator) SetPaused(ctx context.Context, name string, paused bool) (dedup.Queue, error) {
	queue, refusal := o.queueNamed(name)
	if refusal != nil {
		return queue, o.setPaused(ctx, nil, "", paused, refusal)
	}
	return queue, o.setPaused(ctx, []dedup.Queue{queue}, "destination="+queue.String(), paused, nil)
}

// SetAllPaused pauses or resumes every destination, or those of one endpoint.
func (o *Operator) SetAllPaused(ctx context.Context, endpoint string, paused bool) ([]dedup.Queue, error) {
	s := search.Selection{Endpoint: endpoint}
	if err := o.configuredNames().Check(s); err != nil {
		return nil, o.setPaused(ctx, nil, "", paused, notFound("%v", err))
	}
	queues := slices.DeleteFunc(o.gateway.Config().Queues(), func(queue dedup.Queue) bool { return endpoint != "" && queue.Endpoint != endpoint })
	return queues, o.setPaused(ctx, queues, s.Impersonal(), paused, nil)
}

func (o *Operator) setPaused(ctx context.Context, queues []dedup.Queue, described string, paused bool, refusal error) error {
	action := o.newAction(Resumed, search.Selection{})
	if paused {
		action.Kind = Paused
	}
	action.Selection = described
	err := refusal
	if err == nil {
		err = o.ledger.SetAllPaused(ctx, queues, paused, time.Now())
	}
	o.finish(ctx, action, err)
	return err
}

// FailureGroup is the failed deliveries to one destination that had one kind of last answer.
type FailureGroup struct {
	Endpoint    string `json:"endpoint"`
	Destination string `json:"destination"`
	// Status is as a selection takes it, and empty for deliveries that were never tried.
	Status dedup.Answers `json:"status"`
	// Reason is the commonest answer, in words.
	Reason string    `json:"reason"`
	Count  int       `json:"count"`
	LastAt time.Time `json:"last_at"`

	reasons monitor.Counts
}

// Selection selects the group's deliveries.
func (g FailureGroup) Selection() search.Selection {
	return search.Selection{Endpoint: g.Endpoint, Destination: g.Destination, Status: g.Status, States: []dedup.State{dedup.Failed}}
}

// Failures groups a selection's failed deliveries, largest group first. With a
// Limit, it reads only the newest so many events, and partial says that there may be more.
func (o *Operator) Failures(ctx context.Context, s search.Selection) (groups []FailureGroup, partial bool, err error) {
	s.States = []dedup.State{dedup.Failed}
	query := s.Filter(o.ledger)
	query.NewestFirst = true
	query.Limit = s.Limit
	if s.ByPayload() {
		query, err = o.find(ctx, s)
	}
	if err != nil {
		return nil, false, err
	}
	byName, events := map[string]*FailureGroup{}, 0
	err = o.ledger.Each(ctx, query, func(e *dedup.Event) error {
		events++
		for i := range e.Deliveries {
			if query.Selects(&e.Deliveries[i]) {
				addFailure(byName, e, &e.Deliveries[i])
			}
		}
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		group := byName[name]
		group.Reason = group.reasons.Commonest()
		groups = append(groups, *group)
	}
	slices.SortStableFunc(groups, func(a, b FailureGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups, s.Limit > 0 && events == s.Limit, err
}

func addFailure(byName map[string]*FailureGroup, e *dedup.Event, d *dedup.Delivery) {
	first := FailureGroup{Endpoint: e.Endpoint, Destination: d.Destination}
	reason := dedup.ExpiredUntried
	if last := d.LastAttempt(); last != nil {
		first.Status = dedup.AnswersLike(*last)
		reason = monitor.AnswerName(*last)
	}
	name := fmt.Sprint(first.Endpoint, "/", first.Destination, "/", first.Status)
	group := cmp.Or(byName[name], &first)
	byName[name] = group
	group.Count++
	group.reasons.Add(reason, 1)
	if touched := e.TouchedAt.Time(); touched.After(group.LastAt) {
		group.LastAt = touched
	}
}
