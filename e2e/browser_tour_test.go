package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestInspectorInABrowser(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(func(w http.ResponseWriter, r *request) int {
		if r.Header.Get("Bonafide-Replay") == "" && strings.HasPrefix(r.id, "evt_failing") {
			http.Error(w, "could not save "+markup, http.StatusInternalServerError)
			return 0
		}
		return 204
	})
	n := start(t, "", hook(a.deliver("app", "retry_for 1s"))+basicAuth(t)+"bonafide_inspector /ops")
	v := newViewer(t, n)

	v.open("events")
	v.see("No event has arrived yet")
	for i, second := range []int{1, 3, 2} {
		id := fmt.Sprint("evt_story", i)
		n.expect("202 accepted", webhook{id: id, body: payload(id, []string{"", "envelope.created", "recipient.signed", "envelope.completed"}[second], "env_story", second)})
	}
	n.try(webhook{id: "evt_story0"})
	n.try(webhook{id: "evt_forged", signers: "thief"})
	n.accept("evt_failing2", "evt_failing3")
	n.expect("202 accepted", webhook{id: "evt_failing1", body: fmt.Sprintf(
		`{"type":%[1]q,"data":{"envelope":{"id":"env_markup","externalId":"לקוח 42","metadata":{%[1]q:%[1]q,"title":"חוזה (v2) עם Acme!"}},"values":{"name":"private words"}}}`, markup)})
	v.see("6 new events")
	n.awaitDrained()

	v.evaluate(`document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "/", bubbles: true}))`)
	v.do(chromedp.KeyEvent("customer-of-env_story\r"))
	v.see("Events for customer-of-env_story")
	v.follow(`a[href="envelope?id=env_story"]`)
	v.see("arrived late")
	timeline := v.evaluate(`[...document.querySelectorAll(".timeline > li")].map(li => li.innerText.match(/\w+\.\w+|1 duplicate|arrived late/g))`)
	equal(t, "the timeline", timeline, "envelope.created,1 duplicate,recipient.signed,arrived late,envelope.completed")

	for _, page := range []string{
		"", "events", "event?id=evt_failing1", "event?id=evt_story1", "envelope?id=env_story", "failed", "refusals", "event?id=absent",
		"preview?state=failed", "preview?state=failed&do=discard", "preview?state=failed&do=erase",
	} {
		v.open(page)
		v.checkLooks(page)
	}

	v.open("event?id=evt_failing1")
	contains(t, "the payload", v.evaluate(`document.getElementById("payload").innerText`), "</pre><script>", "חוזה (v2) עם Acme!")
	lacks(t, "the page", v.evaluate("document.documentElement.outerHTML"), "private words")
	v.follow("#reveal")
	v.see("private words", "could not save "+markup)
	v.follow("#replay")
	v.see("All were delivered")
	v.checkLooks("action")
	equal(t, "its state", n.event("evt_failing1").State, "delivered")

	v.open("")
	v.follow("#toggle-default-app")
	v.see("default/app is paused")
	v.open("activity")
	v.see("Pause", "Replay of 1 event", "Reveal of 1 event", "admin")
	v.checkLooks("activity")
}
