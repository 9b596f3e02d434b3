package gateway

import (
	"context"
	"fmt"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// NotFoundError is a request that names what is not there.
type NotFoundError struct{ Message string }

func (e *NotFoundError) Error() string { return e.Message }

// CheckNames fails if an endpoint or a destination, where one is named, is neither in the config nor in the store.
func (g *Gateway) CheckNames(ctx context.Context, ledger *dedup.Ledger, endpoint, destination string) error {
	totals, err := ledger.Totals(ctx)
	if err != nil {
		return err
	}
	endpoints, destinations := map[string]bool{"": true}, map[string]bool{"": true}
	for _, d := range g.Config().destinations() {
		endpoints[d.Queue.Endpoint], destinations[d.Queue.Destination] = true, true
	}
	for group := range totals.Events {
		endpoints[group.Endpoint] = true
	}
	for group := range totals.Deliveries {
		destinations[group.Queue.Destination] = true
	}
	switch {
	case !endpoints[endpoint]:
		return notNamed("endpoint", endpoint)
	case !destinations[destination]:
		return notNamed("destination", destination)
	}
	return nil
}

func notNamed(kind, name string) error {
	return &NotFoundError{fmt.Sprintf("no %s is named %q; caddy bonafide status lists them", kind, name)}
}
