package module

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/certmagic"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// site is one place where an endpoint receives.
type site placed[*Handler]

// placeEndpoints gives each endpoint its sites, and refuses two that guard the same requests.
func (a *App) placeEndpoints(l *layout) error {
	for _, guard := range l.guards {
		e := guard.handler.endpoint
		e.sites = append(e.sites, site(guard))
	}
	// A handler may stand where the layout does not look, such as inside another plugin's.
	for _, h := range a.handlers {
		if len(h.endpoint.sites) == 0 {
			h.endpoint.sites = []site{{place{server: h.server}, h}}
		}
	}
	for _, e := range a.endpoints {
		for _, s := range e.sites {
			e.Places = append(e.Places, s.String())
		}
		slices.Sort(e.Places)
		e.Places = slices.Compact(e.Places)
	}
	return checkOverlaps(l.guards)
}

func checkOverlaps(guards []placed[*Handler]) error {
	type scope struct {
		site   serverHost
		prefix string
	}
	indexes := map[scope]*ingress.GuardIndex{}
	indexAt := func(at place) *ingress.GuardIndex {
		here := scope{at.siteKey(), at.prefix}
		if indexes[here] == nil {
			indexes[here] = new(ingress.GuardIndex)
		}
		return indexes[here]
	}
	for i, at := range guards {
		if at.handler.guard != nil {
			indexAt(at.place).Add(*at.handler.guard, i)
		}
	}
	for i, at := range guards {
		if at.handler.guard == nil {
			continue
		}
		for _, j := range indexAt(at.place).Enclosing(*at.handler.guard) {
			first := guards[min(i, j)].handler
			second := guards[max(i, j)].handler
			if first != second && first.guard.Overlaps(*second.guard) {
				return fmt.Errorf(`the paths %s and %s are aliases, as a guarded path covers all that continues it with "/", "." or ";"; move one of them`,
					first.Path, second.Path)
			}
		}
	}
	return nil
}

// siteFor returns the site that would receive a request today, or else the nearest.
func (e *endpoint) siteFor(host, escapedPath string) site {
	nearest := -1
	for i, s := range e.sites {
		if !s.serves(host) {
			continue
		}
		if _, guarded := s.inside(escapedPath); guarded {
			return s
		}
		if nearest < 0 {
			nearest = i
		}
	}
	return e.sites[max(0, nearest)]
}

func (s site) String() string {
	return cmp.Or(strings.Join(s.hosts, ","), strings.Join(s.server.Listen, ",")) + s.prefix + s.handler.Path
}

func (s site) serves(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return len(s.hosts) == 0 || slices.ContainsFunc(s.hosts, func(pattern string) bool { return certmagic.MatchWildcard(name, pattern) })
}

// inside returns a public path as the handler sees it, and whether it guards that.
func (s site) inside(escapedPath string) (inner string, guarded bool) {
	n := len(s.prefix)
	if len(escapedPath) < n || !strings.EqualFold(escapedPath[:n], s.prefix) {
		return "", false
	}
	inner = "/" + strings.TrimPrefix(escapedPath[n:], "/")
	unescaped, err := url.PathUnescape(inner)
	return inner, err == nil && s.handler.covers(unescaped)
}

// locate returns the host and path that a message would be sent to today: as
// seen from outside if fromOutside, and else as the handler sees them. The path
// is the received one while that is guarded, since the app may tell "/hook" from "/hook/".
func (e *endpoint) locate(m *dedup.Message, fromOutside bool) (host, path string) {
	s := e.siteFor(m.Host, m.Path)
	host = m.Host
	if !s.serves(host) {
		host = someHost(s.hosts[0])
	}
	guard := s.handler.guard
	if guard == nil || guard.Path() == "" {
		return host, m.Path
	}
	path, guarded := s.inside(m.Path)
	if !guarded {
		path = guard.Path()
	}
	if fromOutside {
		path = s.prefix + path
	}
	return host, path
}
