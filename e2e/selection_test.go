package e2e

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
)

// decodeLines reads what a command prints with --json.
func decodeLines[T any](t testing.TB, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// printedIDs returns the id that each JSON line begins with.
func printedIDs(text string) string {
	var ids []string
	for _, match := range regexp.MustCompile(`(?m)^\{(?:"format":1,)?"id":"(\w+)"`).FindAllStringSubmatch(text, -1) {
		ids = append(ids, match[1])
	}
	return strings.Join(ids, " ")
}

func (n *node) postAdmin(route string, form url.Values) reply {
	n.t.Helper()
	return fetch(n.t, "POST", "http://"+n.Admin+"/bonafide/"+route, form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

func TestSelections(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, crm := startApp(t, "sender"), startApp(t, "sender")
		crm.set(func(_ http.ResponseWriter, r *request) int { return map[string]int{"a": 500, "b": 422, "c": 204}[r.id] })
		n := start(t, global(store), hook(a.deliver("app"), crm.deliver("crm", "retry_for 1ms", "events x"), newApp(t, "sender").deliver("gone", "retry_for 1ms", "events y")))
		n.expect("202 accepted", webhook{id: "a", body: `{"type":"x","testMode":true,"to":[{"mail":"D\u0061na@example.com"}],"n":7}`})
		n.expect("202 accepted", webhook{id: "b", body: `{"type":"x","testMode":false,"to":[{"mail":"eli"},{"mail":"dana@example.com"}]}`})
		n.expect("202 accepted", webhook{id: "c", body: gzipped(t, `{"type":"x","name":"\u05d3\u05e0\u05d4","n":7}`)})
		n.expect("202 accepted", webhook{id: "d", body: `{"type":"y"}`})
		n.awaitDrained()
		write(t, filepath.Join(n.Dir, "export"), n.cli("export"))
		for selection, want := range map[string]string{
			"--destination crm":                     "a b c",
			"--destination crm --state delivered":   "c",
			"--destination app --status 500":        "",
			"--status 500":                          "a",
			"--status 4xx":                          "b",
			"--status error":                        "d",
			"--status 2xx --state failed":           "",
			"--mode test":                           "a",
			"--mode live":                           "b c d",
			"--where to.#.mail=dana@example.com":    "b",
			"--where n=7 --where name=דנה":          "c",
			"--contains DANA@example.com":           "a b",
			"--contains dana@example.com --limit 1": "b",
			"--contains דנה":                        "c",
			"--contains nobody":                     "",
		} {
			equal(t, "events "+selection, printedIDs(n.cli("events --json "+selection)), want)
			if store == "" { // a file is the same from either
				equal(t, "a file with "+selection, printedIDs(n.cli("replay --json --dry-run --file export --to "+a.address+" "+selection)), want)
			}
		}
		equal(t, "a search in a URL", fetch(t, "GET", "http://"+n.Admin+"/bonafide/count?contains=x", "").status, 400)
		equal(t, "invisible text", n.postAdmin("discard", url.Values{"contains": {"\u200b"}, "state": {"failed"}}).status, 400)
		equal(t, "groups of failures", len(decodeLines[operator.FailureGroup](t, n.cli("failures --json"))), 3)

		equal(t, "an export", printedIDs(n.cli("export --contains dana --mode live")), "b")
		contains(t, "a discard", n.cli("discard --contains dana --status 422"), "1 event")
		crm.set(always(204))
		equal(t, "a replay", printedIDs(n.cli("replay --json --where n=7 --status 5xx")), "a")
		equal(t, "requests to the app that had them", len(a.seen("")), 4)
		equal(t, "still failed", printedIDs(n.cli("events --json --state failed")), "d")
	})
}

func TestEraseBySelection(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		n := start(t, global(store), hook(startApp(t, "sender").deliver("app")))
		n.pause("app")
		n.expect("202 accepted", webhook{id: "bare", body: "from dana@example.com"})
		n.expect("202 accepted", webhook{id: "named", body: `{"data":{"envelope":{"id":"env_sibling"},"mail":"dana@example.com"}}`})
		n.expect("202 accepted", webhook{id: "by_id", body: `{}`})
		n.accept("sibling", "other")
		n.cli("erase by_id --yes")

		preview := decodeLines[operator.Receipt](t, n.cli("erase --dry-run --json --contains dana@example.com"))[0]
		equal(t, "the preview", strings.Join(preview.Events, " "), "bare named sibling")
		n.expect("202 accepted", webhook{id: "later", body: `{"data":{"envelope":{"id":"env_sibling"},"mail":"dana@example.com"}}`})
		asPreviewed := func(form url.Values) reply {
			form.Set("before", strconv.FormatUint(preview.Before, 10))
			form.Set("digest", preview.Digest)
			return n.postAdmin("erase", form)
		}
		equal(t, "the erasure", asPreviewed(url.Values{"contains": {"dana@example.com"}}).status, 200)
		equal(t, "erased", printedIDs(n.cli("events --json --state erased")), "bare named by_id sibling")

		preview = decodeLines[operator.Receipt](t, n.cli("erase --dry-run --json --state erased --limit 1"))[0]
		n.cli("discard other")
		equal(t, "a selection that has changed", asPreviewed(url.Values{"state": {"erased,discarded"}, "limit": {"1"}}).status, 409)
		equal(t, "the event that came into it", n.event("other").Payload, "held")
	})
}

func TestSearchReportsProgressAndStops(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook("max_body 8MiB", startApp(t, "sender").deliver("app")))
	n.pause("app")
	slowToSearch, ids := gzipped(t, strings.Repeat("é", 2<<20)), numbered("evt_", 60)
	for _, id := range ids {
		n.expect("202 accepted", webhook{id: id, body: slowToSearch})
	}
	counted := n.postAdmin("count", url.Values{"contains": {"É"}, "limit": {"10"}, "progress": {"true"}})
	contains(t, "a count", counted.body, `{"progress":{"searched":`, `{"events":10}`)

	discard := n.background("discard --contains É")
	eventually(t, "it is searching", func() bool { return strings.Contains(n.admin("/bonafide/activity"), `"action":"discard"`) })
	equal(t, "exit status on Ctrl-C", discard.Signal(os.Interrupt), 1)
	eventually(t, "the gateway has stopped too", func() bool { return !strings.Contains(n.admin("/bonafide/activity"), "unfinished") })
	contains(t, "the activity", n.admin("/bonafide/activity"), `"outcome":"cancelled"`)
	equal(t, "still pending", len(n.events("state=pending")), len(ids))
}

func TestOutageIsTheReasonShown(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(newApp(t, "sender").deliver("app", "retry_for 1s", "concurrency 1")))
	n.accept(numbered("evt_", 40)...)
	n.awaitDrained()
	contains(t, "the list", n.cli("events --state failed"), dedup.ExpiredUntried)
	for _, e := range n.events("") {
		if e.Deliveries[0].LastAnswer() == dedup.ExpiredUntried {
			contains(t, "the event", n.cli("show", e.ID), dedup.ExpiredUntried)
			break
		}
	}
}

func TestRedactEverySource(t *testing.T) {
	t.Parallel()
	laptop := startApp(t, "developer")
	n := start(t, "", hook(startApp(t, "sender").deliver("app")))
	flags := " --redact --keep data.envelope.externalId --contains סודית --to " + laptop.address
	n.background("replay --follow" + flags)
	n.accept("a")
	laptop.await("a", 1)
	n.cli("replay" + flags)
	write(t, filepath.Join(n.Dir, "export"), n.cli("export"))
	n.cli("replay --file export" + flags)
	n.Stop()
	n.cli("replay"+flags, "--store", n.StoreDir())
	equal(t, "requests taken", len(laptop.taken()), 4)
	for _, r := range laptop.seen("") {
		contains(t, "a body", r.body, `"externalId":"customer-of-env_a"`, `"name":"redacted"`)
	}
}

func TestWhenReadsTheBody(t *testing.T) {
	t.Parallel()
	apps, options := map[string]*app{}, []string{}
	for name, when := range map[string]string{
		"text":   "{http.bonafide.body.a.b} == '7'",
		"number": "{http.bonafide.body.n} != null && {http.bonafide.body.n} > 100",
		"list":   "{http.bonafide.body.tags} != null && 'vip' in {http.bonafide.body.tags}",
		"exact":  "{http.bonafide.body.tags.0} != null && size({http.bonafide.body.tags.0}) == 13",
	} {
		apps[name] = startApp(t, "sender")
		options = append(options, apps[name].deliver(name, "when "+when))
	}
	n := start(t, "", hook(options...))
	n.expect("202 accepted", webhook{id: "text", body: `{"a":{"b":"\u0037"},"n":100}`})
	n.expect("202 accepted", webhook{id: "number", body: gzipped(t, `{"a":{"b":7},"n":100.5}`)})
	n.expect("202 accepted", webhook{id: "list", body: `{"tags":["new","vip"]}`})
	n.expect("202 accepted", webhook{id: "exact", body: `{"tags":["{env.SECRET}\n"]}`})
	n.expect("202 ignored", webhook{id: "none", body: `not JSON`})
	n.awaitDrained()
	n.cli("replay --all")
	for name, a := range apps {
		equal(t, "sent, and replayed", strings.Join(a.taken(), " "), name+" "+name)
	}
}
