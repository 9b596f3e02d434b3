package module

import (
	"net/http"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// unanswered ends a chain of handlers without writing anything.
var unanswered = caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })

func replacerOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

// originalURL returns the URL that the client asked for, before any rewrite.
func originalURL(r *http.Request) *url.URL {
	return r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
}

func peerOf(r *http.Request) (peer ingress.Peer) {
	peer.ClientIP, _ = caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	peer.Trusted, _ = caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return peer
}

// vouchedVar holds a request's [vouched]. Config can set variables, but not to that type.
const vouchedVar = "bonafide_webhooks"

// vouched marks a request that an endpoint has verified, or made itself.
type vouched struct{ endpoint *endpoint }

// String keeps {http.vars.*} from printing the endpoint.
func (vouched) String() string { return "" }

func (e *endpoint) vouchFor(r *http.Request) { caddyhttp.SetVar(r.Context(), vouchedVar, vouched{e}) }

// voucherOf returns the endpoint that last vouched for r, or nil.
func voucherOf(r *http.Request) *endpoint {
	mark, _ := caddyhttp.GetVar(r.Context(), vouchedVar).(vouched)
	return mark.endpoint
}
