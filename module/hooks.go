package module

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// anyName stands for the "*" of a path pattern in a made-up request.
const anyName = "any-path"

// ordinaryPath is that of a request which is for no hook.
const ordinaryPath = "/" + anyName

// hook is where an app takes an endpoint's events.
type hook struct {
	endpoint *endpoint
	upstream string
	// paths covers the hook as the app sees it.
	paths ingress.Guard
	// ending is what follows a "*" in the middle of its path; zero if nothing does.
	ending ingress.Guard
	// exceptions are the patterns below its path that the config sets apart for something else.
	exceptions []string
	// anywhere is true if that is every path of the app.
	anywhere bool
	// unsure is true if the sender's requests may never go there.
	unsure bool
	// shared is true if the app's ordinary requests come to it too.
	shared bool
	// query is what a rewrite adds for an app that routes by that.
	query string
}

func (h hook) covers(path, query string) bool {
	if !h.paths.Covers(path) || !strings.Contains(query, h.query) {
		return false
	}
	if h.ending != (ingress.Guard{}) {
		return h.ending.OccursIn(path)
	}
	return !h.excepts(path)
}

func (h hook) excepts(path string) bool {
	return slices.ContainsFunc(h.exceptions, func(pattern string) bool {
		stem, wild := strings.CutSuffix(pattern, "*")
		named := path == stem || (wild && strings.HasPrefix(path, stem))
		return named && h.paths.Encloses(stem) && plainPath(&url.URL{Path: path})
	})
}

// findHooks follows a sender's requests to the apps, and returns the hooks of
// each upstream. It fails if they would not come to their bonafide_webhooks.
func findHooks(l *layout) (map[string][]hook, error) {
	hooks := map[string][]hook{}
	pathsBySite := map[serverHost]*sitePaths{}
	for _, guard := range l.guards {
		if guard.aside {
			continue
		}
		key := guard.siteKey()
		if pathsBySite[key] == nil {
			pathsBySite[key] = &sitePaths{exceptions: l.exceptions(guard.place), rewritten: l.rewrittenPaths(guard.place)}
		}
		found, err := site(guard).hooks(l, pathsBySite[key])
		if err != nil {
			return nil, fmt.Errorf("endpoint %q: %w", guard.handler.endpoint.Name, err)
		}
		for _, h := range found {
			hooks[h.upstream] = append(hooks[h.upstream], h)
		}
	}
	return hooks, nil
}

// sitePaths is what becomes of the paths that a site names. All its endpoints share it.
type sitePaths struct {
	exceptions []string
	rewritten  map[*endpoint][]target
}

func (s site) hooks(l *layout, named *sitePaths) (hooks []hook, err error) {
	if err := s.checkPrefix(l); err != nil {
		return nil, err
	}
	paths := s.publicPaths()
	targets := s.targets(paths...)
	if s.handler.guard != nil || len(s.paths) > 0 {
		targets = append(targets, named.rewritten[s.handler.endpoint]...)
	}
	reached := false
	for _, to := range targets {
		p := l.probeServer(s.server, to)
		if !slices.Contains(p.verifiers(), s.handler.endpoint) {
			continue
		}
		reached = true
		arrivals := p.arrivals
		if !s.handler.endpoint.PassThrough() {
			arrivals = s.inboxArrivals(l, to)
		}
		for _, a := range arrivals {
			if a.guard == nil {
				continue
			}
			hooks = append(hooks, s.hooksAt(a, named.exceptions)...)
			if isScript(a.path) {
				a.path = to.path
				hooks = append(hooks, s.hooksAt(a, named.exceptions)...)
			}
		}
	}
	if !reached && !s.guessed {
		return nil, fmt.Errorf("a request such as %s never comes to this bonafide_webhooks, so it would be neither verified nor stored; "+
			"move the directive to the top of its site, outside any handle or route, and give it the public path", targets[0])
	}
	return hooks, nil
}

// checkPrefix refuses a public path that is written inside the handle_path that strips it.
func (s site) checkPrefix(l *layout) error {
	if s.prefix == "" || s.handler.guard == nil {
		return nil
	}
	written := s.targets(sample(s.handler.Path))[0]
	p := l.newProbe(s.server, written)
	p.watched = s.handler
	p.followRoutes(s.server.Routes, 0, course{path: written.path})
	if len(p.verifiers()) > 0 {
		return nil
	}
	for _, v := range p.guards {
		if v.handler == s.handler {
			return fmt.Errorf("%s would pass unverified, as %s is stripped from it first; write the path as %s, or move the directive to the top of its site",
				written, s.prefix, strings.Replace(v.path, anyName, "*", 1))
		}
	}
	return nil
}

// publicPaths returns paths that the sender may have been given.
func (s site) publicPaths() (paths []string) {
	switch {
	case s.handler.guard != nil:
		paths = []string{s.prefix + sample(s.handler.Path)}
	case len(s.paths) == 0:
		paths = []string{s.prefix + sample("/*")}
	}
	for _, pattern := range s.paths {
		paths = append(paths, sample(pattern))
	}
	return paths
}

// rewrittenPaths returns, for each endpoint, the requests that a site rewrites and that come to it.
func (l *layout) rewrittenPaths(at place) map[*endpoint][]target {
	targets := map[*endpoint][]target{}
	for _, pattern := range l.rewritten.near(at) {
		for _, to := range at.targets(sample(pattern)) {
			for _, e := range l.probeServer(at.server, to).verifiers() {
				targets[e] = append(targets[e], to)
			}
		}
	}
	return targets
}

// exceptions returns, as an app sees them, the paths that the site names and sends
// on unguarded. Another sender's hook may lie below ours: /hooks/stripe in /hooks/*.
func (l *layout) exceptions(at place) (patterns []string) {
	for _, pattern := range l.named.near(at) {
		for _, to := range at.targets(sample(pattern)) {
			p := l.probeServer(at.server, to)
			if len(p.verifiers()) > 0 {
				continue
			}
			for _, a := range p.arrivals {
				if isScript(a.path) {
					patterns = append(patterns, pattern)
				}
				// A path that is rewritten to another may be an alias of the hook.
				if strings.HasSuffix(to.path, a.path) {
					patterns = append(patterns, strings.ReplaceAll(a.path, anyName, "*"))
				}
			}
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// sample returns a path that a pattern matches.
func sample(pattern string) string {
	unescaped, err := url.PathUnescape(pattern)
	if err == nil {
		pattern = unescaped
	}
	return "/" + strings.TrimPrefix(strings.ReplaceAll(pattern, "*", anyName), "/")
}

// inboxArrivals returns where the inbox takes an event that was received as to.
func (s site) inboxArrivals(l *layout, to target) (arrivals []arrival) {
	e := s.handler.endpoint
	_, path := e.locate(&dedup.Message{Host: to.host, Path: (&url.URL{Path: to.path}).EscapedPath()}, false)
	start := course{path: sample(path), guard: s.handler}
	for _, address := range e.addresses {
		c := start
		c.path = cmp.Or(address.URL.Path, c.path)
		c.query = address.URL.RawQuery
		arrivals = append(arrivals, arrival{c, []string{upstreamAt(address)}})
	}
	for _, routes := range e.routes {
		p := l.newProbe(s.server, target{to.host, start.path})
		p.followRoutes(routes, 0, start)
		arrivals = append(arrivals, p.arrivals...)
	}
	return arrivals
}

func (s site) hooksAt(a arrival, exceptions []string) (hooks []hook) {
	path, rest, wild := strings.Cut(a.path, anyName)
	h := hook{endpoint: s.handler.endpoint, paths: ingress.GuardOf(path, wild), exceptions: exceptions, unsure: a.unsure}
	literals := strings.Split(rest, anyName)
	for i, literal := range literals {
		if strings.Trim(literal, "/") != "" {
			h.ending = ingress.GuardOf(literal, i < len(literals)-1)
		}
	}
	atRoot := strings.Trim(path, "/") == "" && h.ending == ingress.Guard{}
	if atRoot || isScript(path) {
		h.query, _, _ = strings.Cut(a.query, anyName) // as in /index.php?route=webhook
	}
	h.anywhere = atRoot && h.query == ""
	for _, upstream := range a.upstreams {
		h.upstream = upstream
		hooks = append(hooks, h)
	}
	return hooks
}
