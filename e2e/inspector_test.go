package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const credentials = "Basic YWRtaW46cHc=" // admin:pw

func basicAuth(t *testing.T) string {
	hash, err := bcrypt.GenerateFromPassword([]byte("pw"), bcrypt.MinCost)
	must(t, err)
	return "basic_auth /ops/* {\nadmin " + string(hash) + "\n}\n"
}

func TestInspectorIsClosedByDefault(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	site := hook(a.deliver("app"))
	n := start(t, "", site+"bonafide_inspector /ops")
	n.accept("a")
	n.awaitDrained()
	base := "http://" + n.Address + "/ops/"
	for _, path := range []string{"", "events", "download?id=a", "api/events", "api/backup"} {
		r := fetch(t, "GET", base+path, "", "Authorization", credentials, "Remote-User", "admin")
		equal(t, "without authentication, "+path, r.status, 403)
		contains(t, "the refusal", r.body, "basic_auth")
	}

	form := []string{"Authorization", credentials, "Content-Type", "application/x-www-form-urlencoded"}
	for _, inspector := range []string{
		"bonafide_inspector /ops/*\nhandle {\nrespond 404\n}", "handle_path /ops/* {\nbonafide_inspector\n}", "@ops path /ops/*\nbonafide_inspector @ops",
	} {
		n.reload("", site+basicAuth(t)+inspector)
		r := fetch(t, "GET", base+"event?id=a", "", form...)
		equal(t, "a page", r.status, 200)
		contains(t, "its headers", fmt.Sprint(r.header), "default-src 'none'", "no-store")
		equal(t, "its style", fetch(t, "GET", base+"app.css", "", form...).status, 200)
		contains(t, "the command line", n.cli("status --user admin:pw --url", base), "Endpoint default")
	}
	for _, path := range []string{"pause", "api/pause"} {
		equal(t, "a cross-site "+path, fetch(t, "POST", base+path, "name=app", append(form, "Sec-Fetch-Site", "cross-site")...).status, 403)
		equal(t, "an old browser's", fetch(t, "POST", base+path, "name=app", append(form, "Origin", "https://evil.example")...).status, 403)
		equal(t, "by GET", fetch(t, "GET", base+path+"?name=app", "", form...).status, 405)
	}
	equal(t, "warnings", n.warnings(), "")
	contains(t, "a wrong password", n.fails("status --user admin:no --url", base), "did not accept the credentials")

	laptop := startApp(t, "developer")
	n.background("replay --follow --all --to " + laptop.address + " --url " + strings.Replace(base, "//", "//admin:pw@", 1))
	n.accept("b")
	laptop.await("b", 1)

	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Header()["Remote-User"] = r.Header["Cookie"] }))
	defer gate.Close()
	n.reload("", site+"forward_auth /ops/* "+gate.URL+" {\nuri /\ncopy_headers Remote-User\n}\nbonafide_inspector /ops {\nuser {header.Remote-User}\nread_only\n}")
	equal(t, "a user that the client made up", fetch(t, "GET", base, "", "Remote-User", "admin").status, 403)
	lacks(t, "a read-only page", fetch(t, "GET", base+"event?id=a", "", "Cookie", "dana").body, `action="replay"`, `action="preview"`)
	contains(t, "a read-only API", n.fails("pause app --url", base, "--header", "Cookie: dana"), "read_only")
	equal(t, "a read-only action", fetch(t, "POST", base+"pause?name=app", "", "Cookie", "dana").status, 403)
	equal(t, "exit status with a follower connected", n.Stop(), 0)
}

func TestMetricsSurviveReloadsAndMatchTheAlerts(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app")))
	n.accept("a")
	n.awaitDrained()
	n.pause("app")
	n.reload("", hook(a.deliver("app", "ordered")))
	n.expect("202 accepted", webhook{id: "b", body: `{"type":"a.label.from.outside"}`})
	n.expect("401 bad_signature", webhook{id: "c", signers: "thief"})
	metrics := n.admin("/metrics")
	contains(t, "metrics", metrics,
		`caddy_bonafide_requests_total{endpoint="default",outcome="accepted"} 2`, `caddy_bonafide_requests_total{endpoint="default",outcome="bad_signature"} 1`,
		`caddy_bonafide_attempts_total{destination="app",endpoint="default",result="delivered"} 1`, `caddy_bonafide_backlog{destination="app",endpoint="default"} 1`)
	lacks(t, "metrics", metrics, "from.outside")
	contains(t, "metrics", metrics, regexp.MustCompile(`caddy_bonafide_\w+`).FindAllString(read(t, rig.Path("examples", "alerts.yml"))+read(t, rig.Path("docs", "operations.md")), -1)...)

	must(t, rig.Need("promtool"))
	for _, command := range []string{"promtool check rules alerts.yml", "promtool test rules alerts_test.yml"} {
		_, err := rig.Run(rig.Path("examples"), strings.Fields(command)...)
		must(t, err)
	}
}
