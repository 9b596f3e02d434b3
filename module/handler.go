package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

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
	guard *ingress.Guard
	// row is nil unless this is the first of several. The route check may set it while requests arrive.
	row      atomic.Pointer[row]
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
	h.app, err = appOf(ctx)
	if err != nil {
		return err
	}
	h.server, err = h.app.scheduleRouteCheck(ctx)
	if err != nil {
		return err
	}
	if h.Path != "" {
		guard, err := ingress.NewGuard(h.Path)
		if err != nil {
			return fmt.Errorf("the path %w", err)
		}
		h.guard = &guard
	}
	h.endpoint, err = h.app.addEndpoint(ctx, &h.Options)
	if err != nil {
		return err
	}
	h.app.handlers = append(h.app.handlers, h)
	h.ledger = func(ctx context.Context) (*dedup.Ledger, func(), error) {
		return h.app.gateway.Acquire(ctx, h.app.config)
	}
	return nil
}

func (h *Handler) covers(path string) bool { return h.guard == nil || h.guard.Covers(path) }

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if row := h.row.Load(); row != nil {
		owner := cmp.Or(row.find(r.URL.Path), h)
		return owner.serve(w, r, next)
	}
	return h.serve(w, r, next)
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !h.covers(r.URL.Path) || voucherOf(r) == h.endpoint {
		return next.ServeHTTP(w, r)
	}
	h.receive(w, r, next)
	return nil
}

// receive writes every answer itself, since handle_errors could turn an error into a 200.
func (h *Handler) receive(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) {
	ctx := r.Context()
	forward := func(w http.ResponseWriter, r *http.Request) error {
		h.endpoint.vouchFor(r)
		return withStatus(next.ServeHTTP(w, r))
	}
	if replayed, ok := ctx.Value(reentryKey{}).(*reentry); ok && replayed.endpoint == h.endpoint {
		replayed.serve(w, r, forward)
		return
	}

	x := &ingress.Exchange{Endpoint: h.endpoint.Endpoint, Writer: w, Request: r, Original: originalURL(r), Peer: peerOf(r), Next: forward, Ledger: h.ledger}
	addPlaceholders(r, h.endpoint.Name, &x.Subject)
	h.app.gateway.Receiver.Serve(x)
	if extra, ok := ctx.Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
		addLogFields(extra, &x.Subject)
	}
}

func addLogFields(accessLog *caddyhttp.ExtraLogFields, subject *ingress.Subject) {
	accessLog.Set(zap.String("bonafide_outcome", string(subject.Outcome)))
	if subject.ID != "" {
		accessLog.Set(zap.String("bonafide_id", subject.ID))
		accessLog.Set(zap.String("bonafide_type", subject.Facts.Type))
	}
}

// withStatus keeps the status that a Caddy handler's error asks for. A proxy
// reports an app's failure as 5xx, so a 4xx is a refusal of Caddy's own.
func withStatus(err error) error {
	failure, ok := errors.AsType[caddyhttp.HandlerError](err)
	switch {
	case !ok:
		return err
	case failure.StatusCode/100 == 4:
		return delivery.Refusal(failure.StatusCode, failure.Err)
	default:
		return &delivery.HandlerError{Status: failure.StatusCode, Err: failure.Err}
	}
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
