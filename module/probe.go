package module

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// probe follows a made-up POST through routes, with their real matchers and
// rewrites. Nothing is sent. Where a matcher asks about something other than the
// host, path and method, the real sender may go either way, so it follows both.
type probe struct {
	server     *caddyhttp.Server
	shortlists shortlists
	request    *http.Request
	visited    map[visit]bool
	// via is the invoke that led to the routes being followed, or nil.
	via      *caddyhttp.Invoke
	invoking []string

	// watched, if not nil, is visited even if it does not guard the path.
	watched *Handler

	// guards has the bonafide_webhooks that it came to, but for those ruled out by their paths.
	guards []guardVisit
	// arrivals has each time that it came to an upstream.
	arrivals []arrival
}

// target is what a made-up request asks for. An empty host is one that no matcher names.
type target struct{ host, path string }

func (t target) String() string { return "POST " + t.host + t.path }

// course is one way that the request may take, as far as it has come.
type course struct {
	path, query string
	// guard is the last handler that would have verified the request.
	guard *Handler
	// unsure is true if, since the start or the guard, it has passed a login or a matcher that may go either way.
	unsure bool
}

type visit struct {
	route  *caddyhttp.Route
	via    *caddyhttp.Invoke
	course course
}

type guardVisit struct {
	handler *Handler
	path    string
	covered bool
}

type arrival struct {
	course
	upstreams []string
}

func (l *layout) newProbe(server *caddyhttp.Server, to target) *probe {
	r := &http.Request{
		Method: http.MethodPost, Host: cmp.Or(to.host, "any-host.invalid"), URL: &url.URL{Path: to.path}, RequestURI: to.path,
		Header: http.Header{}, Body: http.NoBody, RemoteAddr: "127.0.0.1:0",
	}
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), httptest.NewRecorder(), server)
	return &probe{server: server, shortlists: l.shortlists, request: r, visited: map[visit]bool{}}
}

// probeServer follows a request from the top of a server.
func (l *layout) probeServer(server *caddyhttp.Server, to target) *probe {
	p := l.newProbe(server, to)
	p.followRoutes(server.Routes, 0, course{path: to.path})
	return p
}

// verifiers returns the endpoints that would verify the request, on some course.
func (p *probe) verifiers() (endpoints []*endpoint) {
	for _, v := range p.guards {
		if v.covered && !slices.Contains(endpoints, v.handler.endpoint) {
			endpoints = append(endpoints, v.handler.endpoint)
		}
	}
	return endpoints
}

// next returns the first position, from start on, of an entry that may act on a course, or -1.
func (p *probe) next(list *shortlist, start int, c course) int {
	return list.next(start, target{p.request.Host, c.path}, p.watched)
}

// followRoutes enters routes at start, and returns the courses that come out at their end.
func (p *probe) followRoutes(routes caddyhttp.RouteList, start int, c course, usedGroups ...string) (ends []course) {
	list := p.shortlists.ofRoutes(routes)
	for i := p.next(list, start, c); i >= 0; i = p.next(list, i+1, c) {
		route := &routes[i]
		if slices.Contains(usedGroups, route.Group) {
			continue
		}
		p.aim(c)
		matches := p.matchAny(route.MatcherSets)
		if matches == never {
			continue
		}
		// This bounds the work where many matchers may go either way.
		if p.visited[visit{route, p.via, c}] {
			return ends
		}
		p.visited[visit{route, p.via, c}] = true

		groups := usedGroups
		if route.Group != "" {
			groups = append(slices.Clip(groups), route.Group)
		}
		inside := c
		inside.unsure = c.unsure || matches == maybe
		for _, next := range p.followHandlers(route.Handlers, 0, inside) {
			if next.path == c.path && next.guard == c.guard && matches == maybe {
				next.unsure = c.unsure // the route made no difference
			}
			if !route.Terminal {
				ends = append(ends, p.followRoutes(routes, i+1, next, groups...)...)
			}
		}
		if matches == always {
			return ends
		}
	}
	return append(ends, c)
}

// followHandlers is [probe.followRoutes] for the handlers of one route.
func (p *probe) followHandlers(handlers []caddyhttp.MiddlewareHandler, start int, c course) (ends []course) {
	i := p.next(p.shortlists.ofHandlers(handlers), start, c)
	if i < 0 {
		return []course{c}
	}
	for _, next := range p.followHandler(handlers[i], c) {
		ends = append(ends, p.followHandlers(handlers, i+1, next)...)
	}
	return ends
}

// followHandler takes it that a handler which it does not know passes requests on.
func (p *probe) followHandler(handler caddyhttp.MiddlewareHandler, c course) []course {
	p.aim(c)
	switch h := handler.(type) {
	case *Handler:
		covered := h.covers(c.path)
		p.guards = append(p.guards, guardVisit{h, c.path, covered})
		if covered {
			c.guard = h
			c.unsure = false
		}
		if covered && !h.endpoint.PassThrough() {
			return nil
		}
	case *reverseproxy.Handler:
		if isForwardAuth(h) {
			c.unsure = true
			break
		}
		c = p.rewrite(h.Rewrite, c)
		p.arrivals = append(p.arrivals, arrival{c, upstreamsOf(h, p.request)})
		return nil
	case *caddyauth.Authentication:
		c.unsure = true
	case *rewrite.Rewrite:
		c = p.rewrite(h, c)
	case *caddyhttp.Subroute:
		return p.followRoutes(h.Routes, 0, c)
	case *caddyhttp.Invoke:
		return p.followInvoke(h, c)
	case *caddyhttp.VarsMiddleware, *maphandler.Handler:
		_ = h.ServeHTTP(nil, p.request, unanswered) // they only set what placeholders give
	case *caddyhttp.StaticResponse:
		if h.StatusCode.Int() != http.StatusEarlyHints { // which only precedes the answer
			return nil
		}
	case *caddyhttp.StaticError:
		return nil
	}
	return []course{c}
}

func (p *probe) followInvoke(invoke *caddyhttp.Invoke, c course) []course {
	route := p.server.NamedRoutes[invoke.Name]
	if route == nil || slices.Contains(p.invoking, invoke.Name) {
		return nil
	}
	outer := p.via
	p.via = invoke
	p.invoking = append(p.invoking, invoke.Name)
	ends := p.followRoutes(caddyhttp.RouteList{*route}, 0, c)
	p.invoking = p.invoking[:len(p.invoking)-1]
	p.via = outer
	return ends
}

// aim gives the request a course's URL. The placeholders are bound to this one request.
func (p *probe) aim(c course) {
	p.request.Method = http.MethodPost
	*p.request.URL = url.URL{Path: c.path, RawQuery: c.query}
}

func (p *probe) rewrite(r *rewrite.Rewrite, c course) course {
	if r != nil {
		r.Rewrite(p.request, replacerOf(p.request))
	}
	c.path = p.request.URL.Path
	c.query = p.request.URL.RawQuery
	return c
}

// likelihood is whether the sender's request passes a matcher.
type likelihood int

const (
	never likelihood = iota
	maybe
	always
)

func (p *probe) matchAny(sets []caddyhttp.MatcherSet) likelihood {
	if len(sets) == 0 {
		return always
	}
	result := never
	for _, set := range sets {
		all := always
		for _, matcher := range set {
			all = min(all, p.match(matcher))
		}
		result = max(result, all)
	}
	return result
}

func (p *probe) match(matcher any) likelihood {
	switch m := matcher.(type) {
	case *caddyhttp.MatchNot:
		return always - p.matchAny(m.MatcherSets)
	case *caddyhttp.MatchHost, *caddyhttp.MatchPath, *caddyhttp.MatchPathRE, *caddyhttp.MatchMethod:
		return p.evaluate(m.(caddyhttp.RequestMatcherWithError))
	case *fileserver.MatchFile:
		if isFlagFile(m) {
			return min(maybe, p.evaluate(m))
		}
		return p.evaluate(m)
	case *caddyhttp.MatchExpression:
		if urlOnly.MatchString(m.Expr) {
			return p.evaluate(m)
		}
	}
	return maybe
}

func (p *probe) evaluate(matcher caddyhttp.RequestMatcherWithError) likelihood {
	matched, err := matcher.MatchWithError(p.request)
	if matched && err == nil {
		return always
	}
	return never
}

// isFlagFile reports whether a matcher asks for a fixed file, such as one that is there during maintenance.
func isFlagFile(m *fileserver.MatchFile) bool {
	return len(m.TryFiles) > 0 && !strings.Contains(strings.Join(m.TryFiles, ""), "{http.")
}

// urlOnly matches a CEL expression that asks about nothing but the host, path and method.
var urlOnly = regexp.MustCompile(`^('[^'{]*'|"[^"{]*"|\{http\.request\.(uri\.path|host|method)\}|` +
	`\b(path|path_regexp|host|method|in|startsWith|endsWith|contains|matches)\b|[\s!=&|()[\],.])*$`)
