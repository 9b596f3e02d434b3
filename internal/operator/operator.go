// Package operator is what a person can do with a gateway: find events, and
// replay, discard, erase and copy them. Each operation is written here once, and
// recorded in the activity. The API and the inspector are its faces.
package operator

import (
	"context"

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

// targets is [Operator.find] for an action, which must name only what is there.
func (o *Operator) targets(ctx context.Context, s search.Selection) (dedup.Query, error) {
	if err := o.CheckSelection(ctx, s); err != nil {
		return dedup.Query{}, err
	}
	return o.find(ctx, s)
}
