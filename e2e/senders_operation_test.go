package e2e

import (
	"encoding/hex"
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

func TestInspectorHidesAnotherSendersData(t *testing.T) {
	t.Parallel()
	n := start(t, "", inspected(t)+hook("keep_headers X-Tenant")+"respond 204")
	n.expect("204 delivered", webhook{
		id: "evt_1", body: `{"type":"invoice.paid","data":{"billed_to":"Dana Okafor"}}`, headers: []string{"X-Tenant: acme-dental"},
	})
	page := n.pageSource("event?id=evt_1")
	contains(t, "the page", page, "invoice.paid", `id="reveal"`)
	lacks(t, "the page", page, "Dana Okafor", "acme-dental")
	equal(t, "reveals before asking", n.reveals(), 0)
	contains(t, "the revealed page", n.pageSource("event?values=1&id=evt_1"), "Dana Okafor", "acme-dental")
	equal(t, "reveals", n.reveals(), 1)
}

func TestRotationWarningsFitTheSender(t *testing.T) {
	t.Parallel()
	old, current := hex.EncodeToString(key("old")), hex.EncodeToString(key("current"))
	file := func(lines string) string {
		path := filepath.Join(t.TempDir(), "secrets")
		write(t, path, lines)
		return path
	}
	both := file(fmt.Sprintf("%s until %s\n%s\n", old, time.Now().Add(time.Hour).Format(time.RFC3339), current))
	const endpoint = "bonafide_webhooks /hooks/%s {\nname %[1]s\nsender %[1]s\nsecret_file %s\n}\n"
	n := start(t, "", fmt.Sprintf(endpoint, "github", both)+fmt.Sprintf(endpoint, "stripe", file(old))+"respond 204")

	n.cli("send push --sender github --to", n.Address, "--secret-file", file(old))
	contains(t, "before GitHub has the new secret", n.warnings(), "still signs with it alone")
	n.cli("send push --sender github --to", n.Address, "--secret-file", file(current))
	lacks(t, "once GitHub has it", n.warnings(), "still signs with it alone")

	n.cli("send invoice.paid --sender stripe --to", n.Address, "--secret-file", both)
	contains(t, "while Stripe signs twice", n.warnings(), "Add the new secret now")
}

func TestSlacksCertificateCheckIsAnswered(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook("sender slack")+"respond 500")
	for range 3 {
		n.expect("200 challenge", webhook{unsigned: true, body: "ssl_check=1&token=x&command=%2Fsign"})
	}
	equal(t, "the warnings", n.warnings(), "")
	n.expect("400 malformed", webhook{unsigned: true, body: "ssl_check=0&command=%2Fsign"})
	n.reload("", hook()+"respond 500")
	n.expect("400 malformed", webhook{unsigned: true, body: "ssl_check=1"})
}

func TestOrderedNeedsAnEnvelope(t *testing.T) {
	t.Parallel()
	ordered := startApp(t, "sender").deliver("app", "ordered")
	n := start(t, "", hook(ordered, "sender github", "fields {\nenvelope repository.id\n}"))
	contains(t, "the refusal", fmt.Sprint(n.tryReload("", hook(ordered, "sender github"))), "nothing groups github's events")
}
