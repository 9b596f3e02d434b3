// Package sender is what the gateway knows of each provider of webhooks, as data.
package sender

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Sender is how one provider's requests are read.
type Sender struct {
	Name   string
	Scheme signature.Scheme
	// IDPath is where the body has the event's id, if the scheme has no header for it.
	IDPath string
	Fields event.Fields
	// headers are stored with the body, since handlers go by them. Their names are canonical. Nil means bodyHeaders.
	headers []string
	// Needs200 is true if the provider asks for 200, and not for any 2xx.
	Needs200 bool
	// HandshakeType is the type of a signed request whose "challenge" must be sent back.
	HandshakeType string
	// ProbeField is 1 in the unsigned form with which the provider checks the certificate.
	ProbeField string
}

// Standard is Bona Fide, and any other sender of Standard Webhooks.
var Standard = Sender{Name: "standard", Fields: event.BonaFide}

// An event about the customer itself, which has the most personal data, names it only as its own object.
// Each of these paths takes the first that it finds.
const (
	stripeCustomer = `[data.object.customer,[data.object].#(object=="customer").id].0`
	paddleCustomer = `[data.customer_id,[data].#(id%"ctm_*").id].0`
	polarCustomer  = `[data.customer_id,[@this].#(type%"customer.*").data.id].0`
)

var senders = []Sender{
	Standard,
	{Name: "anthropic", Fields: event.Fields{Type: "data.type", Envelope: "data.id", CreatedAt: "created_at"}},
	{
		Name: "gitlab", Fields: event.Fields{Type: "object_kind"},
		headers: bodyHeadersAnd("X-Gitlab-Event", "X-Gitlab-Event-Uuid", "X-Gitlab-Instance", "X-Gitlab-Webhook-Uuid", "Idempotency-Key"),
	},
	{
		Name: "polar", Scheme: signature.Polar,
		Fields: event.Fields{Type: "type", Envelope: "data.id", ExternalID: polarCustomer, CreatedAt: "timestamp"},
	},
	{
		Name: "stripe", Scheme: signature.Stripe, IDPath: "id",
		Fields: event.Fields{Type: "type", Envelope: "data.object.id", ExternalID: stripeCustomer, CreatedAt: "created", LiveMode: "livemode"},
	},
	{
		Name: "github", Scheme: signature.GitHub, Fields: event.Fields{Type: "header:X-Github-Event"},
		headers: bodyHeadersAnd("X-Github-Event", "X-Github-Hook-Id", "X-Github-Hook-Installation-Target-Id", "X-Github-Hook-Installation-Target-Type"),
	},
	{
		Name: "shopify", Scheme: signature.Shopify, Needs200: true,
		Fields: event.Fields{Type: "header:X-Shopify-Topic", CreatedAt: "header:X-Shopify-Triggered-At"},
		headers: bodyHeadersAnd(
			"X-Shopify-Topic", "X-Shopify-Sub-Topic", "X-Shopify-Shop-Domain", "X-Shopify-Api-Version",
			"X-Shopify-Event-Id", "X-Shopify-Name", "X-Shopify-Triggered-At", "X-Shopify-Test",
		),
	},
	{
		Name: "slack", Scheme: signature.Slack, IDPath: "event_id", Needs200: true, HandshakeType: "url_verification", ProbeField: "ssl_check",
		Fields: event.Fields{Type: "event.type", CreatedAt: "event_time"},
	},
	{
		Name: "paddle", Scheme: signature.Paddle, IDPath: "event_id", Needs200: true,
		Fields: event.Fields{Type: "event_type", Envelope: "data.id", ExternalID: paddleCustomer, CreatedAt: "occurred_at"},
	},
}

// Names lists the senders.
func Names() (names []string) {
	for _, s := range senders {
		names = append(names, s.Name)
	}
	return names
}

// Named returns a sender; [Standard] for "".
func Named(name string) (Sender, error) {
	i := slices.IndexFunc(senders, func(s Sender) bool { return name == "" || strings.EqualFold(s.Name, name) })
	if i < 0 {
		return Sender{}, fmt.Errorf("sender must be one of %s; any other that follows Standard Webhooks is standard", strings.Join(Names(), ", "))
	}
	return senders[i], nil
}

// Of returns the first sender that signs in a scheme.
func Of(scheme signature.Scheme) Sender {
	return senders[max(0, slices.IndexFunc(senders, func(s Sender) bool { return s.Scheme == scheme }))]
}

// With returns the sender with a user's own fields and headers. A header that a field reads is kept, so that replays can read it too.
func (s Sender) With(fields event.Fields, headers []string) Sender {
	s.Fields = fields.Or(s.Fields)
	s.headers = slices.Clone(s.KeptHeaders())
	for _, name := range slices.Concat(headers, s.Fields.Headers()) {
		name = http.CanonicalHeaderKey(name)
		if !slices.Contains(s.headers, name) {
			s.headers = append(s.headers, name)
		}
	}
	return s
}

// bodyHeaders are kept for every sender. Credentials, and the signature, which could be replayed, are not among them.
var bodyHeaders = []string{"Content-Type", "Content-Encoding", "Content-Language", "User-Agent"}

func bodyHeadersAnd(names ...string) []string { return slices.Concat(bodyHeaders, names) }

// KeptHeaders returns the names of all headers that are stored with a body. The caller must not change the slice.
func (s Sender) KeptHeaders() []string {
	if s.headers == nil {
		return bodyHeaders
	}
	return s.headers
}

// KeptByDefault reports whether some sender keeps a header unasked. Any other may be personal, or a credential.
func KeptByDefault(name string) bool {
	return slices.ContainsFunc(senders, func(s Sender) bool { return slices.Contains(s.KeptHeaders(), name) })
}

// ID returns the id of a verified event. One that has none that can be used, as Slack's commands have not, goes by its body.
func (s Sender) ID(stamp signature.Stamp, body []byte) string {
	if stamp.ID != "" {
		return stamp.ID
	}
	id := gjson.GetBytes(event.Text(body), s.IDPath).Str
	if signature.CheckID(id) == nil {
		return id
	}
	sum := sha256.Sum256(body)
	return "sha256_" + hex.EncodeToString(sum[:16])
}

// Handshake returns the answer to a verified request that only asks whether this is the sender's endpoint.
func (s Sender) Handshake(body []byte) (answer string, is bool) {
	if s.HandshakeType == "" || gjson.GetBytes(body, "type").Str != s.HandshakeType {
		return "", false
	}
	return gjson.GetBytes(body, "challenge").Str, true
}
