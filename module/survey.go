package module

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// The survey looks at the HTTP app as a whole: where our handlers stand, whether
// requests reach them, and which proxies lead to the same apps.
//
// It needs every route provisioned and no listener open, and must also run in
// caddy validate. Caddy has no hook for that moment, but it provisions a server's
// named routes after its other routes. So each server gets a named route that
// nothing invokes, and that of the last server starts the survey.
const surveyRoute = "bonafide_webhooks survey"

// expectSurvey is for a handler to call while it is provisioned. It returns the handler's server.
func (a *App) expectSurvey(ctx caddy.Context) (*caddyhttp.Server, error) {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil, fmt.Errorf("%s must be in an HTTP server's routes", ctx.Module().CaddyModule().ID.Name())
	}
	if a.unsurveyed != nil {
		return server, nil
	}
	httpApp, err := ctx.App("http")
	if err != nil {
		return nil, err
	}
	a.unsurveyed = httpApp.(*caddyhttp.App)
	for _, s := range a.unsurveyed.Servers {
		if s != server && begun(s) {
			continue
		}
		if s.NamedRoutes == nil {
			s.NamedRoutes = map[string]*caddyhttp.Route{}
		}
		s.NamedRoutes[surveyRoute] = &caddyhttp.Route{HandlersRaw: []json.RawMessage{[]byte(`{"handler":"bonafide_survey"}`)}}
	}
	return server, nil
}

// begun reports whether the HTTP app has begun to provision a server, which it does by naming it.
func begun(s *caddyhttp.Server) bool { return s.Name() != "" }

// survey does nothing if it has been done, or if there is no handler of ours.
func (a *App) survey() error {
	if a.unsurveyed == nil {
		return nil
	}
	l := readLayout(a.unsurveyed)
	a.unsurveyed = nil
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

// surveyTrigger is the handler of the survey's named route. It is not for configs.
type surveyTrigger struct{}

// CaddyModule implements [caddy.Module].
func (surveyTrigger) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.bonafide_survey", New: func() caddy.Module { return new(surveyTrigger) }}
}

// Provision implements [caddy.Provisioner].
func (surveyTrigger) Provision(ctx caddy.Context) error {
	app, err := appOf(ctx)
	if err != nil || app.unsurveyed == nil {
		return err
	}
	for _, server := range app.unsurveyed.Servers {
		if !begun(server) {
			return nil
		}
	}
	// Named routes take their turns in no set order. A second turn changes nothing.
	for name, route := range ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server).NamedRoutes {
		if name == surveyRoute {
			continue
		}
		if err := route.Provision(ctx, app.unsurveyed.Metrics); err != nil {
			return fmt.Errorf("named route %q: %w", name, err)
		}
	}
	return app.survey()
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (surveyTrigger) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	return next.ServeHTTP(w, r)
}

var (
	_ caddy.Provisioner           = surveyTrigger{}
	_ caddyhttp.MiddlewareHandler = surveyTrigger{}
)
