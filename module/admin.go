package module

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// adminRoutes serves the API under /bonafide/ on Caddy's admin endpoint.
type adminRoutes struct{}

// CaddyModule implements [caddy.Module].
func (adminRoutes) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.bonafide", New: func() caddy.Module { return new(adminRoutes) }}
}

// Provision runs at the start of every load, even of a config with nothing of ours in it.
func (adminRoutes) Provision(ctx caddy.Context) error {
	if err := registerMetrics(ctx); err != nil {
		return err
	}
	return checkRemoval(ctx)
}

// Routes implements [caddy.AdminRouter].
func (adminRoutes) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{{Pattern: "/bonafide/", Handler: caddy.AdminHandlerFunc(serveAdmin)}}
}

// serveAdmin looks the app up for each request: the admin endpoint starts before
// its config does, and stays if that config then fails.
func serveAdmin(w http.ResponseWriter, r *http.Request) error {
	app := awaitActiveApp(r.Context())
	if app == nil {
		return caddy.APIError{
			HTTPStatus: http.StatusServiceUnavailable,
			Err:        errors.New("this Caddy's config has no bonafide_webhooks; add it, or read a stopped store with --store DIR"),
		}
	}
	(&api.Server{Gateway: app.gateway, User: "admin endpoint", Stopping: caddy.Exiting}).ServeHTTP(w, r)
	return nil
}

// awaitActiveApp gives Caddy's first load a moment to start the app.
func awaitActiveApp(ctx context.Context) *App {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for activeApp() == nil && caddy.ActiveContext().Context == nil && !caddy.Exiting() {
		if !sleep.For(ctx, 20*time.Millisecond) {
			break
		}
	}
	return activeApp()
}

var (
	_ caddy.AdminRouter = adminRoutes{}
	_ caddy.Provisioner = adminRoutes{}
)
