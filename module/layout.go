package module

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// place is what the routes around a handler ask of a request, and do to it.
type place struct {
	server *caddyhttp.Server
	// hosts are those that they match; none means any.
	hosts []string
	// prefix is what handle_path and the like have stripped.
	prefix string
	// paths are the public paths that the innermost path matcher takes. One may end in "*".
	paths []string
	// guessed is true if a regular expression or CEL has a say, so that paths may be wrong.
	guessed bool
	// aside is true in routes that run on an error or on an upstream's response.
	aside bool
	// gates are outermost first.
	gates []gate
}

// placed is a handler in its place. One in a named route has a place for each invoke.
type placed[T any] struct {
	place
	handler T
}

// layout lists the provisioned handlers of a config that matter to the gateway.
type layout struct {
	guards     []placed[*Handler]
	inspectors []placed[*Inspector]
	proxies    []placed[*reverseproxy.Handler]
	fallbacks  []fallback
	// fallbacksBefore has, for each inspector, how many fallbacks come before it.
	fallbacksBefore []int

	// named has the public paths and patterns that a matcher takes or leaves out.
	named siteIndex[string]
	// rewritten has those that a rewrite gives another URI.
	rewritten siteIndex[string]

	shortlists shortlists
	invoking   []string
}

func readLayout(app *caddyhttp.App) *layout {
	l := &layout{shortlists: newShortlists()}
	for _, name := range slices.Sorted(maps.Keys(app.Servers)) {
		server := app.Servers[name]
		l.readRoutes(server.Routes, place{server: server})
		if server.Errors != nil {
			l.readAside(server.Errors.Routes, place{server: server})
		}
	}
	return l
}

func (l *layout) readAside(routes caddyhttp.RouteList, at place) {
	at.aside = true
	l.readRoutes(routes, at)
}

func (l *layout) readRoutes(routes caddyhttp.RouteList, at place) {
	openRewrites(routes)
	for _, route := range routes {
		inside := at.under(route.MatcherSets)
		if len(route.MatcherSets) > 0 {
			inside.gates = append(slices.Clip(at.gates), gate{route.MatcherSets, at.prefix})
		}
		if uri := rewriteOf(&route); uri != "" {
			l.fallbacks = append(l.fallbacks, fallback{at, route.MatcherSets, uri})
		}
		l.readNamedPaths(route.MatcherSets, at)
		linkRows(route.Handlers)
		for _, handler := range route.Handlers {
			inside = l.readHandler(handler, inside)
		}
		if len(route.MatcherSets) == 0 {
			at.prefix = inside.prefix // every request that goes on has been through it
		}
	}
}

func (l *layout) readNamedPaths(sets []caddyhttp.MatcherSet, at place) {
	at.paths = nil
	for _, pattern := range at.under(sets).paths {
		l.named.add(at, pattern)
	}
	for _, matcher := range slices.Concat(sets...) {
		if not, ok := matcher.(*caddyhttp.MatchNot); ok {
			l.readNamedPaths(not.MatcherSets, at)
		}
	}
}

// readHandler returns the place of the handler that follows.
func (l *layout) readHandler(handler caddyhttp.MiddlewareHandler, at place) place {
	switch h := handler.(type) {
	case *Handler:
		l.guards = append(l.guards, placed[*Handler]{at, h})
	case *Inspector:
		l.inspectors = append(l.inspectors, placed[*Inspector]{at, h})
		l.fallbacksBefore = append(l.fallbacksBefore, len(l.fallbacks))
	case *reverseproxy.Handler:
		l.proxies = append(l.proxies, placed[*reverseproxy.Handler]{at, h})
		for _, response := range h.HandleResponse {
			l.readAside(response.Routes, at)
		}
	case *rewrite.Rewrite:
		if h.URI != "" {
			for _, pattern := range at.paths {
				l.rewritten.add(at, pattern)
			}
		}
		if stripped := strings.Trim(resolve(h.StripPathPrefix), "/"); stripped != "" {
			at.prefix += "/" + stripped
		}
	case *caddyhttp.Subroute:
		l.readRoutes(h.Routes, at)
		if h.Errors != nil {
			l.readAside(h.Errors.Routes, at)
		}
	case *caddyhttp.Invoke:
		route := at.server.NamedRoutes[h.Name]
		if route == nil || slices.Contains(l.invoking, h.Name) {
			break
		}
		l.invoking = append(l.invoking, h.Name)
		l.readRoutes(caddyhttp.RouteList{*route}, at)
		l.invoking = l.invoking[:len(l.invoking)-1]
	}
	return at
}

// quotedPath finds the paths that a CEL expression names.
var quotedPath = regexp.MustCompile(`['"]\^?(/[\w/.~*-]*)`)

// under returns the place inside a route with these matchers.
func (p place) under(sets caddyhttp.MatcherSets) place {
	var hosts, paths []string
	for _, matcher := range slices.Concat(sets...) {
		switch m := matcher.(type) {
		case *caddyhttp.MatchHost:
			for _, host := range *m {
				hosts = append(hosts, resolve(host))
			}
		case *caddyhttp.MatchPath:
			for _, pattern := range *m {
				paths = append(paths, p.prefix+resolve(pattern))
			}
		case *caddyhttp.MatchPathRE:
			p.guessed = true
			for _, pattern := range patternsOf(m.Pattern) {
				paths = append(paths, p.prefix+pattern)
			}
		case *caddyhttp.MatchExpression:
			p.guessed = true
			for _, quoted := range quotedPath.FindAllStringSubmatch(m.Expr, -1) {
				paths = append(paths, p.prefix+quoted[1])
			}
		}
	}
	if hosts != nil {
		p.hosts = hosts
	}
	if paths != nil {
		p.paths = paths
	}
	return p
}

// targets returns a request for each path at each host of the place.
func (p place) targets(paths ...string) (targets []target) {
	for _, host := range p.hostsOrAny() {
		for _, path := range paths {
			targets = append(targets, target{someHost(host), path})
		}
	}
	return targets
}

// someHost returns a host that a pattern matches.
func someHost(pattern string) string { return strings.ReplaceAll(pattern, "*", "bonafide") }

// hostsOrAny returns the place's hosts, or just "" if it is at any.
func (p place) hostsOrAny() []string {
	if len(p.hosts) == 0 {
		return []string{""}
	}
	return p.hosts
}

// siteKey is equal for the places of one site.
func (p place) siteKey() serverHost { return serverHost{p.server, strings.Join(p.hosts, ",")} }
