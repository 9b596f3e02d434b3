package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

func TestBrowserFiltersAndSearches(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", "log\n"+hook(a.deliver("app"))+basicAuth(t)+"bonafide_inspector /ops")
	ids := numbered("evt_", 55)
	for _, id := range ids {
		n.expect("202 accepted", webhook{id: id, body: `{"type":"recipient.signed","data":{"envelope":{"externalId":"dana-4711"},"email":"Dana\u0040example.com"}}`})
	}
	n.expect("202 accepted", webhook{id: "trial", body: `{"type":"envelope.created","testMode":true}`})
	n.awaitDrained()
	slices.Reverse(ids)
	v := newViewer(t, n)
	_, err := chromedp.Call(v.browser, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"})
	must(t, err)

	t.Log("search text stays out of URLs, through paging, previews and Back")
	v.open("events")
	v.filter("contains", "dana@EXAMPLE.com", "where", "data.envelope.externalId=dana-4711", "destination", "app")
	v.expectRows(strings.Join(ids[:50], " "))
	v.follow("#older")
	v.expectRows(strings.Join(ids[50:], " "))
	v.follow("#erase-all")
	v.see("Erase 55 events?")
	v.back()
	v.see("evt_0", "Newest")
	equal(t, "the form after Back", v.filters(), "destination=app contains=dana@EXAMPLE.com where=data.envelope.externalId=dana-4711")
	v.follow("#rows .link")
	equal(t, "the form of an external id", v.filters(), "external_id=dana-4711")
	for pasted, rows := range map[string]int{"\u200f evt_7\u200b": 1, "\u2066dana-4711\u2069 ": 50, "dana@example.com": 0} {
		v.leave(fmt.Sprintf(`const box = document.getElementById("search"); box.value = %q; box.form.requestSubmit()`, pasted))
		equal(t, "rows for "+pasted, len(v.rows()), rows)
	}
	history, err := chromedp.Run(v.browser, chromedp.NavigationEntries())
	must(t, err)
	for _, entry := range history.Entries {
		lacks(t, "a URL", entry.URL, "dana")
	}
	contains(t, "the log", n.log(), `"uri":"/ops/events"`)
	lacks(t, "the log", n.log(), "dana")

	t.Log("the form agrees with the list")
	v.open("events")
	v.filter("mode", "test")
	v.expectRows("trial")
	v.filter("mode", "live", "status", "2xx")
	v.back()
	v.await(`location.search + "."`, "?mode=test.")
	v.see("trial")
	equal(t, "the form after Back", v.filters(), "mode=test")
	v.open("events?state=failed&state=delivered&id=evt_1&id=evt_2&endpoint=default&limit=1")
	equal(t, "the form of a link", v.filters(), "id=evt_1 id=evt_2 endpoint=default state=failed state=delivered limit=1")
	v.expectRows("evt_2")
	for query, message := range map[string]string{"since=yesterdy": "is not a time", "status=50": "is not a status", "destination=ap": `No destination is named "ap"`} {
		v.open("events?mode=test&" + query)
		v.see(message)
		contains(t, "the form", v.filters(), "mode=test", query)
	}
	v.open("events?stat=failed")
	v.see(`did you mean "state"?`)

	t.Log("times are in the viewer's zone")
	received := n.event("trial").ReceivedAt
	inTokyo := received.In(time.FixedZone("", 9*60*60))
	v.open("event?id=trial")
	v.see(inTokyo.Format(time.DateTime) + " UTC+09:00")
	v.open("events?mode=test&since=" + received.UTC().Format(time.RFC3339))
	v.see("Since (Asia/Tokyo)")
	equal(t, "a link's time", v.filters(), "mode=test since="+inTokyo.Format(time.DateTime))
	v.filter("since", inTokyo.Format("2006-01-02 15:04"))
	v.expectRows("trial")
	v.filter("since", inTokyo.Add(time.Minute).Format(time.DateTime)+" UTC+09:00")
	v.see("No event matches")
}

func TestBrowserStopsAndContinuesALongSearch(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(startApp(t, "sender").deliver("app"))+basicAuth(t)+"bonafide_inspector /ops")
	// Small to store and slow to search.
	haystack := gzipped(t, `{"type":"envelope.created","letters":[`+strings.Repeat(`"\u05d0",`, 200_000)+`""]}`)
	n.expect("202 accepted", webhook{id: "oldest", body: `{"email":"needle@example.com"}`})
	for _, id := range numbered("hay_", 150) {
		n.expect("202 accepted", webhook{id: id, body: haystack, headers: []string{"Content-Encoding: gzip"}})
	}
	n.expect("202 accepted", webhook{id: "newest", body: `{"email":"needle@example.com"}`})
	v := newViewer(t, n)
	v.open("events")
	v.filter("contains", "needle@")
	v.see("% searched", "Stop")
	v.press("#continue")
	v.see("Continue")
	progress := v.evaluate(`document.querySelector("progress").value`)
	time.Sleep(1500 * time.Millisecond)
	equal(t, "progress while stopped", v.evaluate(`document.querySelector("progress").value`), progress)
	v.expectRows("newest")
	n.cli("erase --type envelope.created --yes") // so that the rest is quick on any machine
	v.press("#continue")
	v.see("The search has ended: 2 found")
	v.expectRows("newest oldest")
}
