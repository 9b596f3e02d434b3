package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func TestASiteFallbackSparesTheInspectorAndItsLogin(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	write(t, filepath.Join(root, "index.html"), "the site")
	site := hook("deliver app localhost:1") + "root * " + root + "\nfile_server\n"
	n := start(t, "", site)
	get := func(path string, headers ...string) reply {
		return fetch(t, "GET", "http://"+n.Address+path, "", headers...)
	}
	login := []string{"Authorization", credentials}

	const tryFiles, plain = "try_files {path} /index.html\n", "bonafide_inspector /ops\n"
	for _, routes := range []string{
		tryFiles + plain,
		tryFiles + block("handle_path /ops/*", "bonafide_inspector"),
		tryFiles + "@ops path /ops/*\nbonafide_inspector @ops\n",
		"try_files {path} /index.html?{query}&p={path}\n" + plain,
		"rewrite * /index.html\n" + plain,
		"@absent not file\nrewrite @absent /index.html\n" + plain,
		"@page not path /assets/*\nrewrite @page /index.html\n" + plain,
	} {
		n.reload("", site+basicAuth(t)+routes)
		contains(t, routes+"a page", get("/ops/events", login...).body, "Bona Fide webhooks")
		contains(t, routes+"the API", get("/ops/api/status", login...).body, `"endpoints"`)
		for _, path := range []string{"/ops/", "/ops/events", "/ops/api/events", "/ops/api/backup"} {
			equal(t, routes+"without a login, "+path, get(path).status, 401)
		}
		for _, path := range []string{"/some/page", "/opsx", "/ops/../ops/events", "/ops/%2e%2e/ops/events"} {
			equal(t, routes+path, get(path).body, "the site")
		}
	}
	n.accept("still_verified")

	n.reload("", site+strings.Replace(basicAuth(t), "/ops/*", "/index.html", 1)+tryFiles+plain)
	equal(t, "a user of the page that it falls back to", get("/ops/api/events", login...).status, 403)

	gate := block("forward_auth /ops/* "+startGate(t), "uri /", "copy_headers X-Login>Remote-User")
	n.reload("", site+tryFiles+gate+block("bonafide_inspector /ops", "user {header.Remote-User}"))
	contains(t, "behind forward_auth", get("/ops/", "Cookie", "dana").body, "dana")
	equal(t, "a user that the client made up", get("/ops/", "Remote-User", "dana").status, 401)

	// A site with a host name has its routes one level down, and does not affect its neighbour.
	named := "}\nhttp://site:" + rig.Port(n.Address) + " {\n"
	n.reload("", site+tryFiles+named+"rewrite * /absent\nrespond 404\n"+basicAuth(t)+plain)
	equal(t, "at a named site", n.rawStatus("GET", "/ops/events", "Authorization: "+credentials), 200)
	equal(t, "there, without a login", n.rawStatus("GET", "/ops/events"), 401)
	equal(t, "at its neighbour", get("/ops/events", login...).body, "the site")

	// These mean to hide it.
	for _, routes := range []string{
		"rewrite /ops/api/* /index.html\n" + plain,
		"@outside not remote_ip 192.0.2.0/24\nrewrite @outside /index.html\n" + plain,
		"@rest not path /ops/events\nrewrite @rest /index.html\n" + plain,
		tryFiles + block("@office", "path /ops/*", "remote_ip 192.0.2.0/24") + "bonafide_inspector @office\n",
	} {
		n.reload("", site+basicAuth(t)+routes)
		equal(t, routes, get("/ops/api/events", login...).body, "the site")
	}
	viewer := block("bonafide_inspector /ops/view", "read_only")
	n.reload("", site+basicAuth(t)+"rewrite * /ops/view{uri}\n"+plain+viewer)
	contains(t, "a site that is all one inspector", get("/events", login...).body, "read-only")
	equal(t, "the other inspector", get("/ops/events", login...).status, 404)
}
