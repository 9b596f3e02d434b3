package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// pathless is the directive under the sender's secret, with a matcher or none in place of its path.
func pathless(matcher string, options ...string) string {
	return strings.Replace(hook(options...), hookPath, matcher, 1)
}

func block(head string, lines ...string) string {
	return head + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

// otherSite ends the node's site, and begins another at address.
func otherSite(address string) string { return "}\nhttp://:" + rig.Port(address) + " {\n" }

func TestSideDoorsAreShut(t *testing.T) {
	t.Parallel()
	a, second := startApp(t, "sender"), rig.FreeAddress()
	n := start(t, "", "respond 404")
	byName := "reverse_proxy localhost:" + rig.Port(a.address) + "\n"
	for i, c := range []struct {
		name, site, forged, header, address string
	}{
		{name: "an exact handle", site: block("handle "+hookPath, pathless(""), a.proxy()) + a.proxy(), forged: hookPath + "/"},
		{name: "a prefix handle", site: block("handle /hooks/*", pathless(""), a.proxy()) + a.proxy(), forged: hookPath + "/../../x"},
		{name: "an inbox in a handle", site: block("handle "+hookPath, pathless("", a.deliver("app"))) + byName, forged: hookPath + ".json"},
		{name: "a named matcher", site: "@hook path " + hookPath + "\n" + pathless("@hook") + a.proxy(), forged: hookPath + "/"},
		{name: "a regular expression with a class", site: "@hook path_regexp ^/[^/]+/bona-fide$\n" + pathless("@hook") + a.proxy(), forged: "/hooks/Bona-Fide"},
		{name: "a regular expression with a choice", site: "@hook path_regexp ^/(in|hooks)/bona-fide/?$\n" + pathless("@hook") + a.proxy(), forged: "/HOOKS/bona-fide"},
		{name: "a regular expression", site: "@hook path_regexp ^" + hookPath + "$\n" + pathless("@hook") + a.proxy(), forged: "/HOOKS/bona-fide"},
		{name: "CEL", site: "@hook `path('" + hookPath + "')`\n" + pathless("@hook") + a.proxy(), forged: hookPath + "/"},
		{name: "a header matcher", site: block("@hook", "path /hooks/*", "not header X-Skip *") + pathless("@hook") + a.proxy(), header: "X-Skip: 1"},
		{name: "handle_path", site: hook() + block("handle_path /api/*", a.proxy()) + a.proxy(), forged: "/api" + hookPath},
		{name: "a rewrite", site: hook() + "rewrite /old " + hookPath + "\n" + a.proxy(), forged: "/old"},
		{name: "a rewrite by the client", site: hook() + "@to header X-To *\nrewrite @to {header.X-To}\n" + a.proxy(), forged: "/x", header: "X-To: " + hookPath},
		{name: "the app's own path", site: hook() + "rewrite " + hookPath + " /internal\n" + a.proxy(), forged: "/internal"},
		{name: "a script's query", site: hook() + "rewrite " + hookPath + " /index.php?r=hook\n" + a.proxy(), forged: "/index.php?r=hook"},
		{name: "a script's name before the path", site: hook() + "rewrite /index.php\n" + a.proxy(), forged: "/index.php" + hookPath},
		{name: "a * in the middle", site: "@hook path /*/bona-fide\n" + pathless("@hook") + a.proxy(), forged: "/tenant//Bona-Fide/"},
		{name: "a way out of an exception", site: "@other path /hooks/other/*\n" + block("handle @other", a.proxy()) +
			block("handle /hooks/*", pathless(""), a.proxy()) + a.proxy(), forged: "/hooks/other/..;/bona-fide"},
		{name: "a rewrite to below the hook", site: pathless("/hooks/*") + "rewrite /old " + hookPath + "\n" + a.proxy(), forged: "/old"},
		{name: "a handle for the hook's aliases", site: block("handle "+hookPath, pathless(""), a.proxy()) +
			block("handle "+hookPath+"/*", a.proxy()) + a.proxy(), forged: hookPath + "/"},
		{name: "a deliver URL", site: hook("deliver app http://"+a.address+"/internal") + byName, forged: "/internal"},
		{name: "a deliver route", site: hook(block("deliver app", block("route", "rewrite /internal", a.proxy()))) + a.proxy(), forged: "/internal"},
		{name: "handle_errors", site: hook() + "error /broken 500\n" + a.proxy() + block("handle_errors", "rewrite "+hookPath, a.proxy()), forged: "/broken"},
		{name: "a 200 from handle_errors", site: hook() + block("handle_path /api/*", a.proxy()) + a.proxy() + block("handle_errors", "respond 200"), forged: "/api" + hookPath},
		{name: "another site", site: hook() + a.proxy() + otherSite(second) + byName, address: second},
		{name: "a named route", site: hook() + block("handle", "invoke app") + block("handle_path /api/*", "invoke app") + "}\n&(app) {\n" + a.proxy(), forged: "/api" + hookPath},
		{name: "a guard in a named route", site: "invoke guard\n" + a.proxy() + otherSite(second) + a.proxy() + "}\n&(guard) {\n" + hook(), address: second},
	} {
		n.reload("", c.site)
		id := fmt.Sprint("evt_", i)
		if r := n.try(webhook{id: id}); r.status/100 != 2 {
			t.Fatalf("%s: the sender got %s", c.name, r)
		}
		a.await(id, 1)

		forged := webhook{id: "forged", unsigned: true, target: c.forged, headers: []string{"Webhook-Id: forged"}}
		if c.header != "" {
			forged.headers = append(forged.headers, c.header)
		}
		r, err := exchange(cmp.Or(c.address, n.Address), forged.text("site"))
		must(t, err)
		equal(t, c.name, r.String(), "403 side_door")
		equal(t, c.name+": requests that got through", len(a.seen("forged")), 0)

		r, err = exchange(cmp.Or(c.address, n.Address), webhook{id: "page", target: "/about"}.text("site"))
		must(t, err)
		equal(t, c.name+": another path of the app", r.status, http.StatusNoContent)
	}
	equal(t, "the latest refusal", n.status().Refusals[0].Outcome, "side_door")
}

func TestAnotherUpstreamIsNoSideDoor(t *testing.T) {
	t.Parallel()
	a, other := startApp(t, "sender"), startApp(t, "sender")
	n := start(t, "", hook()+block("handle_path /api/*", other.proxy())+a.proxy())
	n.expect("204", webhook{id: "a", target: "/api" + hookPath})
	equal(t, "requests at the other app", len(other.seen("a")), 1)
}

func TestTheHooksNeighboursStayOpen(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", "respond 404")
	guarded := pathless("@hook") + a.proxy()
	for i, c := range []struct{ site, neighbour string }{
		{"@hook path /hooks/*-fide\n" + guarded, "/hooks/stripe"},
		{"@hook path /*/bona-fide\n" + guarded, "/hooks/bona-fide-settings"},
		{block("@hook", "path /hooks/*", "not path /hooks/stripe") + guarded, "/hooks/stripe"},
		{"@hook `path('/hooks/*') && !path('/health')`\n" + guarded, "/health"},
		{"@hook `{path}.startsWith('/hooks/') && {path} != '/hooks/stripe'`\n" + guarded, "/hooks/stripe"},
		{block("handle /hooks/stripe/*", a.proxy()) + block("handle /hooks/*", pathless(""), a.proxy()), "/hooks/stripe/live"},
		{hook("deliver app http://"+a.address+"/webhooks") + block("handle /webhooks/stripe", a.proxy()), "/webhooks/stripe"},
	} {
		n.reload("", c.site)
		id := fmt.Sprint("evt_", i)
		n.try(webhook{id: id})
		a.await(id, 1)
		equal(t, c.site+"a forgery", n.rawStatus("POST", hookPath), http.StatusBadRequest)
		equal(t, c.site+c.neighbour, n.try(webhook{id: "neighbour", target: c.neighbour}).status, http.StatusNoContent)
	}
}

func TestUnreachableGuardsFailTheLoad(t *testing.T) {
	t.Parallel()
	a, second := startApp(t, "sender"), rig.FreeAddress()
	n := start(t, "", hook()+a.proxy())
	for site, want := range map[string]string{
		block("route", a.proxy(), hook()):                                        "POST " + hookPath + " never comes",
		block("handle /hooks/*", a.proxy()) + block("handle", hook(), a.proxy()): "POST " + hookPath + " never comes",
		block("handle /api/*", hook(a.deliver("app"))):                           "POST " + hookPath + " never comes",
		block("handle_path /hooks/*", hook(), a.proxy()):                         "POST " + hookPath + " would pass unverified, as /hooks is stripped from it first; write the path as /bona-fide",
		block("handle_path /hooks/*", hook(a.deliver("app"))):                    "would pass unverified",
		block("handle_path /hooks/*", pathless(""), a.proxy()) + a.proxy():       "an unsigned POST /any-path would reach",
		pathless("") + a.proxy() + otherSite(second) + a.proxy():                 "an unsigned POST /any-path would reach",
		hook() + block("reverse_proxy "+a.address, "rewrite /internal"):          "an unsigned POST /any-path would reach",
	} {
		contains(t, "the reload's error", fmt.Sprint(n.tryReload("", site)), want)
		_, err := n.Do("validate")
		contains(t, "validate's error", fmt.Sprint(err), want)
	}
	n.expect("204 delivered", webhook{id: "a"})

	here, err := os.Getwd()
	must(t, err)
	for _, site := range []string{
		pathless("") + a.proxy(),
		block("route", "respond 103", hook(), a.proxy()),
		"@maintenance file sidedoor_test.go {\nroot " + here + "\n}\n" + block("route", "respond @maintenance 503", hook(), a.proxy()),
		hook() + "@bot header User-Agent *bot*\nrewrite @bot /prerender\n" + a.proxy(),
		pathless("") + a.proxy() + otherSite(second) + block("handle /api/*", a.proxy()),
		block("handle_path /hooks/*", pathless("/bona-fide"), a.proxy()),
		"rewrite /public " + hookPath + "\n" + block("handle "+hookPath, hook(), a.proxy()),
		"@sender remote_ip 192.0.2.0/24\n" + block("handle @sender", hook(), a.proxy()) + block("handle", "respond 403"),
		hook("name a") + block("handle_path /api/*", hook("name a"), a.proxy()) + a.proxy(),
	} {
		n.reload("", site)
	}
}

func TestEventsGoToThePathTheyCameTo(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", "respond 404")
	for i, c := range []struct{ site, sent, want string }{
		{hook(a.deliver("app")), hookPath + "/", hookPath + "/"},
		{hook(a.deliver("app")), hookPath + "/tenant%2F7", hookPath + "/tenant%2F7"},
		{hook() + a.proxy(), hookPath + "/tenant-7", hookPath + "/tenant-7"},
		{block("handle_path /api/*", hook(a.deliver("app"))), "/api" + hookPath + "/", hookPath + "/"},
		{block("handle_path /api/*", hook(), a.proxy()), "/api" + hookPath + "/", hookPath + "/"},
	} {
		n.reload("", c.site)
		id := fmt.Sprint("evt_", i)
		n.try(webhook{id: id, target: c.sent})
		equal(t, "the delivery's path", a.await(id, 1).RequestURI, c.want)
		n.cli("replay", id)
		equal(t, "the replay's path", a.await(id, 2).RequestURI, c.want)
	}
	n.reload("", pathless("/moved", a.deliver("app")))
	n.cli("replay evt_0")
	equal(t, "the path once the old one is not guarded", a.await("evt_0", 3).RequestURI, "/moved")
}
