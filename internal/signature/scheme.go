package signature

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
)

// Scheme is a way of signing, and of naming the headers that carry the signature.
type Scheme uint8

// Stores keep these values.
const (
	Standard Scheme = iota
	Svix            // Standard, under other names
	Polar           // Standard, where the secret's text may be the key
	Stripe
	GitHub
	Shopify
	Slack
	Paddle
)

type schemeRow struct {
	name string
	// These are header names, and empty where the scheme has no such header.
	id, timestamp, signature string
	// hmac is nil for Standard Webhooks, which is the library's.
	hmac *hmacLayout
}

var schemes = [...]schemeRow{
	Standard: {name: "standard", id: "Webhook-Id", timestamp: "Webhook-Timestamp", signature: "Webhook-Signature"},
	Svix:     {name: "svix", id: "Svix-Id", timestamp: "Svix-Timestamp", signature: "Svix-Signature"},
	Polar:    {name: "polar", id: "Webhook-Id", timestamp: "Webhook-Timestamp", signature: "Webhook-Signature"},
	Stripe: {name: "stripe", signature: "Stripe-Signature", hmac: &hmacLayout{
		beforeBody: "%d.", separator: ",", timeLabel: "t=", label: "v1=", encode: hex.EncodeToString, several: true,
	}},
	GitHub: {name: "github", id: "X-Github-Delivery", signature: "X-Hub-Signature-256", hmac: &hmacLayout{
		label: "sha256=", encode: hex.EncodeToString,
	}},
	Shopify: {name: "shopify", id: "X-Shopify-Webhook-Id", signature: "X-Shopify-Hmac-Sha256", hmac: &hmacLayout{
		encode: base64.StdEncoding.EncodeToString,
	}},
	Slack: {name: "slack", timestamp: "X-Slack-Request-Timestamp", signature: "X-Slack-Signature", hmac: &hmacLayout{
		beforeBody: "v0:%d:", label: "v0=", encode: hex.EncodeToString,
	}},
	Paddle: {name: "paddle", signature: "Paddle-Signature", hmac: &hmacLayout{
		beforeBody: "%d:", separator: ";", timeLabel: "ts=", label: "h1=", encode: hex.EncodeToString,
	}},
}

func (s Scheme) row() *schemeRow { return &schemes[s] }

func (s Scheme) String() string { return s.row().name }

// ParseScheme is the inverse of [Scheme.String].
func ParseScheme(name string) (Scheme, error) {
	i := slices.IndexFunc(schemes[:], func(row schemeRow) bool { return row.name == name })
	if i < 0 {
		return Standard, fmt.Errorf("the signature scheme %q is unknown; is it from a newer build?", name)
	}
	return Scheme(i), nil
}

// Names returns the scheme's id and timestamp header names; "" for one that it does not have.
func (s Scheme) Names() (id, timestamp string) { return s.row().id, s.row().timestamp }

// IsStandard reports whether the scheme is a form of Standard Webhooks.
func (s Scheme) IsStandard() bool { return s.row().hmac == nil }

// label starts each signature in the scheme's header. Standard Webhooks has several kinds, and so none.
func (s Scheme) label() string {
	if s.IsStandard() {
		return ""
	}
	return s.row().hmac.label
}

// SignsTime reports whether a stale request can be told from a fresh one.
func (s Scheme) SignsTime() bool { return s.IsStandard() || s.row().hmac.beforeBody != "" }

// SignsOnce reports whether the scheme's apps try only one signature, so that two secrets cannot overlap.
func (s Scheme) SignsOnce() bool { return !s.IsStandard() && !s.row().hmac.several }

func (r *schemeRow) headers() [3]string { return [3]string{r.id, r.timestamp, r.signature} }

func (s Scheme) isIn(h http.Header) bool {
	names := s.row().headers()
	return slices.ContainsFunc(names[:], func(name string) bool { return len(h[name]) > 0 })
}

// SchemeOf returns the scheme of the signature headers in h, and whether there
// are any. Of several, the first in the order of their values wins.
func SchemeOf(h http.Header) (Scheme, bool) {
	for i := range schemes {
		if Scheme(i).isIn(h) {
			return Scheme(i), true
		}
	}
	return Standard, false
}

// IsHeader reports whether some scheme writes the header of this canonical name.
func IsHeader(name string) bool {
	return name != "" && slices.ContainsFunc(schemes[:], func(row schemeRow) bool {
		return name == row.id || name == row.timestamp || name == row.signature
	})
}
