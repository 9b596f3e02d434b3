package module

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// The route check looks at the HTTP app as a whole: where our handlers stand, whether
// requests reach them, and which proxies lead to the same apps.
//
// It needs every route provisioned and no listener open, and must also run in
// caddy validate. Caddy has no hook for that moment, but it provisions a server's
// named routes after its other routes. So each server gets a named route that
// nothing invokes, and that of the last server starts the check.
const routeCheckName = "bonafide_webhooks route check"

// scheduleRouteCheck is for a handler to call while it is provisioned. It returns the handler's server.
func (a *App) scheduleRouteCheck(ctx caddy.Context) (*caddyhttp.Server, error) {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil, fmt.Errorf("%s must be in an HTTP server's routes", ctx.Module().CaddyModule().ID.Name())
	}
	if a.http != nil {
		return server, nil
	}
	httpApp, err := ctx.App("http")
	if err != nil {
		return nil, err
	}
	a.http = httpApp.(*caddyhttp.App)
	for _, s := range a.http.Servers {
		if s != server && begun(s) {
			continue
		}
		if s.NamedRoutes == nil {
			s.NamedRoutes = map[string]*caddyhttp.Route{}
		}
		s.NamedRoutes[routeCheckName] = &caddyhttp.Route{HandlersRaw: []json.RawMessage{[]byte(`{"handler":"bonafide_route_check"}`)}}
	}
	return server, nil
}

// begun reports whether the HTTP app has begun to provision a server, which it does by naming it.
func begun(s *caddyhttp.Server) bool { return s.Name() != "" }

// checkRoutes does nothing if it has been done, or if there is no handler of ours.
func (a *App) checkRoutes() error {
	if a.http == nil || a.routesChecked {
		return nil
	}
	a.routesChecked = true
	l := readLayout(a.http)
	placeInspectors(l)
	if err := a.placeEndpoints(l); err != nil {
		return err
	}
	hooks, err := findHooks(l)
	if err != nil {
		return err
	}
	if err := a.shutSideDoors(l, hooks); err != nil {
		return err
	}
	spareInspectors(l)
	return nil
}

// routeCheckTrigger is the handler of the route check's named route. It is not for configs.
type routeCheckTrigger struct{}

// CaddyModule implements [caddy.Module].
func (routeCheckTrigger) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.bonafide_route_check", New: func() caddy.Module { return new(routeCheckTrigger) }}
}

// Provision implements [caddy.Provisioner].
func (routeCheckTrigger) Provision(ctx caddy.Context) error {
	app, err := appOf(ctx)
	if err != nil || app.http == nil || app.routesChecked {
		return err
	}
	for _, server := range app.http.Servers {
		if !begun(server) {
			return nil
		}
	}
	// Named routes take their turns in no set order. A second turn changes nothing.
	for name, route := range ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server).NamedRoutes {
		if name == routeCheckName {
			continue
		}
		if err := route.Provision(ctx, app.http.Metrics); err != nil {
			return fmt.Errorf("named route %q: %w", name, err)
		}
	}
	return app.checkRoutes()
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (routeCheckTrigger) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	return next.ServeHTTP(w, r)
}

var (
	_ caddy.Provisioner           = routeCheckTrigger{}
	_ caddyhttp.MiddlewareHandler = routeCheckTrigger{}
)
