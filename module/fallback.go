package module

import (
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// A fallback is a route, such as try_files makes, that rewrites whatever the site
// has no file for. It comes before the login, which comes before the inspector,
// so no order of directives saves the inspector from it. Nor can the inspector
// undo the rewrite: the login would have judged another path. So the fallback is
// made to skip the inspector's requests, and the login sees them as they are.
type fallback struct {
	place
	// sets share their memory with the compiled route.
	sets []caddyhttp.MatcherSet
	uri  string
}

// gate is the matchers of a route around a handler.
type gate struct {
	sets caddyhttp.MatcherSets
	// prefix is what had been stripped when they were asked.
	prefix string
}

func (g gate) is(other gate) bool { return &g.sets[0] == &other.sets[0] }

// rewriteOf returns the URI that a route rewrites to, if it does nothing else.
func rewriteOf(route *caddyhttp.Route) string {
	if len(route.Handlers) != 1 {
		return ""
	}
	handler, ok := route.Handlers[0].(*rewrite.Rewrite)
	if !ok || handler.StripPathPrefix != "" {
		return ""
	}
	return handler.URI
}

// openRewrites gives each rewrite without matchers an empty set of them, which takes
// every request. A server's own routes are copied before the route check, so it could not add one.
func openRewrites(routes caddyhttp.RouteList) {
	for i := range routes {
		if rewriteOf(&routes[i]) != "" && len(routes[i].MatcherSets) == 0 {
			routes[i].MatcherSets = caddyhttp.MatcherSets{{}}
		}
	}
}

// spareInspectors must follow the probes, which would take its matcher for one that may go either way.
func spareInspectors(l *layout) {
	for i, at := range l.inspectors {
		for _, f := range l.fallbacks[:l.fallbacksBefore[i]] {
			if !f.swallows(at) || slices.ContainsFunc(l.inspectors, f.leadsTo) {
				continue
			}
			exception := notInspector{at.handler, at.gates, f.prefix, at.prefix}
			for j, set := range f.sets {
				if isBlind(set, f.prefix, publicRoots(at)) {
					f.sets[j] = append(caddyhttp.MatcherSet{exception}, set...)
				}
			}
		}
	}
}

// publicRoots returns the folders in which browsers find an inspector.
func publicRoots(at placed[*Inspector]) (roots []string) {
	if at.handler.Path != "" {
		return []string{at.prefix + rootOf(at.handler.Path)}
	}
	for _, pattern := range at.paths {
		roots = append(roots, rootOf(pattern))
	}
	return roots
}

// swallows reports whether every request for an inspector passes the fallback, which is there for other paths too.
func (f fallback) swallows(at placed[*Inspector]) bool {
	onTheWay := f.server == at.server && len(f.gates) <= len(at.gates) && slices.EqualFunc(f.gates, at.gates[:len(f.gates)], gate.is)
	narrower := rootOf(at.handler.Path) != "" || !slices.Equal(at.paths, f.paths)
	return onTheWay && narrower && !f.aside && !at.aside
}

// leadsTo reports whether the rewrite is how the site chooses what of an inspector to show.
func (f fallback) leadsTo(at placed[*Inspector]) bool {
	return slices.ContainsFunc(publicRoots(at), func(root string) bool {
		rest, found := strings.CutPrefix(f.prefix+f.uri, root)
		return found && (rest == "" || strings.ContainsAny(rest[:1], "/{?"))
	})
}

// isBlind reports whether matchers take an inspector's requests without meaning to.
// One that names its paths, or asks who the client is, may be there to hide it.
func isBlind(set caddyhttp.MatcherSet, prefix string, roots []string) bool {
	namesInspector := func(pattern string) bool {
		_, within := below(roots, rootOf(prefix+pattern))
		return within
	}
	for _, matcher := range set {
		switch m := matcher.(type) {
		case notInspector, *fileserver.MatchFile:
		case *caddyhttp.MatchPath:
			if slices.ContainsFunc(*m, func(pattern string) bool { return rootOf(pattern) != "" }) {
				return false
			}
		case *caddyhttp.MatchNot:
			for _, negated := range slices.Concat(m.MatcherSets...) {
				_, isFile := negated.(*fileserver.MatchFile)
				paths, isPath := negated.(*caddyhttp.MatchPath)
				if !isFile && (!isPath || slices.ContainsFunc(*paths, namesInspector)) {
					return false
				}
			}
		default:
			return false
		}
	}
	return true
}

// notInspector matches the requests at a fallback that an inspector would not take.
type notInspector struct {
	inspector *Inspector
	// gates are all that are around it, since a named route may also be invoked elsewhere.
	gates                           []gate
	fallbackPrefix, inspectorPrefix string
}

// MatchWithError implements [caddyhttp.RequestMatcherWithError].
func (n notInspector) MatchWithError(r *http.Request) (bool, error) {
	public := n.fallbackPrefix + r.URL.Path
	path, stripped := strings.CutPrefix(public, n.inspectorPrefix)
	_, ours := below(n.inspector.roots, path)
	if !stripped || !ours || !plainPath(r.URL) {
		return true, nil
	}
	for _, g := range n.gates {
		there := r.Clone(r.Context())
		there.URL.Path = strings.TrimPrefix(public, g.prefix)
		there.URL.RawPath = ""
		passes, err := g.sets.AnyMatchWithError(there)
		if err != nil || !passes {
			return true, err
		}
	}
	return false, nil
}
