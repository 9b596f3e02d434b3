package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// provider is a sender whose Caddyfile is in the docs, and whose own npm package is the app.
type provider struct {
	name, secret string
	// body has %s for the id, if it holds that.
	body, eventType string
	accepted        string
	signsTime       bool
}

var providers = []provider{
	{"supabase", "v1," + secret("supabase"), `{"user":{"id":"%s"}}`, "", "202", true},
	{"gitlab", secret("gitlab"), `{"object_kind":"push","ref":"%s"}`, "push", "202", true},
	{"anthropic", secret("anthropic"), `{"type":"event","id":"%s","data":{"type":"session.idled"}}`, "session.idled", "202", true},
	{"polar", "polar_whs_" + hex.EncodeToString(key("polar")), `{"type":"order.paid","data":{"id":"%s"}}`, "order.paid", "202", true},
	{"stripe", "whsec_" + hex.EncodeToString(key("stripe")), `{"id":"%s","object":"event","type":"invoice.paid"}`, "invoice.paid", "202", true},
	{"github", hex.EncodeToString(key("github")), `{"ref":"%s"}`, "push", "202", false},
	{"shopify", "shpss_" + hex.EncodeToString(key("shopify")[:16]), `{"name":"%s"}`, "orders/create", "200", false},
	{"slack", hex.EncodeToString(key("slack")[:16]), `{"type":"event_callback","event_id":"%s","event":{"type":"message"}}`, "message", "200", true},
	{"paddle", "pdl_ntfset_01gkpjp8bkm3tm53kdgkx6sms7_" + secret("paddle")[6:38], `{"event_id":"%s","event_type":"transaction.paid"}`, "transaction.paid", "200", true},
}

// documented returns the provider's directive as the docs have it, for an app at address.
func (p provider) documented(t testing.TB, address string, options ...string) string {
	t.Helper()
	directive := regexp.MustCompile(`(?ms)^\tbonafide_webhooks /hooks/` + p.name + ` \{$.*?^\t\}$`).FindString(read(t, rig.Path("docs", "other-senders.md")))
	contains(t, "the docs of "+p.name, directive, "localhost:3000")
	return strings.NewReplacer("localhost:3000", address, "\n\t}", "\n"+strings.Join(options, "\n")+"\n}\n").Replace(directive)
}

func (p provider) env() []string {
	return []string{strings.ToUpper(p.name) + "_WEBHOOK_SECRET=" + p.secret, "BONA_FIDE_WEBHOOK_SECRET=" + p.secret}
}

func (p provider) startApp(t testing.TB) (*rig.Process, string) {
	t.Helper()
	return startProgram(t, peersDir(t), []string{"PROVIDER=" + p.name, "SECRET=" + p.secret}, "node", "provider.js")
}

// signed has the app at address sign an event that is age old.
func (p provider) signed(t testing.TB, address, id string, age time.Duration) webhook {
	t.Helper()
	body := fmt.Sprintf(p.body, id)
	headers := fetch(t, http.MethodPost, "http://"+address+"/sign?id="+id+"&age="+fmtSeconds(age), body).body
	return webhook{id: id, body: body, target: "/hooks/" + p.name, unsigned: true, headers: strings.Split(headers, "\n")}
}

func TestProvidersOwnPackagesTakeWhatIsDelivered(t *testing.T) {
	t.Parallel()
	for _, p := range providers {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			app, address := p.startApp(t)
			verified := func(times int) {
				t.Helper()
				eventually(t, fmt.Sprint(times, " verified"), func() bool { return strings.Count(app.Output(), "verified for "+p.name) == times })
			}
			n := start(t, "", p.documented(t, address), p.env()...)
			first := p.signed(t, address, "evt_1", 0)
			r := n.expect(p.accepted+" accepted", first)
			equal(t, "the answer", r.header.Get("Content-Type")+" "+r.body, "application/json {}")
			equal(t, "the type", n.awaitState("evt_1", "delivered").Type, p.eventType)
			n.expect("200 duplicate", p.signed(t, address, "evt_1", 0))

			forged := p.signed(t, address, "evt_2", 0)
			forged.body += " "
			n.expect("401 bad_signature", forged)
			direct, err := exchange(address, forged.text(address))
			must(t, err)
			equal(t, "the package's answer to the forgery", direct.status, http.StatusBadRequest)

			n.cli("replay evt_1")
			n.cli("replay evt_1 --fresh-ids --to", address)
			export := filepath.Join(t.TempDir(), "export.jsonl")
			write(t, export, n.cli("export evt_1"))
			n.cli("replay --file", export, "--to", address)
			verified(4)
			lacks(t, "what was kept", app.Output()+read(t, export), "a-credential")

			capture := filepath.Join(t.TempDir(), "request.txt")
			write(t, capture, first.text("example.com"))
			verify := "verify"
			if p.name == "polar" {
				verify += " --sender polar"
			}
			contains(t, "verify", n.cli(verify, capture), "Verified: evt_1")

			if p.signsTime {
				// To the package, an event that was signed this long ago is as one that has waited so long.
				late := p.signed(t, address, "evt_3", 10*time.Minute)
				n.expect("401 stale", late)
				direct, err = exchange(address, late.text(address))
				must(t, err)
				equal(t, "the package's answer to the late one", direct.status, http.StatusBadRequest)
				n.reload("", p.documented(t, address, "tolerance 1h"))
				n.expect(p.accepted+" accepted", late)
				verified(5)
			}
			if p.name != "supabase" && p.name != "gitlab" {
				contains(t, "send to the gateway", n.cli("send", p.eventType, "--sender", p.name, "--to", n.Address), p.eventType, "accepted")
				contains(t, "send to the app", n.cli("send", p.eventType, "--sender", p.name, "--to", address), "204")
			}
		})
	}
}

func TestPassThroughForAnotherScheme(t *testing.T) {
	t.Parallel()
	slack := providers[slices.IndexFunc(providers, func(p provider) bool { return p.name == "slack" })]
	app, address := slack.startApp(t)
	site := func(sender string) string {
		return "bonafide_webhooks /hooks/slack {\nname slack\nsecret {env.SLACK_WEBHOOK_SECRET}\nsender " + sender + "\n}\nreverse_proxy " + address
	}
	n := start(t, "", site("slack"), slack.env()...)
	n.expect("204 delivered", slack.signed(t, address, "Ev1", 0))
	n.cli("replay Ev1")
	eventually(t, "both verified", func() bool { return strings.Count(app.Output(), "verified for slack") == 2 })

	slack.body = "command=%%2Fsign&trigger_id=%s" // a command has no id
	n.expect("204 delivered", slack.signed(t, address, "1", 0))
	n.expect("204 delivered", slack.signed(t, address, "2", 0))
	n.expect("200 duplicate", slack.signed(t, address, "2", 0))

	slack.body = `{"type":"url_verification","challenge":"%s"}`
	handshake := slack.signed(t, address, "ping", 0)
	equal(t, "the handshake's answer", n.expect("200 challenge", handshake).body, "ping")
	handshake.body += " "
	n.expect("401 bad_signature", handshake)

	n.reload("", site("standard"))
	contains(t, "the refusal", n.expect("401 bad_signature", slack.signed(t, address, "Ev2", 0)).body, "sender slack")
}

func TestSpecificationsPublicKeys(t *testing.T) {
	t.Parallel()
	private := ed25519.NewKeyFromSeed(key("svix"))
	site := "bonafide_webhooks " + hookPath + " {\nsecret whpk_" + base64.StdEncoding.EncodeToString(private[ed25519.SeedSize:]) + "\n%s\n}\nrespond 204"
	now := strconv.FormatInt(time.Now().Unix(), 10)
	signature := base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte("msg_1."+now+"."+bodyOf("msg_1"))))
	w := webhook{id: "msg_1", unsigned: true, headers: []string{"svix-id: msg_1", "svix-timestamp: " + now, "svix-signature: v1,b3RoZXI= v1a," + signature}}

	n := start(t, "", fmt.Sprintf(site, "endpoint_id ep_1"))
	contains(t, "the refusal", n.expect("401 bad_signature", w).body, "leave out endpoint_id")
	n.reload("", fmt.Sprintf(site, ""))
	n.expect("204 delivered", w)
	w.body = "{}"
	n.expect("401 bad_signature", w)
}

func TestFieldsAndKeptHeaders(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	fields := "fields {\ntype event_type\nenvelope order.id\nexternal_id header:x-customer\ncreated_at at\n}"
	n := start(t, "", hook(fields, "keep_headers x-tenant", "events order.*", a.deliver("app")))
	order := func(id, eventType string) webhook {
		return webhook{
			id: id, body: `{"event_type":"` + eventType + `","order":{"id":7},"at":1800000000}`,
			headers: []string{"X-Customer: cus_9", "X-Tenant: acme", "Authorization: Bearer a-credential", "Bonafide-Endpoint: forged"},
		}
	}
	n.expect("202 accepted", order("evt_1", "order.paid"))
	n.expect("202 ignored", order("evt_2", "refund.made"))
	e := n.awaitState("evt_1", "delivered")
	equal(t, "the facts", fmt.Sprint(e.Type, " ", e.EnvelopeID, " ", e.ExternalID, " ", e.CreatedAt.Unix()), "order.paid 7 cus_9 1800000000")
	n.cli("replay evt_1")
	for _, got := range []request{a.await("evt_1", 1), a.await("evt_1", 2)} {
		equal(t, "the headers", got.Header.Get("X-Tenant")+" "+got.Header.Get("Bonafide-Endpoint")+got.Header.Get("Authorization"), "acme default")
	}
	lacks(t, "show", n.cli("show evt_1"), "acme")
	lacks(t, "a redacted export", n.cli("export evt_1 --redact"), "acme", "cus_9")
	contains(t, "an erasure by customer", n.cli("erase --external-id cus_9 --yes"), "evt_1", "evt_2")

	for option, want := range map[string]string{
		"sender strype":                     "one of standard",
		"fields {\ntype $.type\n}":          "a path in the body",
		"fields {\ntype header:\n}":         "a path in the body",
		"keep_headers X-*":                  "no colon, comma or wildcard",
		"keep_headers Webhook-Signature":    "the gateway sets it",
		"sender github\ntolerance 1m":       "signs no time",
		"sender slack\nmode live":           "which events are tests",
		"sender github\nsecret my-hook-key": "guessed",
	} {
		contains(t, option, fmt.Sprint(n.tryReload("", hook(option))), want)
	}
}

func TestStrippedSignaturesAreAProblem(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook()+"respond 204")
	for range 3 {
		n.expect("400 malformed", webhook{id: "evt_1", unsigned: true})
	}
	contains(t, "the warnings", n.warnings(), "no proxy drops")
	n.expect("204 delivered", webhook{id: "evt_1"})
	equal(t, "the warnings once one has verified", n.warnings(), "")
}

func TestErasureStaysWithItsSender(t *testing.T) {
	t.Parallel()
	shop := func(name string) string {
		return "bonafide_webhooks /" + name + " {\nname " + name + "\nsecret {env.SECRET}\nfields {\nenvelope order\n}\n}\n"
	}
	n := start(t, "", shop("books")+shop("toys")+"respond 204")
	for id, target := range map[string]string{"book_1": "/books", "book_2": "/books", "toy_1": "/toys"} {
		n.expect("204 delivered", webhook{id: id, target: target, body: `{"order":7}`})
	}
	erased := n.cli("erase book_1 --yes")
	contains(t, "the erasure", erased, "book_1", "book_2")
	lacks(t, "the erasure", erased, "toy_1")
}
