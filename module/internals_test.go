package module

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// provisionApp returns our app for a Caddyfile's sites, after the route check.
func provisionApp(t *testing.T, sites string) *App {
	t.Helper()
	global := fmt.Sprintf("{\nlog {\nlevel FATAL\n}\nstorage file_system %s\n}\n", t.TempDir())
	text, _, err := caddyconfig.GetAdapter("caddyfile").Adapt(caddyfile.Format([]byte(global+sites)), nil)
	rig.Require(t, err)
	config := new(caddy.Config)
	rig.Require(t, caddy.StrictUnmarshalJSON(text, config))
	ctx, err := caddy.ProvisionContext(config)
	rig.Require(t, err)
	app, err := appOf(ctx)
	rig.Require(t, err)
	return app
}

// shortlist.go: how Caddy's host and path matchers read a request.
func TestAShortlistHasEveryRouteThatCaddyMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(most int, pieces ...string) (text string) {
		for range random.IntN(most + 1) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	var routes caddyhttp.RouteList
	for range 200 {
		paths := caddyhttp.MatchPath{join(1, "/", "/", "/", "*") + join(4, "a", "B", "/", "*", "?", "[ab]", "%61", "%2F", ".", "{http.request.host}")}
		hosts := caddyhttp.MatchHost{join(2, "a.", "B.", "*.") + "test"}
		rig.Require(t, paths.Provision(caddy.Context{}))
		rig.Require(t, hosts.Provision(caddy.Context{}))
		choices := []caddyhttp.MatcherSets{{{&paths}}, {{&paths}}, {{&hosts}}, {{&paths, &hosts}}, {{&paths}, {&hosts}}}
		routes = append(routes, caddyhttp.Route{MatcherSets: choices[random.IntN(len(choices))]})
	}

	list := shortlistRoutes(routes)
	matches := 0
	for range 1000 {
		to := target{join(2, "a.", "A.", "b.") + "test" + join(1, ":80"), "/" + join(5, "a", "A", "b", "/", "/..", ".", ";", `\`)}
		p := new(layout).newProbe(new(caddyhttp.Server), to)
		for i, route := range routes {
			if p.matchAny(route.MatcherSets) == never {
				continue
			}
			matches++
			if list.next(i, to, nil) != i {
				t.Fatalf("%s matches %s, which is not on the shortlist", to, caddyconfig.JSON(route.MatcherSets, nil))
			}
		}
	}
	if matches < 1000 {
		t.Errorf("only %d matches were checked", matches)
	}
}

// Allocations stand for the work, since they do not depend on how busy the machine is.
func TestTheRouteCheckGrowsInStepWithTheConfig(t *testing.T) {
	const options = "{\nname e%[1]d\nsecret whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0\n}\n"
	const proxy = "reverse_proxy localhost:3000\n"
	for name, c := range map[string]struct{ before, each, after string }{
		"paths":    {"http://:8001 {\n", "bonafide_webhooks /hook-%[1]d " + options, proxy + "}"},
		"handles":  {"http://:8001 {\n", "handle /hook-%[1]d {\nbonafide_webhooks " + options + proxy + "}\n", proxy + "}"},
		"rewrites": {"http://:8001 {\n", "rewrite /old-%[1]d /hook-%[1]d\nhandle /hook-%[1]d {\nbonafide_webhooks " + options + proxy + "}\n", "}"},
		"hosts":    {"", "http://h%[1]d.test:8001 {\nbonafide_webhooks /hook " + options + proxy + "}\n", ""},
	} {
		work := func(endpoints int) float64 {
			var sites strings.Builder
			for i := range endpoints {
				fmt.Fprintf(&sites, c.each, 1000+i)
			}
			app := provisionApp(t, c.before+sites.String()+c.after)
			return testing.AllocsPerRun(1, func() {
				app.routesChecked = false
				rig.Require(t, app.checkRoutes())
			})
		}
		few, many := work(20), work(160)
		if many > 12*few {
			t.Errorf("%s: 8 times the endpoints take %.0f times the work", name, many/few)
		}
	}
}

// upstream.go and user.go: what forward_auth and its copy_headers adapt to.
func TestForwardAuthsShape(t *testing.T) {
	app := provisionApp(t, "http://:8001 {\nforward_auth localhost:9091 {\nuri /verify\ncopy_headers Remote-User\n}\n"+
		"bonafide_inspector /inspector {\nuser {http.request.header.Remote-User}\n}\nreverse_proxy localhost:3000\n}")
	l := readLayout(app.http)
	auth := slices.IndexFunc(l.proxies, func(at placed[*reverseproxy.Handler]) bool { return isForwardAuth(at.handler) })
	if auth != 0 || isForwardAuth(l.proxies[1].handler) {
		t.Errorf("forward_auth was taken to be proxy %d", auth)
	}
	if got := l.inspectors[0].handler.userSources; !slices.Equal(got, []string{"{http.reverse_proxy.header.Remote-User}"}) {
		t.Errorf("the user's header is copied from %q", got)
	}
}

// request.go, senders.go and handler.go: what Caddy puts in a request's context.
func TestAPreparedRequestsContext(t *testing.T) {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/public", nil)
	markAsLocal(r, false)
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), nil, new(caddyhttp.Server))
	r.URL.Path = "/rewritten"
	e := new(endpoint)
	e.vouchFor(r)

	if got := originalURL(r).Path; got != "/public" {
		t.Errorf("the original path is %s", got)
	}
	if peer := peerOf(r); peer.ClientIP != "127.0.0.1" || peer.Trusted {
		t.Errorf("the peer is %+v", peer)
	}
	if voucherOf(r.WithContext(context.WithoutCancel(r.Context()))) != e {
		t.Error("a copy of the request is not vouched for")
	}
	if got := replacerOf(r).ReplaceAll("{http.vars."+vouchedVar+"}{http.request.uri.path}", ""); got != "/rewritten" {
		t.Errorf("the placeholders give %q", got)
	}
	if _, ok := r.Context().Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); !ok {
		t.Error("there is no place for the access log's fields")
	}
}

// when.go: the words of CEL's errors.
func TestCELsFailuresAreNamedWithoutTheirValues(t *testing.T) {
	ctx, cancel := caddy.NewContext(caddy.Context{Context: t.Context()})
	defer cancel()
	r := new(layout).newProbe(new(caddyhttp.Server), target{path: "/private("}).request
	for expression, want := range map[string]string{
		`{http.request.uri.path} > 1`:                                            "no such overload",
		`{"a": true}[{http.request.uri.path}]`:                                   "no such key",
		`int({http.request.uri.path}) > 1`:                                       "type conversion error",
		`timestamp({http.request.uri.path}) > timestamp("2027-01-01T00:00:00Z")`: "invalid RFC 3339 timestamp",
		`"a".matches({http.request.uri.path})`:                                   "error parsing regexp",
		`[true][size({http.request.uri.path})]`:                                  "index out of bounds",
		`size({http.request.uri.path}) / 0 > 1`:                                  "division by zero",
	} {
		matcher := &caddyhttp.MatchExpression{Expr: expression}
		rig.Require(t, matcher.Provision(ctx))
		_, err := matcher.MatchWithError(r)
		if err == nil || !strings.HasSuffix(withoutValues(err).Error(), ": "+want) {
			t.Errorf("%s: got %v, want %s", expression, err, want)
		}
	}
}

func TestWhenMayBeTheTestModeAlone(t *testing.T) {
	app := provisionApp(t, "http://:8001 {\nbonafide_webhooks /hook {\nsecret whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0\n"+
		"deliver app localhost:1 {\nwhen {http.bonafide.test_mode}\n}\n}\n}")
	when := app.handlers[0].endpoint.Destinations[0].When
	for mode, want := range map[event.Mode]bool{event.Test: true, event.Live: false} {
		r := &http.Request{URL: &url.URL{Path: "/hook"}, Header: http.Header{}}
		got, err := when(r, dedup.Key{ID: "a"}, event.Facts{Mode: mode}, nil)
		if err != nil || got != want {
			t.Errorf("a %s event: got %v, %v", mode, got, err)
		}
	}
}
