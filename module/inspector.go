package module

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/inspector"
)

// Inspector serves a web page for seeing and operating the gateway, and the API
// under api/. It answers 403 unless Caddy has authenticated a user.
type Inspector struct {
	// The path under which it is served. Other requests pass untouched.
	// Default: the path that the routes around it match.
	Path string `json:"path,omitempty"`

	// A placeholder that names the user, and is empty if there is none. A request
	// header counts only if forward_auth copied it, or if the peer is in
	// trusted_proxies. Default: {http.auth.user.id}.
	User string `json:"user,omitempty"`

	// Removes every action, and backups.
	ReadOnly bool `json:"read_only,omitempty"`

	app *App
	// roots are the folders that its pages are in, without a final slash.
	roots []string
	// nested are the roots of other inspectors that lie within its own.
	nested []string
	// userSources are the placeholders that forward_auth copies the user's header from.
	userSources []string
}

// CaddyModule implements [caddy.Module].
func (*Inspector) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.bonafide_inspector", New: func() caddy.Module { return new(Inspector) }}
}

// Check refuses senseless options.
func (i *Inspector) Check() error {
	if i.Path != "" && (i.Path[0] != '/' || strings.ContainsAny(rootOf(i.Path), "*{")) {
		return errors.New(`the path must be a plain prefix such as /inspector, with "*" only at its end`)
	}
	return checkUser(cmp.Or(i.User, defaultUser))
}

func rootOf(pattern string) string { return strings.TrimRight(pattern, "/*") }

// Provision implements [caddy.Provisioner].
func (i *Inspector) Provision(ctx caddy.Context) (err error) {
	if err := i.Check(); err != nil {
		return err
	}
	i.User = cmp.Or(i.User, defaultUser)
	i.roots = []string{rootOf(i.Path)}
	i.app, err = appOf(ctx)
	if err != nil {
		return err
	}
	server, err := i.app.scheduleRouteCheck(ctx)
	if err != nil {
		return err
	}
	openRewrites(server.Routes)
	return nil
}

// placeInspectors tells each inspector what the routes around it say.
func placeInspectors(l *layout) {
	var inspectors siteIndex[placed[*Inspector]]
	for _, at := range l.inspectors {
		inspectors.add(at.place, at)
	}
	var proxies siteIndex[*reverseproxy.Handler]
	for _, at := range l.proxies {
		proxies.add(at.place, at.handler)
	}
	for _, at := range l.inspectors {
		i := at.handler
		if i.Path == "" {
			for _, pattern := range at.paths {
				root := rootOf(strings.TrimPrefix(pattern, at.prefix))
				i.roots = append(i.roots, strings.TrimSuffix(root, "/api"))
			}
		}
		for _, other := range inspectors.near(at.place) {
			root := rootOf(other.handler.Path)
			if at.prefix == other.prefix && strings.HasPrefix(root, rootOf(i.Path)+"/") {
				i.nested = append(i.nested, root)
			}
		}
		for _, proxy := range proxies.near(at.place) {
			i.userSources = append(i.userSources, copiedFrom(proxy, i.userHeader())...)
		}
	}
}

// below returns the rest of a path under the longest root that it is in.
func below(roots []string, path string) (rest string, found bool) {
	for _, root := range roots {
		after, ok := strings.CutPrefix(path, root)
		if ok && (after == "" || after[0] == '/') && (!found || len(after) < len(rest)) {
			rest = after
			found = true
		}
	}
	return rest, found
}

// plainPath reports whether a URL's path has only one reading. The matchers of
// basic_auth and forward_auth go by the cleaned path, and an auth server by the raw one.
func plainPath(u *url.URL) bool {
	escaped := strings.ToLower(u.EscapedPath())
	hidesSeparator := slices.ContainsFunc([]string{"%2f", "%2e", "%5c"}, func(code string) bool { return strings.Contains(escaped, code) })
	return !hidesSeparator && !strings.Contains(u.Path, ";") && (u.Path == "" || caddyhttp.CleanPath(u.Path, true) == u.Path)
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (i *Inspector) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	rest, ours := below(i.roots, r.URL.Path)
	_, anothers := below(i.nested, r.URL.Path)
	if !ours || anothers {
		return next.ServeHTTP(w, r)
	}
	original := originalURL(r)
	if !plainPath(original) || !plainPath(r.URL) {
		http.Error(w, `The path has "..", "//", ";" or an escaped separator. Write it plainly.`, http.StatusBadRequest)
		return nil
	}
	if i.app.gateway.Config() == nil {
		return caddyhttp.Error(http.StatusServiceUnavailable, errors.New("the gateway is starting"))
	}
	server := &api.Server{Gateway: i.app.gateway, User: i.userOf(r), ReadOnly: i.ReadOnly, Stopping: caddy.Exiting}
	inspector.Serve(w, r, server, rest, original.Path)
	return nil
}

var (
	_ caddy.Provisioner           = (*Inspector)(nil)
	_ caddyhttp.MiddlewareHandler = (*Inspector)(nil)
)
