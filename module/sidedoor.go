package module

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// shutSideDoors has every proxy in the config refuse a request for a hook unless
// an endpoint has vouched for it. Only a proxy knows the final path and upstream,
// so this holds whatever matchers, rewrites and error routes came before.
func (a *App) shutSideDoors(l *layout, hooks map[string][]hook) error {
	if err := separateHooks(l, hooks); err != nil {
		return err
	}
	for upstream, all := range hooks {
		hooks[upstream] = slices.DeleteFunc(all, func(h hook) bool { return h.anywhere })
	}
	for _, proxy := range l.proxies {
		balancing := proxy.handler.LoadBalancing
		if _, done := balancing.SelectionPolicy.(*checkpoint); !done && len(l.guards) > 0 && !isForwardAuth(proxy.handler) {
			balancing.SelectionPolicy = &checkpoint{balancing.SelectionPolicy, proxy.handler, hooks, a.gateway.Receiver}
		}
	}
	return nil
}

// separateHooks drops the hooks that an app's ordinary requests also come to,
// since to shut those would shut the site. It fails if that leaves a way in.
func separateHooks(l *layout, hooks map[string][]hook) error {
	ordinary := sample("/*")
	for _, proxy := range l.proxies {
		to := proxy.targets(proxy.prefix + ordinary)[0]
		for _, a := range probeServer(proxy.server, to).arrivals {
			if a.guard != nil {
				continue
			}
			shared := func(h hook) bool { return h.covers(a.path, a.query) && (!h.anywhere || a.path == ordinary) }
			for _, upstream := range a.upstreams {
				i := slices.IndexFunc(hooks[upstream], func(h hook) bool { return shared(h) && !h.unsure })
				if i >= 0 && !a.unsure && !isScript(a.path) {
					return fmt.Errorf("endpoint %q: an unsigned %s would reach %s, whose hook cannot be told from its other paths; "+
						"give bonafide_webhooks, or its deliver URL, the hook's own path, such as /hooks/bona-fide, and rewrite no other path to it",
						hooks[upstream][i].endpoint.Name, to, upstream)
				}
				hooks[upstream] = slices.DeleteFunc(hooks[upstream], shared)
			}
		}
	}
	return nil
}

// checkpoint wraps a proxy's choice of upstream, which is the one step of
// reverse_proxy that sees the request as it will be sent and may still decline it.
type checkpoint struct {
	reverseproxy.Selector
	proxy    *reverseproxy.Handler
	hooks    map[string][]hook
	receiver *ingress.Receiver
}

// refusedVar is set once a request has been answered, since a proxy may choose again.
const refusedVar = "bonafide_side_door"

// Select implements [reverseproxy.Selector].
func (c *checkpoint) Select(pool reverseproxy.UpstreamPool, r *http.Request, w http.ResponseWriter) *reverseproxy.Upstream {
	bypassed := c.bypassed(r)
	if bypassed == nil {
		return c.Selector.Select(pool, r, w)
	}
	if caddyhttp.GetVar(r.Context(), refusedVar) == nil {
		caddyhttp.SetVar(r.Context(), refusedVar, true)
		c.receiver.RefuseSideDoor(bypassed.Endpoint, w, r, peerOf(r))
	}
	return nil
}

// bypassed returns the endpoint whose hook r would reach unverified, or nil.
func (c *checkpoint) bypassed(r *http.Request) *endpoint {
	if voucherOf(r) != nil {
		return nil
	}
	paths := routedPaths(r)
	for _, upstream := range upstreamsOf(c.proxy, r) {
		for _, h := range c.hooks[upstream] {
			if slices.ContainsFunc(paths, func(path string) bool { return h.covers(path, r.URL.RawQuery) }) {
				return h.endpoint
			}
		}
	}
	return nil
}
