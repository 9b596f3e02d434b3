package module

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/certmagic"
	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// site is where one handler stands in the config.
type site struct {
	server *caddyhttp.Server
	// hosts are those that the routes around it match; none means any.
	hosts []string
	// prefix is what handle_path and the like strip before it.
	prefix string
	// pattern is its path option, and guard is nil without one.
	pattern string
	guard   *ingress.Guard
}

// addSite finds the handler that ctx is provisioning, and refuses it if it
// guards requests that another one does.
func (a *App) addSite(ctx caddy.Context, pattern string) (*site, error) {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil, fmt.Errorf("%s must be in an HTTP server's routes", AppName)
	}
	s := &site{server: server, pattern: pattern}
	s.enter(server.Routes)
	for _, ancestor := range ctx.Modules() {
		if subroute, ok := ancestor.(*caddyhttp.Subroute); ok {
			s.enter(subroute.Routes)
		}
	}
	if pattern == "" {
		return s, nil
	}
	guard, err := ingress.NewGuard(pattern)
	if err != nil {
		return nil, fmt.Errorf("the path %w", err)
	}
	s.guard = &guard
	for _, other := range a.sites {
		if other.server == server && slices.Equal(other.hosts, s.hosts) && other.prefix == s.prefix && other.guard.Overlaps(guard) {
			return nil, fmt.Errorf("the paths %s and %s are aliases, as a guarded path covers all that continues it with \"/\", \".\" or \";\"; move one of them",
				other.pattern, pattern)
		}
	}
	a.sites = append(a.sites, s)
	return s, nil
}

// enter notes what happens to a request in routes, up to the route that is being
// provisioned: the first whose handlers are still raw JSON.
func (s *site) enter(routes caddyhttp.RouteList) {
	current := slices.IndexFunc(routes, func(route caddyhttp.Route) bool { return route.HandlersRaw != nil })
	if current < 0 {
		return // a named route, which could be invoked from anywhere
	}
	for _, route := range routes[:current] {
		for _, handler := range route.Handlers {
			if encoded, err := json.Marshal(handler); err == nil && len(route.MatcherSets) == 0 {
				s.noteStrip(encoded)
			}
		}
	}
	for _, raw := range routes[current].HandlersRaw {
		if name := gjson.GetBytes(raw, "handler").Str; name == AppName || name == "subroute" {
			break
		}
		s.noteStrip(raw)
	}
	for _, set := range routes[current].MatcherSets {
		for _, matcher := range set {
			if hosts, ok := matcher.(*caddyhttp.MatchHost); ok {
				s.hosts = nil
				for _, host := range *hosts {
					s.hosts = append(s.hosts, resolve(host))
				}
			}
		}
	}
}

func (s *site) noteStrip(handler []byte) {
	if prefix := strings.Trim(gjson.GetBytes(handler, "strip_path_prefix").Str, "/"); prefix != "" {
		s.prefix += "/" + prefix
	}
}

func (s *site) String() string {
	return cmp.Or(strings.Join(s.hosts, ","), strings.Join(s.server.Listen, ",")) + s.prefix + s.pattern
}

func (s *site) serves(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return len(s.hosts) == 0 || slices.ContainsFunc(s.hosts, func(pattern string) bool { return certmagic.MatchWildcard(name, pattern) })
}

// locate returns the host and path that a message would be sent to today: as
// seen from outside if fromOutside, and else as the handler sees them.
func (s *site) locate(m *dedup.Message, fromOutside bool) (host, path string) {
	host, path = m.Host, m.Path
	if !s.serves(host) {
		host = strings.ReplaceAll(s.hosts[0], "*", "bonafide")
	}
	if s.guard != nil && s.guard.Path() != "" {
		if path = s.guard.Path(); fromOutside {
			path = s.prefix + path
		}
	}
	return host, path
}

func (e *endpoint) addSite(s *site) {
	e.sites = append(e.sites, s)
	// Servers are provisioned in no set order.
	slices.SortStableFunc(e.sites, func(a, b *site) int { return cmp.Compare(a.server.Name(), b.server.Name()) })
	if place := s.String(); !slices.Contains(e.Places, place) {
		e.Places = append(e.Places, place)
		slices.Sort(e.Places)
	}
}

func (e *endpoint) siteFor(host string) *site {
	return e.sites[max(0, slices.IndexFunc(e.sites, func(s *site) bool { return s.serves(host) }))]
}
