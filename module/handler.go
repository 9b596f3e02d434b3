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

	app    *App
	server *caddyhttp.Server
	// guard is nil if there is no path.
	guard    *ingress.Guard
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
	if h.server, err = h.app.expectSurvey(ctx); err != nil {
		return err
	}
	if h.Path != "" {
		guard, err := ingress.NewGuard(h.Path)
		if err != nil {
			return fmt.Errorf("the path %w", err)
		}
		h.guard = &guard
	}
	if h.endpoint, err = h.app.addEndpoint(ctx, &h.Options); err != nil {
		return err
	}
	h.app.handlers = append(h.app.handlers, h)
	h.ledger = func(ctx context.Context) (*dedup.Ledger, func(), error) { return h.app.gateway.Hold(ctx, h.app.config) }
	return nil
}

func (h *Handler) covers(path string) bool { return h.guard == nil || h.guard.Covers(path) }

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	ctx := r.Context()
	if !h.covers(r.URL.Path) || voucherOf(r) == h.endpoint {
		return next.ServeHTTP(w, r)
	}
	forward := func(w http.ResponseWriter, r *http.Request) error {
		h.endpoint.vouchFor(r)
		return withStatus(next.ServeHTTP(w, r))
	}
	if replayed, ok := ctx.Value(reentryKey{}).(*reentry); ok && replayed.endpoint == h.endpoint {
		replayed.serve(w, r, forward)
		return nil
	}

	x := &ingress.Exchange{Endpoint: h.endpoint.Endpoint, Writer: w, Request: r, Original: originalURL(r), Peer: peerOf(r), Next: forward, Ledger: h.ledger}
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
