package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExportReplaysOfflineIntoExpress(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(startApp(t, "sender").deliver("app")))
	for i, id := range []string{"evt_1", "evt_2", "evt_3"} {
		n.expect("202 accepted", webhook{id: id, body: payload(id, "recipient.signed", []string{"env_a", "env_b"}[i%2], i)})
	}
	write(t, filepath.Join(n.Dir, "export"), n.cli("export --envelope env_a"))
	n.Stop()

	express, address := startExpress(t, "developer")
	n.cli("replay --file export --to", address)
	n.cli("replay evt_2 --to", address, "--store", n.StoreDir())
	eventually(t, "Express has logged them in order", func() bool {
		return strings.HasSuffix(strings.ReplaceAll(express.Output(), " \"recipient.signed\"\n", ", "), "received evt_1, received evt_3, received evt_2, ")
	})
}

func TestFollowMissesNothing(t *testing.T) {
	t.Parallel()
	production, laptop := startApp(t, "sender"), newApp(t, "developer")
	n := start(t, "", hook(production.deliver("app")))
	n.accept("before")
	follower, tail := n.background("replay --follow --to "+laptop.address), n.background("events --follow")
	eventually(t, "both are connected", func() bool {
		return strings.Contains(follower.Output(), "Connected") && strings.Contains(tail.Output(), "Connected")
	})

	tr := startTraffic(t, 2, n)
	eventually(t, "it waits for the app", func() bool { return strings.Contains(follower.Output(), "Waiting for the app") })
	laptop.up()
	for _, interrupt := range []func(){
		func() { n.reload("", hook(production.deliver("app"))) },
		func() { equal(t, "exit status", n.Stop(), 0); n.restart() },
		func() {
			n.Kill()
			eventually(t, "it says so", func() bool { return strings.Contains(follower.Output(), "Disconnected") })
			n.restart()
		},
	} {
		tr.advance(t, 40)
		interrupt()
	}
	tr.advance(t, 40)
	ids := tr.stop()
	eventually(t, "they have all", func() bool {
		return len(laptop.taken()) >= len(ids) && strings.Count(tail.Output(), " env_evt_") >= len(ids)
	})
	equal(t, "repeats", laptop.audit(ids), 0)
	equal(t, "sent from before it began", len(laptop.seen("before")), 0)
	equal(t, "exit status on Ctrl-C", follower.Signal(os.Interrupt), 0)
}

func TestActionsReachNoFurtherThanAsked(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook("mode live", a.deliver("app")))
	n.expect("422 wrong_mode", webhook{id: "test", body: `{"type":"envelope.completed","testMode":true}`})
	contains(t, "a replay to a named destination", n.fails("replay test --destination app"), "it is a test event")
	equal(t, "what the app got", len(a.seen("")), 0)

	n.pause("app")
	n.accept("waiting")
	for _, form := range []string{"all=no", "all=false", "state=pending&endpoint=+"} {
		equal(t, "discard with "+form, fetch(t, "POST", "http://"+n.Admin+"/bonafide/discard?"+form, "").status, 400)
	}
	equal(t, "still waiting", len(n.events("state=pending")), 1)
	n.cli("export")
	n.awaitOutput(`"action":"export"`)
}
