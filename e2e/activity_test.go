package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
)

func (n *node) actionByID(id string) operator.Action {
	n.t.Helper()
	return decodeLines[operator.Action](n.t, n.cli("activity --json", id))[0]
}

func (n *node) startReplay(selection string) (actionID string) {
	n.t.Helper()
	return regexp.MustCompile(`act_\w+`).FindString(n.cli("replay --no-wait " + selection))
}

func TestSimultaneousReplaysSendOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, ids := startApp(t, "sender"), numbered("evt_", 30)
		n := start(t, global(store), hook(a.deliver("app")))
		n.accept(ids...)
		n.awaitDrained()
		scheduled := make(chan struct{})
		a.set(func(http.ResponseWriter, *request) int { <-scheduled; return 204 })
		var replays sync.WaitGroup
		for range 4 {
			replays.Go(func() { n.postAdmin("replay", url.Values{"all": {"true"}, "wait": {"0s"}}) })
		}
		replays.Wait()
		close(scheduled)
		n.awaitDrained()
		equal(t, "repeats", a.audit(ids), len(ids))
		delivered := 0
		for _, action := range decodeLines[operator.Action](t, n.cli("activity --json")) {
			delivered += action.Replay.Delivered
		}
		equal(t, "deliveries that the replays count", delivered, len(ids))
	})
}

func TestFollowAndCancelAReplay(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a := startApp(t, "sender")
		a.set(func(_ http.ResponseWriter, r *request) int { return map[string]int{"good": 204, "bad": 422}[r.id] })
		n := start(t, global(store), hook(a.deliver("app", "retry_for 1ms")))
		n.accept("good", "bad")
		n.awaitDrained()
		sent := len(a.seen(""))

		n.cli("pause --all")
		id := n.startReplay("--all")
		n.Kill()
		n.restart()
		equal(t, "while paused", *n.actionByID(id).Replay, operator.ReplayCounts{Waiting: 2})
		contains(t, "cancelling", n.cli("replay --cancel", id), "2 withdrawn")
		contains(t, "cancelling again", n.fails("replay --cancel", id), "already ended, as cancelled")
		n.cli("resume --all --endpoint default")
		equal(t, "the delivered one", n.event("good").State, "delivered")
		equal(t, "the failed one", n.event("bad").State, "failed")
		equal(t, "requests", len(a.seen("")), sent)

		n.pause("app") // or --no-wait might already see the refusal, and fail
		id = n.startReplay("--all")
		n.resume("app")
		contains(t, "a replay that the app refuses", n.fails("activity --follow", id), "failed: 1 delivered, 0 waiting, 1 refused\n")
		a.set(always(204))
		contains(t, "one that it takes", n.cli("activity --follow", n.startReplay("--state failed")), "done: 1 delivered, 0 waiting, 0 refused\n")
	})
}

func TestActivityIsKeptAndImpersonal(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		n := start(t, "debug\n"+global(store), "log\n"+hook(startApp(t, "sender").deliver("app"))+basicAuth(t)+"bonafide_inspector /ops {\nread_only\n}")
		n.expect("202 accepted", webhook{id: "a", body: `{"mail":"dana@example.com"}`})
		n.awaitDrained()
		inspector := " --user admin:pw --url http://" + n.Address + "/ops"
		n.cli("export --contains dana@example.com" + inspector)
		n.fails("discard --contains dana@example.com" + inspector)
		n.fails("replay dana@example.com")
		n.cli("replay --where mail=dana@example.com")
		n.pause("app")
		n.cli("erase --yes --contains dana@example.com")
		n.Kill()
		n.restart()

		story := func(args ...string) string {
			text := n.cli("activity --json", args...)
			lacks(t, "the activity", text, "dana")
			var lines []string
			for _, action := range decodeLines[operator.Action](t, text) {
				lines = append(lines, fmt.Sprint(action.User, " ", action.Kind, " ", action.Outcome, " ", action.EventIDs))
			}
			return strings.Join(lines, "; ")
		}
		const want = "admin export done [a]; admin discard refused []; admin endpoint replay refused []; " +
			"admin endpoint replay done [a]; admin endpoint pause done []; admin endpoint erase done [a]"
		equal(t, "after a crash", story(), want)

		backup, restored := filepath.Join(n.Dir, "backup"), filepath.Join(n.Dir, "restored")
		n.cli("backup", backup)
		n.cli("restore", backup, "--store", restored)
		me, err := user.Current()
		must(t, err)
		contains(t, "in a restored store", story("--store", restored), want, "admin endpoint backup", me.Username+" restore done")
		lacks(t, "the log", n.log(), "dana")
	})
}
