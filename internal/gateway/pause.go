package gateway

import (
	"context"
	"fmt"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// SetPaused holds or frees the destination called name, which is
// "endpoint/destination" or, if only one endpoint has it, "destination".
func (g *Gateway) SetPaused(ctx context.Context, ledger *dedup.Ledger, name string, paused bool) (dedup.Queue, error) {
	var all, named []dedup.Queue
	for _, d := range g.Config().destinations() {
		if all = append(all, d.Queue); name == d.Queue.Destination || name == d.Queue.String() {
			named = append(named, d.Queue)
		}
	}
	switch len(named) {
	case 0:
		return dedup.Queue{}, &NotFoundError{fmt.Sprintf("no destination is named %q; the destinations are %v", name, all)}
	case 1:
		return named[0], ledger.SetPaused(ctx, named[0], paused, time.Now())
	default:
		return dedup.Queue{}, &NotFoundError{fmt.Sprintf("several endpoints have a destination %q; name one of %v", name, named)}
	}
}
