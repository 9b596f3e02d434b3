package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
)

func inspected(t *testing.T) string { return basicAuth(t) + "bonafide_inspector /ops\n" }

// pageSource returns a page of the inspector, with its entities decoded.
func (n *node) pageSource(page string) string {
	n.t.Helper()
	r := fetch(n.t, "GET", "http://"+n.Address+"/ops/"+page, "", "Authorization", credentials)
	equal(n.t, page+": "+r.body[:min(len(r.body), 3000)], r.status, 200)
	return html.UnescapeString(r.body)
}

func (n *node) reveals() int {
	return strings.Count(n.admin("/bonafide/activity"), `"action":"reveal"`)
}

// captured returns the first group of each match, separated by spaces.
func captured(pattern, text string) string {
	var groups []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return strings.Join(groups, " ")
}

func TestAnEventPageShowsNothingPersonalUnasked(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a := startApp(t, "sender")
		a.set(func(w http.ResponseWriter, r *request) int {
			if r.id != "echoed" {
				return 204
			}
			w.Header().Set("Location", "/people/located")
			http.Error(w, "cannot save answered", http.StatusUnprocessableEntity)
			return 0
		})
		n := start(t, global(store), hook("max_body 4MiB", a.deliver("app", "retry_for 1s"))+inspected(t))
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write([]byte(`{"type":"packed.type","data":{"values":{"name":"Dana"}}}`))
		must(t, packer.Close())
		filler := strings.Repeat(`"0123456789abc",`, 3<<16)

		cases := []struct {
			id, body, label string
			personal        []string
		}{
			{"echoed", "", "422", []string{"located", "answered", "queried", "חתימה סודית"}},
			{"array", `[{"name":"Dana"}]`, "not a JSON object", []string{"Dana"}},
			{"form", "name=Dana", "not a JSON object", []string{"Dana"}},
			{"cut", `{"data":{"name":"Dana`, "not a JSON object", []string{"Dana"}},
			{"nested", `{"type":"envelope.sealed","data":[{"values":"Dana"}]}`, "hidden", []string{"Dana"}},
			{"recipient", `{"data":{"envelope":{"recipients":[{"role":"tenant","name":"Dana"}]}}}`, "tenant", []string{"Dana"}},
			{"latin", "{\"name\":\"Ren\xe9e\"}", "not valid UTF-8", []string{`Ren\xe9e`}},
			{"marked", "\ufeff" + `{"data":{"values":"Dana"}}`, "byte order mark", []string{"Dana"}},
			{"gzip", packed.String(), "came as gzip", []string{"Dana"}},
			{"large", `{"type":"envelope.sealed","data":{"pad":[` + filler + `0],"values":{"name":"\u05d3\u05e0\u05d4"},"last":"the end"}}`, "Shortened", []string{"דנה", "the end"}},
			{"long", `{"type":"envelope.sealed","data":{"values":{"essay":"` + strings.Repeat("x", 3<<20) + `the end"}}}`, "hidden", []string{"the end"}},
		}
		for _, c := range cases {
			n.expect("202 accepted", webhook{id: c.id, body: c.body, target: hookPath + "?who=queried"})
		}
		n.awaitDrained()
		for i, c := range cases {
			page := n.pageSource("event?id=" + c.id)
			contains(t, c.id, page, c.label, `id="reveal"`, "data-live")
			lacks(t, c.id, page, c.personal...)
			equal(t, "reveals before "+c.id, n.reveals(), i)
			page = n.pageSource("event?values=1&id=" + c.id)
			page = strings.ReplaceAll(page, `</span><span class="free">`, "")
			contains(t, c.id+", revealed", page, c.personal...)
			lacks(t, c.id+", revealed", page, "data-live", "Shortened")
		}

		const binary = "\x89PNG\x00\x01\xff"
		n.expect("202 accepted", webhook{id: "binary", body: binary})
		contains(t, "a pasted id", n.pageSource("event?id="+url.QueryEscape("\u200f binary\u200b\n")), "This body is binary")
		download := fetch(t, "GET", "http://"+n.Address+"/ops/download?id=binary", "", "Authorization", credentials)
		equal(t, "the download", download.body, binary)
		contains(t, "its name", download.header.Get("Content-Disposition"), "binary.bin")
		equal(t, "reveals", n.reveals(), len(cases)+1)
	})
}

func TestAnEventThatAnOutageOutlastedSaysSo(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(newApp(t, "sender").deliver("app", "retry_for 2s", "concurrency 1"))+inspected(t))
	for i := range 40 {
		n.accept(fmt.Sprint("evt_", i))
	}
	n.awaitDrained()
	var pages string
	for i := range 40 {
		pages += n.pageSource(fmt.Sprint("event?id=evt_", i))
	}
	contains(t, "the pages", pages, "so this was never sent")
	lacks(t, "the pages", strings.ToLower(pages), "not tried yet")
}

func TestATimelineFollowsTheLifeCycleAtEachEndpoint(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	second := block("bonafide_webhooks /second", "name crm", "secret {env.SECRET}", a.deliver("app"))
	n := start(t, "", hook("name billing", a.deliver("app"))+second+inspected(t))
	send := func(target, envelope, eventType string, second int) {
		id := envelope + "_" + strings.ReplaceAll(eventType, ".", "_")
		n.expect("202 accepted", webhook{id: id, target: target, body: payload(id, eventType, envelope, second)})
	}
	const types = `<bdi>((?:envelope|recipient)\.\w+)</bdi>`

	for _, eventType := range []string{"envelope.sealed", "envelope.completed", "recipient.signed", "envelope.ready", "envelope.created"} {
		send(hookPath, "env_tied", eventType, 1)
	}
	page := n.pageSource("envelope?id=" + url.QueryEscape("\u200eenv_tied "))
	equal(t, "the order", captured(types, page), "envelope.created envelope.ready recipient.signed envelope.completed envelope.sealed")
	lacks(t, "the timeline", page, "arrived late")

	for _, target := range []string{hookPath, "/second"} {
		send(target, "env_both", "envelope.created", 1)
		send(target, "env_both", "envelope.completed", 3)
	}
	page = n.pageSource("envelope?id=env_both")
	equal(t, "the order", captured(types, page), "envelope.created envelope.completed")
	equal(t, "the labels", captured(`At <bdi>(\w+)`, page), "billing crm billing crm")
	lacks(t, "the timeline", page, "arrived late")
	send("/second", "env_both", "recipient.signed", 2)
	equal(t, "late events", strings.Count(n.pageSource("envelope?id=env_both"), "arrived late"), 1)
}

func TestPausedReplaysDoNotReadAsAPausedSite(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook()+inspected(t)+a.proxy())
	n.pause("site")
	n.expect("204 delivered", webhook{id: "live"})
	page := n.pageSource("")
	contains(t, "the overview", page, "replays paused", "Live events still pass through", `action="resume"`)
	lacks(t, "the overview", page, ">paused<", "site is paused", "caddy bonafide")
}

func TestTheOverviewOfManyEndpoints(t *testing.T) {
	t.Parallel()
	site := inspected(t)
	for i := range 200 {
		site += block(fmt.Sprint("bonafide_webhooks /hooks/t", i), fmt.Sprint("name tenant", i), "secret {env.SECRET}", "deliver app localhost:1")
	}
	n := start(t, "", site)
	n.cli("pause --all")
	n.expect("202 accepted", webhook{id: "a", target: "/hooks/t150"})
	n.expect("401 bad_signature", webhook{id: "b", target: "/hooks/t150", signers: "thief"})
	began := time.Now()
	page := n.pageSource("?range=week")
	t.Logf("%d KiB in %s", len(page)>>10, time.Since(began))
	equal(t, "rows", strings.Count(page, `<tr id="row-`), 200)
	equal(t, "problems at first", strings.Count(page, `id="problem-`), 6)
	equal(t, "the week's totals", captured(`id="total-\w+"[^>]*>(\d+)<`, page), "1 1 0")
	contains(t, "the overview", page, "Show all 200 problems", "7 days ago", "events?destination=app&endpoint=tenant150&state=pending")
	equal(t, "all problems", strings.Count(n.pageSource("?problems=all"), `id="problem-`), 200)

	page = n.pageSource("?endpoint=tenant150")
	contains(t, "one endpoint", page, "tenant150/app is paused, with 1 event waiting", "signed_by=")
	lacks(t, "one endpoint", page, "tenant151")
	contains(t, "its refusals", n.pageSource("refusals?endpoint=tenant150"), "bad_signature")
	lacks(t, "another's refusals", n.pageSource("refusals?endpoint=tenant1"), "bad_signature")

	v := newViewer(t, n)
	v.open("")
	v.checkLooks("overview of many")
	v.follow(`[id="row-tenant150/app"] a`)
	v.see("Overview of tenant150")
}

func TestTheOverviewWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	n := start(t, global("store postgres postgres://nobody@127.0.0.1:1/none"), hook("deliver app localhost:1")+inspected(t))
	n.expect("503 unavailable", webhook{id: "a"})
	for _, page := range []string{"", "?range=week", "?endpoint=default"} {
		contains(t, "the overview", n.pageSource(page), "Webhooks get 503", "unknown while the store is away")
	}
	contains(t, "the refusals", n.pageSource("refusals"), "503 unavailable")
}
