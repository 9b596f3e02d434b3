package module

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/inspector"
)

// Inspector serves a web page for seeing and operating the gateway, and the API
// under api/. It answers 403 unless Caddy has authenticated a user.
type Inspector struct {
	// The path under which it is served. Other requests pass untouched.
	// Default: every request that reaches the handler.
	Path string `json:"path,omitempty"`

	// A placeholder that names the user, and is empty if there is none. With
	// forward_auth, use a header that it copies. Default: {http.auth.user.id}.
	User string `json:"user,omitempty"`

	// Removes every action.
	ReadOnly bool `json:"read_only,omitempty"`

	app *App
}

// CaddyModule implements [caddy.Module].
func (*Inspector) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.bonafide_inspector", New: func() caddy.Module { return new(Inspector) }}
}

var onePlaceholder = regexp.MustCompile(`^\{http\.[^{}]+\}$`)

// Check refuses senseless options.
func (i *Inspector) Check() error {
	if i.User != "" && !onePlaceholder.MatchString(i.User) {
		return errors.New("user must be one placeholder of the request, such as {http.request.header.Remote-User}; fixed text would let everyone in")
	}
	if i.Path != "" && (i.Path[0] != '/' || strings.ContainsAny(i.prefix(), "*{")) {
		return errors.New(`the path must be a plain prefix such as /inspector, with "*" only at its end`)
	}
	return nil
}

func (i *Inspector) prefix() string { return strings.TrimRight(i.Path, "/*") }

// Provision implements [caddy.Provisioner].
func (i *Inspector) Provision(ctx caddy.Context) (err error) {
	if err := i.Check(); err != nil {
		return err
	}
	if i.User == "" {
		i.User = "{http.auth.user.id}"
	}
	i.app, err = appOf(ctx)
	return err
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (i *Inspector) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	rest, ours := strings.CutPrefix(r.URL.Path, i.prefix())
	if !ours || (rest != "" && rest[0] != '/') {
		return next.ServeHTTP(w, r)
	}
	if i.app.gateway.Config() == nil {
		return caddyhttp.Error(http.StatusServiceUnavailable, errors.New("the gateway is starting"))
	}
	ctx := r.Context()
	server := &api.Server{
		Gateway: i.app.gateway, ReadOnly: i.ReadOnly, Stopping: caddy.Exiting,
		User: strings.TrimSpace(ctx.Value(caddy.ReplacerCtxKey).(*caddy.Replacer).ReplaceAll(i.User, "")),
	}
	original := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	inspector.Serve(w, r, server, rest, original.URL.Path)
	return nil
}

var (
	_ caddy.Provisioner           = (*Inspector)(nil)
	_ caddyhttp.MiddlewareHandler = (*Inspector)(nil)
)
