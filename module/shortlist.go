package module

import (
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// shortlist knows which entries of a list of routes, or of handlers, may act on
// a request. There is a probe for each endpoint, so probes that asked every
// route would make a load quadratic. It only rules entries out: the real
// matchers judge the rest.
type shortlist struct {
	// general has the positions of the entries that name no literal host or path.
	general []int
	byHost  map[string][]int
	byPath  ingress.GuardIndex
	// guards has the position of each bonafide_webhooks that is filed by its path.
	guards map[*Handler]int
}

func newShortlist() *shortlist {
	return &shortlist{byHost: map[string][]int{}, guards: map[*Handler]int{}}
}

func shortlistRoutes(routes caddyhttp.RouteList) *shortlist {
	s := newShortlist()
	for i, route := range routes {
		for _, set := range route.MatcherSets {
			s.addMatchers(set, i)
		}
		switch {
		case len(route.MatcherSets) > 0:
		case route.Terminal || route.Group != "":
			s.general = append(s.general, i)
		default:
			for _, handler := range route.Handlers {
				s.addHandler(handler, i)
			}
		}
	}
	return s
}

func shortlistHandlers(handlers []caddyhttp.MiddlewareHandler) *shortlist {
	s := newShortlist()
	for i, handler := range handlers {
		s.addHandler(handler, i)
	}
	return s
}

func (s *shortlist) addHandler(handler caddyhttp.MiddlewareHandler, position int) {
	h, ours := handler.(*Handler)
	if !ours || h.guard == nil {
		s.general = append(s.general, position)
		return
	}
	s.byPath.Add(*h.guard, position)
	s.guards[h] = position
}

// addMatchers goes by one matcher of the set, since a request must pass them all.
func (s *shortlist) addMatchers(set caddyhttp.MatcherSet, position int) {
	var patterns []string
	for _, matcher := range set {
		switch m := matcher.(type) {
		case *caddyhttp.MatchHost:
			if slices.ContainsFunc(*m, notPlainHost.MatchString) {
				continue
			}
			for _, host := range *m {
				s.byHost[host] = append(s.byHost[host], position)
			}
			return
		case *caddyhttp.MatchPath:
			patterns = *m
		}
	}
	if len(patterns) == 0 {
		s.general = append(s.general, position)
	}
	for _, pattern := range patterns {
		s.byPath.Add(ingress.GuardOf(literalStart(pattern), true), position)
	}
}

var notPlainHost = regexp.MustCompile(`[^a-z0-9.-]`)

// literalStart returns what every cleaned path that a pattern matches starts with.
func literalStart(pattern string) string {
	// With these, or a placeholder that gives them, Caddy reads the path in another way.
	if strings.ContainsAny(pattern, "%{") || strings.Contains(pattern, "//") {
		return ""
	}
	if end := strings.IndexAny(pattern, `*?[\`); end >= 0 {
		return pattern[:end]
	}
	return pattern
}

// next returns the first position, from start on, of an entry that may act on a
// request or that has the watched handler. It returns -1 if there is none.
func (s *shortlist) next(start int, to target, watched *Handler) int {
	host := to.host
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	lists := [][]int{s.general, s.byHost[strings.ToLower(host)], s.byPath.Candidates(to.path)}
	if position, found := s.guards[watched]; found {
		lists = append(lists, []int{position})
	}
	first := -1
	for _, positions := range lists {
		i, _ := slices.BinarySearch(positions, start)
		if i < len(positions) && (first < 0 || positions[i] < first) {
			first = positions[i]
		}
	}
	return first
}

// shortlists keeps the shortlist of each list of a config, by its first entry.
type shortlists struct {
	routes   map[*caddyhttp.Route]*shortlist
	handlers map[*caddyhttp.MiddlewareHandler]*shortlist
}

func newShortlists() shortlists {
	return shortlists{map[*caddyhttp.Route]*shortlist{}, map[*caddyhttp.MiddlewareHandler]*shortlist{}}
}

func (s shortlists) ofRoutes(routes caddyhttp.RouteList) *shortlist {
	return shortlistOnce(s.routes, routes, shortlistRoutes)
}

func (s shortlists) ofHandlers(handlers []caddyhttp.MiddlewareHandler) *shortlist {
	return shortlistOnce(s.handlers, handlers, shortlistHandlers)
}

func shortlistOnce[List ~[]Entry, Entry any](known map[*Entry]*shortlist, list List, build func(List) *shortlist) *shortlist {
	if len(list) == 0 {
		return build(list)
	}
	if known[&list[0]] == nil {
		known[&list[0]] = build(list)
	}
	return known[&list[0]]
}
