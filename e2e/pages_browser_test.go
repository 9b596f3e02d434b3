package e2e

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// awaitRefreshes waits until the open page has asked the gateway so many times.
func (v *viewer) awaitRefreshes(times string) {
	v.t.Helper()
	v.await(`performance.getEntriesByType("resource").filter(entry => entry.initiatorType == "fetch").length >= `+times, "true")
}

func TestAnEventIsMendedFromItsPage(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		billing, crm := startApp(t, "sender"), startApp(t, "sender")
		crm.set(always(500))
		n := start(t, global(store), hook("max_body 4MiB", billing.deliver("billing"), crm.deliver("crm", "retry_for 1s"))+inspected(t))
		v := newViewer(t, n)
		n.accept("mended", "dropped")
		n.expect("202 accepted", webhook{id: "large", body: `{"data":{"pad":"` + strings.Repeat("x", 3<<20) + `","values":{"name":"Dana"}}}`})
		n.awaitDrained()

		v.open("event?id=mended")
		v.see("Replay to crm", "answer is hidden")
		v.checkLooks("event")
		v.evaluate(`document.getElementById("reveal").focus()`)
		v.awaitRefreshes("1")
		v.do(chromedp.KeyEvent("\r"))
		v.see("the app's complaint", "חתימה סודית")
		v.checkLooks("event revealed")
		v.awaitRefreshes("2")
		equal(t, "reveals", n.reveals(), 1)

		crm.set(always(204))
		v.follow("#hide")
		v.follow("#replay")
		v.see("All were delivered")
		equal(t, "requests to billing", len(billing.seen("mended")), 1)
		v.open("event?id=mended")
		equal(t, "the main button, once all have it", v.evaluate(`document.getElementById("replay")`), "null")
		toCRM := len(crm.seen("mended"))
		v.follow("#again-billing")
		v.see("All were delivered")
		equal(t, "requests to billing", len(billing.seen("mended")), 2)
		equal(t, "requests to crm", len(crm.seen("mended")), toCRM)

		v.open("event?id=dropped")
		v.follow("#discard")
		v.see("Discard 1 event?")
		v.follow("#confirm")
		n.awaitState("dropped", "discarded")
		v.open("event?id=dropped")
		v.follow("#erase")
		v.see("Erase 1 event?")
		v.follow("#confirm")
		v.open("event?id=dropped")
		v.see("This payload is erased")

		v.open("event?id=large")
		v.follow("#reveal")
		v.await(`document.querySelector("#payload > div").innerText`, "Dana")
	})
}

func TestProblemsAreMendedFromTheOverview(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(always(500))
	other := block("bonafide_webhooks /other", "name other", "secret {env.SECRET}", a.deliver("app", "retry_for 1s"))
	n := start(t, "", hook("name main", a.deliver("app", "retry_for 1s"))+other+inspected(t))
	v := newViewer(t, n)
	n.accept("a", "b")
	n.expect("202 accepted", webhook{id: "a", target: "/other"})
	n.awaitDrained()
	n.pause("main/app")
	a.set(always(204))
	const failed, paused = `[id^="problem-deliveries_failed/main/"] `, `[id^="problem-destination_paused/"] `

	v.open("envelope?id=env_a")
	v.see("At main", "At other")
	v.checkLooks("envelope at two endpoints")
	v.open("")
	v.follow("#range-week")
	v.see("7 days ago")
	v.checkLooks("overview with problems")
	lacks(t, "the overview", v.evaluate("document.body.innerText"), "caddy bonafide")
	v.follow("#total-accepted")
	v.expectRows("a b a")
	v.open("")
	v.follow(failed + "a")
	v.expectRows("b a")

	v.open("")
	v.follow(paused + "button")
	lacks(t, "warnings", n.warnings(), "paused")
	v.follow(failed + "[value=replay]")
	v.see("Replay 2 events?")
	v.follow("#confirm")
	v.see("All were delivered")
	v.open("")
	v.follow("[value=discard]")
	v.see("Discard 1 event?")
	v.follow("#confirm")
	equal(t, "warnings", n.warnings(), "")
}
