package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhenRefusesUnknownPlaceholders(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app", "when {http.bonafide.endpoint} == 'default' && {http.request.method} == 'POST'")))
	for key, want := range map[string]string{
		"http.bonafide.envelope.externalId": "did you mean {http.bonafide.envelope.external_id}",
		"http.bonafid.type":                 "did you mean {http.bonafide.type}",
		"http.bonafide.customer":            "use one of {http.bonafide.endpoint}",
	} {
		err := n.tryReload("", hook(a.deliver("app", "when {"+key+"} == 'x'")))
		if err == nil {
			t.Fatalf("{%s} loads", key)
		}
		contains(t, "the error", err.Error(), want)
	}
}

func TestWhenThatCannotBeEvaluatedSendsNothing(t *testing.T) {
	t.Parallel()
	own, partner := startApp(t, "sender"), startApp(t, "sender")
	site := func(when string) string { return hook(own.deliver("app"), partner.deliver("partner", "when "+when)) }
	n := start(t, "", site("timestamp({http.bonafide.envelope.external_id}) > timestamp(0)"))
	n.accept("a")
	own.await("a", 1)
	failed := n.awaitState("a", "failed").Deliveries[1]
	equal(t, "the failed destination", failed.Destination, "partner")
	contains(t, "the reason", failed.LastAnswer(), "could not be evaluated")
	lacks(t, "the reason", failed.LastAnswer(), "customer-of")
	contains(t, "warnings", n.warnings(), "default/partner has 1 failed delivery")

	n.expect("202 accepted", webhook{id: "a"})
	contains(t, "a preview", n.fails("replay --state failed --dry-run"), "could not be evaluated")
	contains(t, "a replay", n.fails("replay --state failed"), "could not be evaluated")
	equal(t, "what the partner got", len(partner.seen("")), 0)

	n.reload("", site("{http.bonafide.envelope.id} == 'env_a'"))
	n.cli("replay --state failed")
	equal(t, "repeats once it is fixed", partner.audit([]string{"a"})+own.audit([]string{"a"}), 0)
}

func TestStateSelectsByAnyDelivery(t *testing.T) {
	t.Parallel()
	broken, slow := startApp(t, "sender"), startApp(t, "sender")
	broken.set(always(http.StatusInternalServerError))
	n := start(t, "", hook(broken.deliver("crm", "retry_for 1ms"), slow.deliver("app"))+basicAuth(t)+"bonafide_inspector /ops")
	n.pause("app")
	n.accept("evt_a")
	n.accept("evt_b")
	eventually(t, "crm has failed twice", func() bool { return strings.Contains(n.warnings(), "2 failed deliveries") })

	contains(t, "the list", n.cli("events --state failed"), "evt_a", "evt_b", "pending,failed")
	contains(t, "the count", n.admin("/bonafide/count?state=failed"), `{"events":2}`)
	contains(t, "the Failed page", fetch(t, "GET", "http://"+n.Address+"/ops/failed", "", "Authorization", credentials).body, "evt_a", "2 events")
	write(t, filepath.Join(n.Dir, "export"), n.cli("export"))
	contains(t, "a file", n.cli("replay --file export --state failed --dry-run --to", slow.address), "evt_a", "evt_b")

	n.cli("discard evt_b --state failed")
	contains(t, "after a discard of the failed one", n.cli("events evt_b"), "pending,discarded")
	equal(t, "a replay to the other, whose deliveries have not failed", n.cli("replay --state failed --destination app"), "")
	broken.set(always(http.StatusNoContent))
	replayed := n.cli("replay --endpoint default --state failed")
	contains(t, "the warning's command", replayed, "delivered", "crm")
	lacks(t, "the warning's command", replayed, " app", "evt_b")
}

func gzipped(t *testing.T, text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := io.WriteString(writer, text)
	must(t, err)
	must(t, writer.Close())
	return compressed.String()
}

func TestGzippedFieldsAreRead(t *testing.T) {
	t.Parallel()
	a, laptop := startApp(t, "sender"), startApp(t, "developer")
	filtered := a.deliver("app", "events envelope.completed", "when {http.bonafide.envelope.id} == 'env_a'")
	n := start(t, "", hook("max_body 4KiB", "mode live", filtered)+basicAuth(t)+"bonafide_inspector /ops")
	encoding := []string{"Content-Encoding: gzip"}
	body := gzipped(t, bodyOf("a"))
	n.expect("202 accepted", webhook{id: "a", body: body, headers: encoding})
	equal(t, "the bytes that the app got", a.await("a", 1).body, body)
	n.expect("422 wrong_mode", webhook{id: "unlabelled", body: gzipped(t, `{"testMode":true}`)})
	n.expect("413 too_large", webhook{id: "large", body: gzipped(t, strings.Repeat(" ", 4096)+bodyOf("a")), headers: encoding})
	n.expect("202 ignored", webhook{id: "broken", body: body[:20], headers: encoding})
	contains(t, "a replay", n.cli("replay a"), "delivered")

	page := fetch(t, "GET", "http://"+n.Address+"/ops/event?id=a", "", "Authorization", credentials).body
	contains(t, "its page", page, "createdAt", "Show personal data")
	lacks(t, "its page", page, "סודית")
	redacted := n.cli("export --redact")
	contains(t, "a redacted export", redacted, `\"name\":\"redacted\"`)
	lacks(t, "a redacted export", redacted, "customer-of", "סודית", "body_base64", "gzip")

	n.cli("replay a --fresh-ids --to", laptop.address)
	fresh := laptop.await("", 1)
	reader, err := gzip.NewReader(strings.NewReader(fresh.body))
	must(t, err)
	plain, err := io.ReadAll(reader)
	must(t, err)
	contains(t, "a body with a fresh id", string(plain), fresh.id)

	n.cli("erase --external-id customer-of-env_a --yes")
	equal(t, "after erasure", n.event("a").State, "erased")
}
