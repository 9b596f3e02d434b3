package module

import (
	"fmt"
	"iter"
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
	if len(l.guards) == 0 {
		return nil
	}
	indexed := map[string]*appHooks{}
	for upstream, all := range hooks {
		indexed[upstream] = indexHooks(all)
	}
	if err := markSharedHooks(l, indexed); err != nil {
		return err
	}
	shut := map[string]*appHooks{}
	for upstream, all := range hooks {
		shut[upstream] = indexHooks(slices.DeleteFunc(all, func(h hook) bool { return h.anywhere || h.shared }))
	}
	for _, proxy := range l.proxies {
		balancing := proxy.handler.LoadBalancing
		_, done := balancing.SelectionPolicy.(*checkpoint)
		if !done && !isForwardAuth(proxy.handler) {
			balancing.SelectionPolicy = &checkpoint{balancing.SelectionPolicy, proxy.handler, shut, a.gateway.Receiver}
		}
	}
	return nil
}

// appHooks is the hooks of one upstream. Nil has none.
type appHooks struct {
	all   []hook
	index ingress.GuardIndex
}

func indexHooks(hooks []hook) *appHooks {
	a := &appHooks{all: hooks}
	for i, h := range hooks {
		a.index.Add(h.paths, i)
	}
	return a
}

// covering yields, in order, the hooks that cover a query with any of paths.
func (a *appHooks) covering(query string, paths ...string) iter.Seq[*hook] {
	return func(yield func(*hook) bool) {
		if a == nil {
			return
		}
		for _, i := range a.index.Candidates(paths...) {
			h := &a.all[i]
			covered := slices.ContainsFunc(paths, func(path string) bool { return h.covers(path, query) })
			if covered && !yield(h) {
				return
			}
		}
	}
}

// markSharedHooks finds the hooks that an app's ordinary requests also come to,
// since to shut those would shut the site. It fails if that leaves a way in.
func markSharedHooks(l *layout, hooks map[string]*appHooks) error {
	type request struct {
		server *caddyhttp.Server
		to     target
	}
	probed := map[request]bool{}
	for _, proxy := range l.proxies {
		r := request{proxy.server, proxy.targets(proxy.prefix + ordinaryPath)[0]}
		if probed[r] {
			continue
		}
		probed[r] = true
		for _, a := range l.probeServer(r.server, r.to).arrivals {
			if err := markHooksAt(a, r.to, hooks); err != nil {
				return err
			}
		}
	}
	return nil
}

// markHooksAt is [markSharedHooks] for one arrival of an ordinary request.
func markHooksAt(a arrival, to target, hooks map[string]*appHooks) error {
	if a.guard != nil {
		return nil
	}
	for _, upstream := range a.upstreams {
		for h := range hooks[upstream].covering(a.query, a.path) {
			if h.shared || (h.anywhere && a.path != ordinaryPath) {
				continue
			}
			if !h.unsure && !a.unsure && !isScript(a.path) {
				return fmt.Errorf("endpoint %q: an unsigned %s would reach %s, whose hook cannot be told from its other paths; "+
					"give bonafide_webhooks, or its deliver URL, the hook's own path, such as /hooks/bona-fide, and rewrite no other path to it",
					h.endpoint.Name, to, upstream)
			}
			h.shared = true
		}
	}
	return nil
}

// checkpoint wraps a proxy's choice of upstream, which is the one step of
// reverse_proxy that sees the request as it will be sent and may still decline it.
type checkpoint struct {
	reverseproxy.Selector
	proxy    *reverseproxy.Handler
	hooks    map[string]*appHooks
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
		for h := range c.hooks[upstream].covering(r.URL.RawQuery, paths...) {
			return h.endpoint
		}
	}
	return nil
}
