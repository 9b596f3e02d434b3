// Package operator is what a person can do with a gateway: find events, and
// replay, discard, erase and copy them. Each operation is written here once, and
// recorded in the activity. The API and the inspector are its faces.
package operator

import (
	"cmp"
	"context"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// Operator acts for one user, during one request.
type Operator struct {
	gateway *gateway.Gateway
	ledger  *dedup.Ledger
	user    string

	// Progress, if not nil, is called now and then while payloads are searched.
	Progress func(Progress) error
}

// New fails if the store is away.
func New(ctx context.Context, g *gateway.Gateway, user string) (*Operator, error) {
	ledger, err := g.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	return &Operator{gateway: g, ledger: ledger, user: user}, nil
}

func notFound(format string, args ...any) error {
	return &gateway.NotFoundError{Message: fmt.Sprintf(format, args...)}
}

func notNamed(kind, name string) error {
	return notFound("no %s is named %q; caddy bonafide status lists them", kind, name)
}

// CheckNames fails if a selection's endpoint or destination is neither in the config nor in the store.
func (o *Operator) CheckNames(ctx context.Context, s search.Selection) error {
	if s.Endpoint == "" && s.Destination == "" {
		return nil
	}
	totals, err := o.ledger.Totals(ctx)
	if err != nil {
		return err
	}
	endpoints, destinations := map[string]bool{"": true}, map[string]bool{"": true}
	for _, queue := range o.gateway.Config().Queues() {
		endpoints[queue.Endpoint], destinations[queue.Destination] = true, true
	}
	for group := range totals.Events {
		endpoints[group.Endpoint] = true
	}
	for group := range totals.Deliveries {
		destinations[group.Queue.Destination] = true
	}
	switch {
	case !endpoints[s.Endpoint]:
		return notNamed("endpoint", s.Endpoint)
	case !destinations[s.Destination]:
		return notNamed("destination", s.Destination)
	}
	return nil
}

// CheckIDs fails if a selection names an id that is not stored.
func (o *Operator) CheckIDs(ctx context.Context, s search.Selection) error {
	if len(s.IDs) == 0 {
		return nil
	}
	stored := map[string]bool{}
	err := o.ledger.Each(ctx, dedup.Query{IDs: s.IDs, Endpoint: s.Endpoint}, func(e *dedup.Event) error {
		stored[e.ID] = true
		return nil
	})
	for _, id := range s.IDs {
		if err == nil && !stored[id] {
			err = notFound("no stored event has the id %q; caddy bonafide events lists them", id)
		}
	}
	return err
}

// targets is [Operator.find] for an action, which must name only what is there.
func (o *Operator) targets(ctx context.Context, s search.Selection) (dedup.Query, error) {
	if err := cmp.Or(o.CheckNames(ctx, s), o.CheckIDs(ctx, s)); err != nil {
		return dedup.Query{}, err
	}
	return o.find(ctx, s)
}
