package ingress

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Exchange is one request to an endpoint.
type Exchange struct {
	Endpoint *Endpoint
	Writer   http.ResponseWriter
	Request  *http.Request
	// Original is the URL that the sender asked for, before any rewrite.
	Original *url.URL
	Peer     Peer
	// Next is the rest of the site's handlers.
	Next delivery.Handler
	// Ledger returns the ledger, and a function to call when done with it.
	Ledger func(context.Context) (*dedup.Ledger, func(), error)

	// Subject is filled in as the request is handled.
	Subject

	storeAway bool
}

// Peer is what the server makes of the other end of a request.
type Peer struct {
	// ClientIP is that of the client, also behind a trusted proxy.
	ClientIP string
	// Trusted is true for a proxy whose X-Forwarded-* headers may be believed.
	Trusted bool
}

// Subject is what placeholders and logs say of a request. Nothing but the
// outcome is set unless the request verified.
type Subject struct {
	ID      string
	Facts   event.Facts
	Body    []byte
	Outcome monitor.Outcome
}

func (x *Exchange) answer(status int, outcome monitor.Outcome, reason string) {
	x.Outcome = outcome
	header := x.Writer.Header()
	header[HeaderOutcome] = []string{string(outcome)}
	if reason != "" {
		header.Set("Content-Type", "text/plain; charset=utf-8")
		header.Set("X-Content-Type-Options", "nosniff")
	}
	x.Writer.WriteHeader(status)
	if reason != "" {
		_, _ = io.WriteString(x.Writer, reason+"\n") // a sender that has gone will retry
	}
}

// acknowledge gives a 2xx of the gateway's own. Supabase takes one for a failure unless it is JSON.
func (x *Exchange) acknowledge(status int, outcome monitor.Outcome) {
	if x.Endpoint.Sender.Needs200 {
		status = http.StatusOK
	}
	x.Writer.Header()["Content-Type"] = []string{"application/json"}
	x.answer(status, outcome, "")
	_, _ = io.WriteString(x.Writer, "{}") // a sender that has gone will retry
}

func (x *Exchange) message(stamp signature.Stamp, body []byte) dedup.Message {
	r := x.Request
	m := dedup.Message{
		Scheme: stamp.Scheme, SignedAt: stamp.Unix, TLS: r.TLS != nil,
		Host: r.Host, Path: x.Original.EscapedPath(), Query: x.Original.RawQuery, Body: body,
		Headers: dedup.HeaderLines(r.Header, x.Endpoint.Sender.KeptHeaders()),
	}
	if !x.Peer.Trusted {
		return m
	}
	if proto := r.Header.Get("X-Forwarded-Proto"); proto != "" {
		m.TLS = strings.HasPrefix(proto, "https") // after several proxies it is a list, with the sender's first
	}
	if host := r.Header.Get("X-Forwarded-Host"); host != "" {
		m.Headers = append(m.Headers, dedup.Header{Name: "X-Forwarded-Host", Value: host})
	}
	return m
}
