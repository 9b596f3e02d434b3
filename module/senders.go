package module

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// markAsLocal makes a built request look as if a listener had taken it, from loopback.
func markAsLocal(r *http.Request, overTLS bool) {
	r.RemoteAddr = "127.0.0.1:0"
	r.RequestURI = r.URL.RequestURI()
	if overTLS {
		r.TLS = &tls.ConnectionState{Version: tls.VersionTLS13, HandshakeComplete: true, ServerName: (&url.URL{Host: r.Host}).Hostname()}
	}
}

// prepare gives a built request what Caddy's handlers and matchers expect of its context.
func (e *endpoint) prepare(r *http.Request, w http.ResponseWriter, subject *ingress.Subject) *http.Request {
	markAsLocal(r, false)
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, e.siteFor(r.Host, r.URL.EscapedPath()).server)
	e.vouchFor(r)
	addPlaceholders(r, e.Name, subject)
	return r
}

// routeSender delivers through a destination's own handlers.
type routeSender struct {
	endpoint *endpoint
	handler  caddyhttp.Handler
}

func (s routeSender) Send(r *http.Request, p *delivery.Parcel) delivery.Answer {
	markAsLocal(r, p.Message.TLS)
	return delivery.Record(func(w http.ResponseWriter, r *http.Request) error {
		return withStatus(s.handler.ServeHTTP(w, s.endpoint.prepare(r, w, s.endpoint.subjectOf(p))))
	}, r)
}

// siteSender replays a pass-through event by entering its server from the top.
type siteSender struct{ endpoint *endpoint }

// reentryKey marks such a request. A context value cannot come from outside.
type reentryKey struct{}

type reentry struct {
	endpoint *endpoint
	parcel   *delivery.Parcel
	// answer is what the handlers behind the endpoint gave. What the server makes
	// of that does not count, since handle_errors can turn a failure into a 200.
	answer *delivery.Answer
}

func (s siteSender) Send(r *http.Request, p *delivery.Parcel) delivery.Answer {
	markAsLocal(r, p.Message.TLS)
	replayed := &reentry{endpoint: s.endpoint, parcel: p}
	outer := delivery.Record(func(w http.ResponseWriter, r *http.Request) error {
		s.endpoint.siteFor(r.Host, r.URL.EscapedPath()).server.ServeHTTP(w, r)
		return nil
	}, r.WithContext(context.WithValue(r.Context(), reentryKey{}, replayed)))
	if replayed.answer == nil {
		return delivery.Answer{Err: &delivery.HandlerError{
			Status: http.StatusNotFound,
			Err:    fmt.Errorf("the site's routes did not lead the replay to bonafide_webhooks (they gave: %s); check its matchers, or use --to", outer),
		}}
	}
	return *replayed.answer
}

func (e *reentry) serve(w http.ResponseWriter, r *http.Request, next delivery.Handler) {
	addPlaceholders(r, e.endpoint.Name, e.endpoint.subjectOf(e.parcel))
	e.answer = new(delivery.Record(next, r))
	w.WriteHeader(e.answer.ProxyStatus()) // for the access log
}
