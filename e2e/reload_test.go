package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func TestABacklogCannotBeLeftBehind(t *testing.T) {
	t.Parallel()
	a := newApp(t, "sender")
	n := start(t, "", hook(a.deliver("app")))
	n.accept("a")
	for _, globals := range []string{"", global("retention 1d")} {
		contains(t, "the reload's error", fmt.Sprint(n.tryReload(globals, "respond 200")), "cannot be removed while a backlog of 1 event", "discard")
		n.expect("202 duplicate", webhook{id: "a"})
	}
	a.up()
	n.awaitDrained()

	// A load that fails for another reason leaves the gateway taking events.
	contains(t, "a port in use", fmt.Sprint(n.tryReload("", "respond 200\n}\nhttp://"+a.address+" {\nrespond 200")), "address already in use")
	eventually(t, "events are taken again", func() bool { return n.try(webhook{id: "a"}).String() == "200 duplicate" })
	must(t, n.Configure("", "respond 200"))
	_, err := n.Do("reload")
	must(t, err)
	n.expect("200", webhook{id: "b"})
}

func TestMetricsSurviveAFailedReload(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app")))
	n.accept("a")
	for _, broken := range []string{"tls missing.pem missing.key\n" + hook(), "@bad path_regexp (\nrespond @bad 200", hook("secret {env.UNSET}")} {
		if n.tryReload("", "respond 404\n}\nlocalhost:"+rig.Port(rig.FreeAddress())+" {\n"+broken) == nil {
			t.Fatalf("this loaded: %s", broken)
		}
		contains(t, "metrics", n.admin("/metrics"), `caddy_bonafide_requests_total{endpoint="default",outcome="accepted"} 1`)
	}
}

func TestTheDefaultStoreIsBesideTheCertificates(t *testing.T) {
	t.Parallel()
	site := hook(startApp(t, "sender").deliver("app"))
	volume := t.TempDir()
	n := start(t, "storage file_system "+volume, site)
	equal(t, "a new store", n.status().Store.Name, filepath.Join(volume, "bonafide"))

	old := start(t, "", site)
	old.accept("a")
	old.Stop()
	old.start("storage file_system "+t.TempDir(), site)
	equal(t, "an existing store", old.status().Store.Name, old.StoreDir())
	equal(t, "its events", len(old.events("")), 1)
}

// Every test that reloads leans on this.
func TestEveryRequestAfterAReloadIsAnswered(t *testing.T) {
	t.Parallel()
	site := hook() + "respond 204"
	n := start(t, "", site)
	for _, id := range numbered("evt_", 25) {
		n.reload("", site)
		n.expect("204 delivered", webhook{id: id})
		n.event(id)
	}
}
