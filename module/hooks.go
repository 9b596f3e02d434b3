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

func (h hook) sameAs(other hook) bool {
	return h.paths == other.paths && h.ending == other.ending && h.query == other.query && h.unsure == other.unsure &&
		slices.Equal(h.exceptions, other.exceptions)
}

// findHooks follows a sender's requests to the apps, and returns the hooks of
// each upstream. It fails if they would not come to their bonafide_webhooks.
func findHooks(l *layout) (map[string][]hook, error) {
	hooks := map[string][]hook{}
	for _, guard := range l.guards {
		if guard.aside {
			continue
		}
		s := site(guard)
		found, err := s.hooks(l)
		if err != nil {
			return nil, fmt.Errorf("endpoint %q: %w", s.handler.endpoint.Name, err)
		}
		for _, h := range found {
			if !slices.ContainsFunc(hooks[h.upstream], h.sameAs) {
				hooks[h.upstream] = append(hooks[h.upstream], h)
			}
		}
	}
	return hooks, nil
}

func (s site) hooks(l *layout) (hooks []hook, err error) {
	if err := s.checkPrefix(); err != nil {
		return nil, err
	}
	paths := s.publicPaths()
	reached := false
	exceptions := s.exceptions(l)
	for _, to := range s.targets(slices.Concat(paths, s.rewrittenPaths(l))...) {
		p := probeServer(s.server, to)
		if !slices.ContainsFunc(p.guards, func(v guardVisit) bool { return v.handler.endpoint == s.handler.endpoint && v.covered }) {
			continue
		}
		reached = true
		arrivals := p.arrivals
		if !s.handler.endpoint.PassThrough() {
			arrivals = s.inboxArrivals(to)
		}
		for _, a := range arrivals {
			if a.guard == nil {
				continue
			}
			hooks = append(hooks, s.hooksAt(a, exceptions)...)
			if isScript(a.path) {
				a.path = to.path
				hooks = append(hooks, s.hooksAt(a, exceptions)...)
			}
		}
	}
	if !reached && !s.guessed {
		return nil, fmt.Errorf("a request such as %s never comes to this bonafide_webhooks, so it would be neither verified nor stored; "+
			"move the directive to the top of its site, outside any handle or route, and give it the public path", s.targets(paths...)[0])
	}
	return hooks, nil
}

// checkPrefix refuses a public path that is written inside the handle_path that strips it.
func (s site) checkPrefix() error {
	if s.prefix == "" || s.handler.guard == nil {
		return nil
	}
	written := s.targets(sample(s.handler.Path))[0]
	visits := probeServer(s.server, written).guards
	if slices.ContainsFunc(visits, func(v guardVisit) bool { return v.covered }) {
		return nil
	}
	for _, v := range visits {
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

// rewrittenPaths returns the paths that the site's rewrites take, which may turn into guarded ones.
func (s site) rewrittenPaths(l *layout) (paths []string) {
	if s.handler.guard == nil && len(s.paths) == 0 {
		return nil
	}
	for _, rewrite := range l.rewrites {
		if rewrite.handler.URI == "" || !s.sharesSite(rewrite.place) {
			continue
		}
		for _, pattern := range rewrite.paths {
			paths = append(paths, sample(pattern))
		}
	}
	return paths
}

// exceptions returns, as an app sees them, the paths that the site names and sends
// on unguarded. Another sender's hook may lie below ours: /hooks/stripe in /hooks/*.
func (s site) exceptions(l *layout) (patterns []string) {
	for _, named := range l.named {
		if !s.sharesSite(named.place) {
			continue
		}
		for _, to := range s.targets(sample(named.pattern)) {
			p := probeServer(s.server, to)
			if slices.ContainsFunc(p.guards, func(v guardVisit) bool { return v.covered }) {
				continue
			}
			for _, a := range p.arrivals {
				if isScript(a.path) {
					patterns = append(patterns, named.pattern)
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
func (s site) inboxArrivals(to target) (arrivals []arrival) {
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
		p := newProbe(s.server, target{to.host, start.path})
		p.followRoutes(routes, start)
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
