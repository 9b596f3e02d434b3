package e2e

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
)

// confirmationOf returns the form that a preview's button posts.
func confirmationOf(page string) string {
	form := url.Values{}
	for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		form.Add(field[1], html.UnescapeString(field[2]))
	}
	return form.Encode()
}

func TestConfirmationLeavesOutWhatFailedAfterItsPreview(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, release := startApp(t, "sender"), make(chan struct{})
		a.set(func(_ http.ResponseWriter, r *request) int {
			if r.id == "slow" {
				<-release
			}
			return 500
		})
		site := hook(a.deliver("app", "retry_for 1ms"), startApp(t, "sender").deliver("crm"))
		n := start(t, global(store), site+basicAuth(t)+"bonafide_inspector /ops")
		n.accept("first", "slow", "last")
		n.awaitState("first", "failed")
		n.awaitState("last", "failed")
		replaying := n.postPage("preview", "do=replay&state=failed").body
		discarding := n.postPage("preview", "do=discard&state=failed").body
		close(release)
		contains(t, "the previews", replaying+discarding, "Replay 2 events?", "Discard 2 events?")
		n.awaitDrained()

		equal(t, "the replay", n.postPage("replay", confirmationOf(replaying)).status, 303)
		a.await("first", 2)
		a.await("last", 2)
		n.awaitDrained()
		equal(t, "requests for the one that failed late", len(a.seen("slow")), 1)
		equal(t, "the discard", n.postPage("discard", confirmationOf(discarding)).status, 303)
		equal(t, "still failed", printedIDs(n.cli("events --json --state failed")), "slow")

		equal(t, "an empty list", n.postPage("discard", "state=failed&before=9&previewed=").status, 400)
		contains(t, "a destination that has them all", n.postPage("preview", "do=discard&destination=crm").body, "Nothing to discard")
	})
}

func TestReplayCancelledDuringItsSearchSendsNothing(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook("max_body 8MiB", a.deliver("app")))
	slowToSearch, ids := gzipped(t, strings.Repeat("é", 2<<20)), numbered("evt_", 30)
	for _, id := range ids {
		n.expect("202 accepted", webhook{id: id, body: slowToSearch})
	}
	n.awaitDrained()
	n.background("replay --contains É")
	var id string
	eventually(t, "it is searching", func() bool {
		id = regexp.MustCompile(`act_\w+`).FindString(n.admin("/bonafide/activity"))
		return id != ""
	})
	equal(t, "cancelling", n.postAdmin("cancel", url.Values{"id": {id}}).status, 200)
	contains(t, "its end", n.fails("activity --follow", id), "ended as cancelled")
	equal(t, "events scheduled", n.actionByID(id).Events, 0)
	equal(t, "requests", len(a.seen("")), len(ids))
}

func TestCancelKeepsAndCountsWhatWasPending(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app")))
	n.pause("app")
	n.accept("a", "b")
	id := n.startReplay("--all")
	n.cli("replay --cancel", id)
	action := n.actionByID(id)
	equal(t, "the outcome", action.Outcome, operator.Stopped)
	equal(t, "the counts", *action.Replay, operator.ReplayCounts{Waiting: 2})
	n.resume("app")
	n.awaitDrained()
	equal(t, "what the app took", len(a.taken()), 2)
}

func TestActivityOfExportsAndManyReplays(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(startApp(t, "sender").deliver("app")))
	n.cli("export --redact --keep data.dana --type dana@example.com")
	contains(t, "a secret given as a fingerprint", n.fails("export --signed-by whsec_pasted"), "8 hex digits")
	contains(t, "the activity", n.cli("activity"), "redacted except for 1 path")
	lacks(t, "the activity and the log", n.cli("activity --json")+n.log(), "dana", "whsec_pasted")

	n.fails("replay --cancel act_absent")
	lacks(t, "a refused cancel", n.cli("activity --json"), `"selection":"all"`)

	const replays = 650
	for range replays {
		n.postAdmin("replay", url.Values{"id": {"absent"}})
	}
	if kept := strings.Count(n.admin("/bonafide/activity"), `"action":"replay"`); kept == replays {
		t.Fatalf("all %d refused replays are kept", kept)
	}
}
