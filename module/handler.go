package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// Handler verifies, deduplicates and stores Standard Webhooks deliveries, and
// passes them on or delivers them itself.
type Handler struct {
	// The path to guard, with its aliases: any letter case, and whatever continues
	// it with "/", "." or ";". Other requests pass untouched. Prefer this to a path
	// matcher, which misses those. Default: every request that reaches the handler.
	Path string `json:"path,omitempty"`

	Options

	app      *App
	site     *site
	endpoint *endpoint
	ledger   func(context.Context) (*dedup.Ledger, func(), error)
}

// CaddyModule implements [caddy.Module].
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.bonafide_webhooks", New: func() caddy.Module { return new(Handler) }}
}

// Provision implements [caddy.Provisioner].
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	// Trace logging prints handlers, so no secret may stay in an exported field.
	defer func() { h.Options = Options{Name: h.Name} }()
	if err := h.provision(ctx); err != nil {
		if checkName(h.Name) != nil {
			h.Name = ""
		}
		return fmt.Errorf("endpoint %q: %w", cmp.Or(h.Name, DefaultName), err)
	}
	return nil
}

func (h *Handler) provision(ctx caddy.Context) (err error) {
	if err := h.Check(); err != nil {
		return err
	}
	if h.app, err = appOf(ctx); err != nil {
		return err
	}
	if h.site, err = h.app.addSite(ctx, h.Path); err != nil {
		return err
	}
	if h.endpoint, err = h.app.addEndpoint(ctx, &h.Options); err != nil {
		return err
	}
	h.endpoint.addSite(h.site)
	h.ledger = func(ctx context.Context) (*dedup.Ledger, func(), error) { return h.app.gateway.Hold(ctx, h.app.config) }
	return nil
}

// passageVar holds a request's [passage]. Config can set variables, but not to that type.
const passageVar = "bonafide_webhooks"

// passage marks a request that an endpoint has already vouched for.
type passage struct{ endpoint *endpoint }

// String keeps {http.vars.*} from printing the endpoint.
func (passage) String() string { return "" }

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	ctx := r.Context()
	if (h.site.guard != nil && !h.site.guard.Covers(r.URL.Path)) || caddyhttp.GetVar(ctx, passageVar) == (passage{h.endpoint}) {
		return next.ServeHTTP(w, r)
	}
	vouched := func(w http.ResponseWriter, r *http.Request) error {
		caddyhttp.SetVar(ctx, passageVar, passage{h.endpoint})
		return withStatus(next.ServeHTTP(w, r))
	}
	if replayed, ok := ctx.Value(reentryKey{}).(*reentry); ok && replayed.endpoint == h.endpoint {
		replayed.serve(w, r, vouched)
		return nil
	}

	original := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	x := &ingress.Exchange{Endpoint: h.endpoint.Endpoint, Writer: w, Request: r, Original: original.URL, Next: vouched, Ledger: h.ledger}
	addPlaceholders(r, h.endpoint.Name, &x.Subject)
	h.app.gateway.Receiver.Serve(x)
	if extra, ok := ctx.Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
		extra.Set(zap.Inline(logFields{&x.Subject}))
	}
	return nil
}

// withStatus keeps the status that a Caddy handler's error asks for.
func withStatus(err error) error {
	if failure, ok := errors.AsType[caddyhttp.HandlerError](err); ok {
		return &delivery.HandlerError{Status: failure.StatusCode, Err: failure.Err}
	}
	return err
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
