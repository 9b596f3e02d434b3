package operator

import (
	"context"
	"fmt"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

func notFound(format string, args ...any) error {
	return &gateway.NotFoundError{Message: fmt.Sprintf(format, args...)}
}

// Narrow leaves in a status only what concerns one endpoint. It needs no store.
func Narrow(status *health.Status, endpoint string) error {
	var known []string
	for _, e := range status.Endpoints {
		known = append(known, e.Name)
	}
	if !status.Narrow(endpoint) {
		return notFound("%s", human.Unknown("endpoint", endpoint, known))
	}
	return nil
}

func (o *Operator) configuredNames() search.Names {
	names := search.Names{}
	for _, queue := range o.gateway.Config().Queues() {
		names.Add(queue.Endpoint, queue.Destination)
	}
	return names
}

// CheckNames fails if a selection would match nothing because of a slip: an endpoint or
// destination that is neither in the config nor in the store, or several ids given as one.
func (o *Operator) CheckNames(ctx context.Context, s search.Selection) error {
	for _, id := range s.ListLike() {
		page, err := o.Page(ctx, id, 1, 0)
		if err != nil {
			return err
		}
		if len(page.Events) == 0 {
			return notFound("%v", search.ErrList)
		}
	}
	if s.Endpoint == "" && s.Destination == "" {
		return nil
	}
	names := o.configuredNames()
	if names.Check(s) == nil {
		return nil
	}
	// What has left the config may still have events.
	totals, err := o.ledger.Totals(ctx)
	if err != nil {
		return err
	}
	for group := range totals.Events {
		names.Add(group.Endpoint, "")
	}
	for group := range totals.Deliveries {
		names.Add(group.Queue.Endpoint, group.Queue.Destination)
	}
	if err := names.Check(s); err != nil {
		return notFound("%v", err)
	}
	return nil
}

// CheckSelection is [Operator.CheckNames], and also fails for an id that is not stored.
func (o *Operator) CheckSelection(ctx context.Context, s search.Selection) error {
	if err := o.CheckNames(ctx, s); err != nil || len(s.IDs) == 0 {
		return err
	}
	stored := map[string]bool{}
	err := o.ledger.Each(ctx, dedup.Query{IDs: s.IDs, Endpoint: s.Endpoint}, func(e *dedup.Event) error {
		stored[e.ID] = true
		return nil
	})
	if err != nil {
		return err
	}
	for _, id := range s.IDs {
		switch {
		case stored[id]:
		case len(human.List(id)) > 1:
			return notFound("no stored event has the id %q; give each id apart", id)
		default:
			return notFound("no stored event has the id %q; caddy bonafide events lists them", id)
		}
	}
	return nil
}

// queueNamed returns the queue called "endpoint/destination" or, if only one endpoint has it, "destination".
func (o *Operator) queueNamed(name string) (dedup.Queue, error) {
	var (
		known []string
		named []dedup.Queue
	)
	for _, queue := range o.gateway.Config().Queues() {
		own := queue.Destination
		if strings.Contains(name, "/") {
			own = queue.String()
		}
		known = append(known, own)
		if own == name {
			named = append(named, queue)
		}
	}
	switch len(named) {
	case 0:
		return dedup.Queue{}, notFound("%s", human.Unknown("destination", name, known))
	case 1:
		return named[0], nil
	default:
		return dedup.Queue{}, notFound("several endpoints have a destination %q; name one of %v", name, named[:min(len(named), 20)])
	}
}
