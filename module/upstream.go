package module

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
)

// upstreamsOf names the apps that a proxy may send r to.
func upstreamsOf(proxy *reverseproxy.Handler, r *http.Request) (names []string) {
	for _, upstream := range proxy.Upstreams {
		names = append(names, upstreamName(replacerOf(r).ReplaceAll(upstream.Dial, "")))
	}
	if source, ok := proxy.DynamicUpstreams.(fmt.Stringer); ok {
		names = append(names, upstreamName(replacerOf(r).ReplaceAll(source.String(), "")))
	}
	return names
}

// upstreamAt names the app at a destination's address.
func upstreamAt(address delivery.Address) string {
	port := address.URL.Port()
	switch {
	case address.Socket != "":
		return upstreamName("unix/" + address.Socket)
	case port != "":
	case address.URL.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	return upstreamName(net.JoinHostPort(address.URL.Hostname(), port))
}

// upstreamName is one spelling for the dial addresses that lead to one app.
func upstreamName(dial string) string {
	network, host, port, err := caddy.SplitNetworkAddress(dial)
	if err != nil {
		return dial
	}
	if caddy.IsUnixNetwork(network) {
		return "unix/" + host
	}
	ip, _ := netip.ParseAddr(host)
	if host == "" || ip.IsLoopback() || ip.IsUnspecified() {
		host = "localhost"
	}
	return net.JoinHostPort(strings.TrimSuffix(strings.ToLower(host), "."), port)
}

// isScript reports whether a path names a PHP script. One script often takes
// every request of an app, which then routes by the path that the client sent.
func isScript(path string) bool { return strings.HasSuffix(path, ".php") }

var scriptInPath = regexp.MustCompile(`(?i)/[^/]*\.php/`)

// routedPaths returns the paths that an app may route r by. Laravel, Symfony and
// WordPress take /index.php/hook for /hook.
func routedPaths(r *http.Request) []string {
	path := r.URL.Path
	if isScript(path) {
		path = originalURL(r).Path
	}
	return []string{r.URL.Path, path, scriptInPath.ReplaceAllString(path, "/")}
}

// isForwardAuth recognises the proxy that the forward_auth directive adapts to.
func isForwardAuth(proxy *reverseproxy.Handler) bool {
	return proxy.Rewrite != nil && proxy.Rewrite.Method == http.MethodGet && len(proxy.HandleResponse) > 0
}
