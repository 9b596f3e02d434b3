package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func newBrowser(t *testing.T) context.Context {
	must(t, rig.Need("chromium"))
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))
	ctx, cancelTimeout := context.WithTimeout(context.Background(), 4*time.Minute)
	ctx, cancelAllocator := chromedp.NewExecAllocator(ctx, options...)
	ctx, cancelBrowser := chromedp.NewContext(ctx)
	t.Cleanup(func() { cancelBrowser(); cancelAllocator(); cancelTimeout() })
	return ctx
}

var screenshots = flag.String("screenshots", "", "folder to save the inspector's pages in")

const markup = `<img src=x onerror="document.title='owned'"></pre><script>document.title='owned'</script>`

func TestInspectorInABrowser(t *testing.T) {
	t.Parallel()
	browser, a := newBrowser(t), startApp(t, "sender")
	a.set(func(w http.ResponseWriter, r *request) int {
		if r.Header.Get("Bonafide-Replay") == "" && strings.HasPrefix(r.id, "evt_failing") {
			http.Error(w, "could not save "+markup, http.StatusInternalServerError)
			return 0
		}
		return 204
	})
	n := start(t, "", hook(a.deliver("app", "retry_for 1s"))+basicAuth(t)+"bonafide_inspector /ops")
	base := "http://admin:pw@" + n.Address + "/ops/"
	do := func(steps ...chromedp.Action[chromedp.Void]) {
		t.Helper()
		must(t, chromedp.Do(browser, steps...))
	}
	evaluate := func(expression string) string {
		text, _ := chromedp.Run(browser, chromedp.Evaluate[string]("String("+expression+")")) // it fails while a page loads
		return text
	}
	see := func(text string) {
		t.Helper()
		var page string
		rig.Until(30*time.Second, func() bool {
			page = evaluate("document.readyState == 'complete' && document.body.innerText")
			return strings.Contains(page, text)
		})
		contains(t, "the page", page, text)
	}
	// A click from within the page cannot miss an element that a live update has just replaced.
	click := func(selector string) {
		t.Helper()
		equal(t, "found "+selector, evaluate(fmt.Sprintf("(e => (e && setTimeout(() => document.querySelector(%[1]q).click()), !!e))(document.querySelector(%[1]q))", selector)), "true")
	}

	do(chromedp.Navigate(base + "events"))
	see("No event has arrived yet")
	for i, second := range []int{1, 3, 2} {
		id := fmt.Sprint("evt_story", i)
		n.expect("202 accepted", webhook{id: id, body: payload(id, []string{"", "envelope.created", "recipient.signed", "envelope.completed"}[second], "env_story", second)})
	}
	n.try(webhook{id: "evt_story0"})
	n.try(webhook{id: "evt_forged", signers: "thief"})
	n.accept("evt_failing2", "evt_failing3")
	n.expect("202 accepted", webhook{id: "evt_failing1", body: fmt.Sprintf(
		`{"type":%[1]q,"data":{"envelope":{"id":"env_markup","externalId":"לקוח 42","metadata":{%[1]q:%[1]q,"title":"חוזה (v2) עם Acme!"}},"values":{"name":"private words"}}}`, markup)})
	see("evt_failing1") // with no reload
	n.awaitDrained()

	evaluate(`document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "/", bubbles: true}))`)
	do(chromedp.KeyEvent("customer-of-env_story\r"))
	see("Events for customer-of-env_story")
	click(`a[href="envelope?id=env_story"]`)
	see("arrived late")
	timeline := evaluate(`[...document.querySelectorAll(".timeline li")].map(li => [...li.querySelectorAll(":scope > a, :scope > .badge")].map(e => e.innerText))`)
	equal(t, "the timeline", timeline, "envelope.created,delivered,1 duplicate,recipient.signed,delivered,arrived late,envelope.completed,delivered")

	for _, page := range []string{
		"", "events", "event?id=evt_failing1", "event?id=evt_story1", "envelope?id=env_story", "failed", "preview?all=1", "refusals", "event?id=absent",
	} {
		for look, width := range map[string]int64{"light": 1280, "dark": 1280, "phone": 375} {
			_, err := chromedp.Call(browser, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: strings.Replace(look, "phone", "light", 1)}},
			})
			must(t, err)
			do(chromedp.EmulateViewport(width, 600), chromedp.Navigate(base+page))
			equal(t, page+" fits, and has no element from a payload", evaluate(
				`[document.documentElement.scrollWidth <= innerWidth, document.querySelectorAll("main img, main script").length, document.title == "owned"]`), "true,0,false")
			equal(t, page+" is dark", evaluate(`getComputedStyle(document.body).backgroundColor`) == "rgb(15, 18, 25)", look == "dark")
			if *screenshots != "" {
				image, err := chromedp.Run(browser, chromedp.FullScreenshot(100))
				must(t, err)
				write(t, filepath.Join(*screenshots, regexp.MustCompile(`\W`).ReplaceAllString(look+"_"+page, "_")+".png"), string(image))
			}
		}
	}

	do(chromedp.Navigate(base + "event?id=evt_failing1"))
	see("could not save " + markup)
	contains(t, "the payload", evaluate(`document.getElementById("payload").innerText`), "</pre><script>", "חוזה (v2) עם Acme!")
	lacks(t, "the page", evaluate("document.documentElement.outerHTML"), "private words")
	click("#reveal")
	see("private words")
	click("#replay")
	see("Replay: 1 delivered")
	equal(t, "its state", n.event("evt_failing1").State, "delivered")

	do(chromedp.Navigate(base + "failed"))
	click("#replay-all")
	see("Replay 2 events?")
	equal(t, "failed during the preview", len(n.events("state=failed")), 2)
	click("#confirm")
	n.awaitState("evt_failing3", "delivered")
	see("Nothing has failed")

	do(chromedp.Navigate(base))
	click("#toggle-default-app")
	see("default/app is paused")
	contains(t, "the log", n.log(), `"action":"replay","user":"admin"`, `"action":"pause","user":"admin"`)
}
