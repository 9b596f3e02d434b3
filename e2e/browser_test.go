package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var screenshots = flag.String("screenshots", "", "folder to save the inspector's pages in")

const markup = `<img src=x onerror="document.title='owned'"></pre><script>document.title='owned'</script>`

// chromium is one browser for all tests, as it is costly to start. It runs until stopChromium.
var (
	chromium     = sync.OnceValues(startChromium)
	stopChromium = func() {}
)

func startChromium() (context.Context, error) {
	program := "chromium-headless-shell" // the same engine, at much less cost
	if rig.Need(program) != nil {
		program = "chromium"
	}
	if err := rig.Need(program); err != nil {
		return nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WSURLReadTimeout(rig.Timeout),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-gpu", true))
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stopBrowser := chromedp.NewContext(ctx)
	stopChromium = func() {
		_ = chromedp.Cancel(ctx) // gracefully, so that none of its processes writes on
		stopBrowser()
		stopAllocator()
	}
	return ctx, chromedp.Do(ctx)
}

// newBrowser returns a window that shares no login, cache or history with another.
func newBrowser(t *testing.T) context.Context {
	ctx, err := chromium()
	must(t, err)
	ctx, closeWindow := chromedp.NewContext(ctx, chromedp.WithNewBrowserContext())
	t.Cleanup(closeWindow)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// viewer is a person with the inspector open in a browser. Its methods fail the test.
type viewer struct {
	t       *testing.T
	browser context.Context
	base    string
}

func newViewer(t *testing.T, n *node) *viewer {
	return &viewer{t: t, browser: newBrowser(t), base: "http://admin:pw@" + n.Address + "/ops/"}
}

func (v *viewer) do(steps ...chromedp.Action[chromedp.Void]) {
	v.t.Helper()
	must(v.t, chromedp.Do(v.browser, steps...))
}

func (v *viewer) open(page string) {
	v.t.Helper()
	v.do(chromedp.Navigate(v.base + page))
}

// evaluate returns "" while a page loads.
func (v *viewer) evaluate(expression string) string {
	text, _ := chromedp.Run(v.browser, chromedp.Evaluate[string]("String("+expression+")"))
	return text
}

// await waits until an expression has every part.
func (v *viewer) await(expression string, parts ...string) {
	v.t.Helper()
	eventuallyContains(v.t, expression, func() string {
		return v.evaluate("document.readyState == 'complete' && (" + expression + ")")
	}, parts...)
}

func (v *viewer) see(texts ...string) {
	v.t.Helper()
	v.await("document.body.innerText", texts...)
}

// press clicks an element that does not leave the page.
func (v *viewer) press(selector string) {
	v.t.Helper()
	v.await(fmt.Sprintf("document.querySelector(%q).click() ?? 'clicked'", selector), "clicked")
}

// leave runs a statement, and waits for the page that it leads to.
func (v *viewer) leave(statement string) {
	v.t.Helper()
	equal(v.t, statement, v.evaluate("(window.left = true, setTimeout(() => {"+statement+"}), 'ran')"), "ran")
	v.await("window.left ? 'the same page' : 'another page'", "another page")
}

func (v *viewer) follow(selector string) {
	v.t.Helper()
	v.await(fmt.Sprintf("document.querySelector(%q) && 'found'", selector), "found")
	v.leave(fmt.Sprintf("document.querySelector(%q).click()", selector))
}

// back returns to a page that may come from memory, so the caller must wait for what it expects.
func (v *viewer) back() { v.evaluate("setTimeout(() => history.back())") }

// filter fills in fields, given as names and values, and submits them.
func (v *viewer) filter(fields ...string) {
	v.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		v.await(fmt.Sprintf("document.forms.filters.elements[%q].value = %q", fields[i], fields[i+1]), fields[i+1])
	}
	v.follow("#filter")
}

// filters is what the form shows.
func (v *viewer) filters() string {
	return v.evaluate(`[...new FormData(document.forms.filters)].filter(([name, value]) => value && name != "zone").map(pair => pair.join("=")).join(" ")`)
}

// rows returns the ids of the listed events.
func (v *viewer) rows() []string {
	return strings.Fields(v.evaluate(`[...document.querySelectorAll("#rows th .sub")].map(id => id.innerText).join(" ")`))
}

func (v *viewer) expectRows(ids string) {
	v.t.Helper()
	// A search that is slow goes on once its page is open.
	eventuallyContains(v.t, "the rows", func() string { return fmt.Sprint(v.rows()) }, "["+ids+"]")
}

// checkLooks tries the open page in light, in dark and on a phone.
func (v *viewer) checkLooks(name string) {
	v.t.Helper()
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 375}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		_, err := chromedp.Call(v.browser, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		must(v.t, err)
		v.do(chromedp.EmulateViewport(look.width, 600))
		equal(v.t, name+" fits, and has no element from a payload", v.evaluate(
			`[document.documentElement.scrollWidth <= innerWidth, document.querySelectorAll("main img, main script").length, document.title == "owned"]`), "true,0,false")
		equal(v.t, name+" is dark", v.evaluate(`getComputedStyle(document.body).backgroundColor`) == "rgb(15, 18, 25)", look.scheme == "dark")
		if *screenshots != "" {
			image, err := chromedp.Run(v.browser, chromedp.FullScreenshot(100))
			must(v.t, err)
			write(v.t, filepath.Join(*screenshots, regexp.MustCompile(`\W`).ReplaceAllString(look.name+"_"+name, "_")+".png"), string(image))
		}
	}
}
