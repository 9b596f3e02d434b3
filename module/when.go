package module

import (
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

func (e *endpoint) compileWhen(ctx caddy.Context, d *delivery.Destination, expression string) error {
	if expression == "" {
		return nil
	}
	matcher := &caddyhttp.MatchExpression{Expr: expression}
	if err := matcher.Provision(ctx); err != nil {
		return fmt.Errorf("when: %w", err)
	}
	d.When = func(r *http.Request, key dedup.Key, facts event.Facts) (bool, error) {
		if r.RemoteAddr == "" { // a replay, which no server has prepared
			r = e.prepare(r, nil, &ingress.Subject{ID: key.ID, Facts: facts})
		}
		return matcher.MatchWithError(r)
	}
	return nil
}
