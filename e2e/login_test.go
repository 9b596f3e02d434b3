package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// rawStatus sends a request whose path nothing has tidied.
func (n *node) rawStatus(method, target string, headers ...string) int {
	n.t.Helper()
	lines := append([]string{method + " " + target + " HTTP/1.1", "Host: site", "Content-Length: 0"}, headers...)
	r, err := exchange(n.Address, strings.Join(lines, "\r\n")+"\r\n\r\n")
	must(n.t, err)
	return r.status
}

// startGate is an auth server that takes a cookie for the user's name.
func startGate(t *testing.T) string {
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Login"] = r.Header["Cookie"]
		if r.Header.Get("Cookie") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(gate.Close)
	return gate.URL
}

func TestNoSpellingOfAPathGetsRoundTheLogin(t *testing.T) {
	t.Parallel()
	const login = "Authorization: " + credentials
	authFor := func(path string) string { return strings.Replace(basicAuth(t), "/ops/*", path, 1) }
	fallback := block("handle", "respond 404")
	n := start(t, "", "respond 404")
	for _, inspector := range []string{
		"bonafide_inspector /ops\n", "@ops path /ops/*\nbonafide_inspector @ops\n", block("handle_path /ops/*", "bonafide_inspector"), "bonafide_inspector\n",
	} {
		n.reload("", authFor("/blog/*")+inspector+fallback)
		for target := range strings.FieldsSeq(`/ops/../blog/api/events /ops/%2e%2e/blog/api/events /ops/..%2Fblog/api/events /blog/api/events
			/blog/events /blog/../ops/api/events /ops//../blog/api/events /ops/api/../../blog/api/events /ops/api/events/../../../blog/events`) {
			if status := n.rawStatus("GET", target, login); status < 400 {
				t.Errorf("%sa user of /blog got %d for %s", inspector, status, target)
			}
		}
	}

	viewer := block("bonafide_inspector /ops/view", "read_only")
	n.reload("", hook("deliver app localhost:1")+authFor("/ops/view/*")+"bonafide_inspector /ops\n"+viewer+fallback)
	equal(t, "a viewer's page", n.rawStatus("GET", "/ops/view/events", login), 200)
	for _, target := range []string{"/ops/view/api/pause", "/ops/view/pause", "/ops/view/../api/pause", "/ops/x/../view/api/pause", "/ops/VIEW/api/pause"} {
		if status := n.rawStatus("POST", target+"?name=app", login); status < 400 {
			t.Errorf("a viewer got %d for %s", status, target)
		}
	}
	equal(t, "paused", n.status().Endpoints[0].Destinations[0].Paused, false)
}

func TestAUserHeaderNeedsASource(t *testing.T) {
	t.Parallel()
	inspector := block("bonafide_inspector /ops", "user {header.Remote-User}")
	forwardAuth := block("forward_auth /ops/events "+startGate(t), "uri /", "copy_headers X-Login>Remote-User")
	n := start(t, "", forwardAuth+inspector)
	equal(t, "through forward_auth", n.rawStatus("GET", "/ops/events", "Cookie: dana"), 200)
	equal(t, "where it does not cover", n.rawStatus("GET", "/ops/api/events", "Remote-User: dana"), 403)
	equal(t, "round it", n.rawStatus("GET", "/ops/../api/events", "Remote-User: dana"), 400)

	n.reload("", block("forward_auth "+startGate(t), "uri /")+inspector)
	equal(t, "a header that it does not copy", n.rawStatus("GET", "/ops/events", "Cookie: dana", "Remote-User: boss"), 403)
	n.reload(block("servers", "trusted_proxies static 192.0.2.0/24"), inspector)
	equal(t, "from another peer", n.rawStatus("GET", "/ops/events", "Remote-User: dana", "X-Forwarded-For: 192.0.2.1"), 403)
	n.reload(block("servers", "trusted_proxies static 127.0.0.1/32"), inspector)
	equal(t, "from a trusted proxy", n.rawStatus("GET", "/ops/events", "Remote-User: dana"), 200)

	for _, user := range []string{"{cookie.user}", "{query.user}", "{remote_host}", "{method}"} {
		err := n.tryReload("", block("bonafide_inspector /ops", "user "+user))
		contains(t, "the error for "+user, fmt.Sprint(err), "any client can set")
	}
}
