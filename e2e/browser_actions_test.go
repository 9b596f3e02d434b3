package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// postPage sends a form to the inspector as its user, and does not follow a redirect.
func (n *node) postPage(page, form string) reply {
	n.t.Helper()
	return fetch(n.t, "POST", "http://"+n.Address+"/ops/"+page, form, "Authorization", credentials, "Content-Type", "application/x-www-form-urlencoded")
}

func TestBrowserMendsFailures(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, crm := startApp(t, "sender"), startApp(t, "sender")
		a.set(func(_ http.ResponseWriter, r *request) int {
			if strings.HasPrefix(r.id, "invalid") {
				return 422
			}
			return 500
		})
		n := start(t, global(store), hook(a.deliver("app", "retry_for 1ms"), crm.deliver("crm"))+basicAuth(t)+"bonafide_inspector /ops")
		n.accept("broken0", "broken1", "broken2", "invalid0", "invalid1")
		n.awaitDrained()
		v := newViewer(t, n)
		const brokenGroup, counts = `[id="group-default/app/500"] `, `["delivered", "waiting", "refused"].map(id => id + "=" + document.getElementById(id).innerText)`

		v.open("failed")
		v.await(`document.getElementById("groups").innerText`, "500 Internal Server Error\tdefault/app\t3", "422 Unprocessable Entity\tdefault/app\t2")
		v.filter("status", "4xx")
		v.follow("#discard-ticked")
		v.see("No event is ticked")
		equal(t, "the form", v.filters(), "status=4xx")
		v.press(`[aria-label="Tick invalid0"]`)
		v.follow("#discard-ticked")
		v.see("Discard 1 event?", "invalid0")
		v.follow("#confirm")
		v.see("Discard of 1 event")
		equal(t, "the ticked event", n.event("invalid0").State, "discarded")

		// The app still refuses them, and one more fails while the preview is read.
		v.open("failed")
		v.follow(brokenGroup + `[value="replay"]`)
		v.see("Replay 3 events?")
		n.accept("broken_late")
		n.awaitState("broken_late", "failed")
		late := len(a.seen("broken_late"))
		v.follow("#confirm")
		v.see("Ended, with 3 deliveries refused")
		v.await(counts, "delivered=0,waiting=0,refused=3")
		equal(t, "requests for the late event", len(a.seen("broken_late")), late)

		a.set(always(204))
		n.pause("app")
		v.open("failed")
		v.follow(brokenGroup + `[value="replay"]`)
		v.follow("#confirm")
		v.await(counts, "delivered=0,waiting=4,refused=0")
		v.follow("#cancel")
		v.see("Cancelled.")
		equal(t, "failed after the cancel", len(n.events("state=failed")), 5)

		v.open("failed?status=500")
		v.follow("#replay-all")
		v.follow("#confirm")
		v.see("Under way")
		n.resume("app")
		v.see("All were delivered")
		v.await(counts, "delivered=4,waiting=0,refused=0")
		equal(t, "what the app took", len(a.taken()), 4)
		equal(t, "requests to the destination that had them", len(crm.seen("")), 6)

		// An older event comes into the selection while the preview is read.
		v.open("events?state=discarded")
		v.follow("#erase-all")
		v.see("Erase 1 event?")
		n.cli("discard --state failed")
		v.follow("#confirm")
		v.see("nothing was erased")

		v.open("events")
		v.filter("contains", "CUSTOMER-OF-ENV_INVALID1")
		v.follow("#erase-all")
		v.see("Erase 1 event?", "cannot be undone")
		v.follow("#confirm")
		v.see("Erase of 1 event")
		equal(t, "the event that was found", n.event("invalid1").State, "erased")
		equal(t, "erased events", len(n.events("state=erased")), 1)

		v.open("activity")
		v.see("Erase of 1 event", "contains=…", "Cancel of 4 events", "Discard of 1 event", "0 delivered, 0 waiting, 3 refused")
		lacks(t, "the activity and the log", v.evaluate("document.body.innerHTML")+n.log(), "CUSTOMER-OF")
	})
}

func TestInspectorReplaysOnceForTwoClicks(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(func(http.ResponseWriter, *request) int {
		time.Sleep(300 * time.Millisecond)
		return 204
	})
	n := start(t, "", hook(a.deliver("app"))+basicAuth(t)+"bonafide_inspector /ops")
	n.accept("a")
	n.awaitDrained()
	id := regexp.MustCompile(`act_\w+`).FindString(n.postPage("preview", "id=a&do=replay").body)
	click := func() {
		if location := n.postPage("replay", "id=a&action="+id).header.Get("Location"); location != "action?id="+id {
			t.Errorf("a click led to %q", location)
		}
	}
	var clicks sync.WaitGroup
	clicks.Go(click)
	clicks.Go(click)
	clicks.Wait()
	a.await("a", 2)
	n.awaitDrained()
	click()
	n.awaitDrained()
	equal(t, "requests", len(a.seen("a")), 2)
}

func TestInspectorActsOnNoMoreThanWasListed(t *testing.T) {
	t.Parallel()
	a, down := startApp(t, "sender"), newApp(t, "sender")
	site := hook(a.deliver("app"), down.deliver("crm", "events envelope.completed", "retry_for 2s", "ordered")) + basicAuth(t)
	n := start(t, "", site+"bonafide_inspector /ops")
	n.accept(numbered("evt_", 30)...)
	n.accept("typed_other")
	n.awaitDrained()
	page := func(path string) string {
		return fetch(t, "GET", "http://"+n.Address+"/ops/"+path, "", "Authorization", credentials).body
	}
	contains(t, "the Failed page", page("failed"), "the destination was down until retry_for ended")
	lacks(t, "the Failed page", page("failed"), "not tried yet")
	contains(t, "a preview from a list", n.postPage("preview", "do=replay&destination=crm&back="+url.QueryEscape("events?destination=crm")).body, "Replay 30 events?")

	for _, attempt := range []string{"replay ", "erase before=99", "erase state=failed", "discard state=failed", "discard before=99&state=failed&stauts=500"} {
		action, form, _ := strings.Cut(attempt, " ")
		equal(t, attempt, n.postPage(action, form).status, 400)
	}
	n.reload("", site+"bonafide_inspector /ops {\nread_only\n}")
	for _, action := range []string{"replay", "discard", "erase", "cancel"} {
		equal(t, "a read-only "+action, n.postPage(action, "state=failed&before=99").status, 403)
	}
	lacks(t, "a read-only list", page("failed"), `action="preview"`, "checkbox")
	activity := page("activity")
	equal(t, "refusals on record", fmt.Sprint(strings.Count(activity, "Its parameters are wrong"), strings.Count(activity, "The inspector is read-only")), "5 4")
	equal(t, "events that are still failed", len(n.events("state=failed")), 30)
}
