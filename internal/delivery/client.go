package delivery

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"time"
)

// Client is the [Sender] for an [Address]. It follows no redirect.
type Client struct {
	address   Address
	asProxy   bool
	header    http.Header
	transport *http.Transport
}

// NewClient keeps up to connections open. With asProxy, it speaks for the site
// over plain HTTP, as reverse_proxy does.
func NewClient(address Address, connections int, asProxy bool) *Client {
	dialer := &net.Dialer{Timeout: 5 * time.Second}
	return &Client{address: address, asProxy: asProxy && address.URL.Scheme == "http", transport: &http.Transport{
		Proxy: address.proxy,
		DialContext: func(ctx context.Context, network, host string) (net.Conn, error) {
			if address.Socket != "" {
				network, host = "unix", address.Socket
			} else if address.isLocalName() {
				_, port, _ := net.SplitHostPort(host)
				host = net.JoinHostPort("localhost", port)
			}
			return dialer.DialContext(ctx, network, host)
		},
		MaxIdleConnsPerHost: connections,
		// Under the five seconds after which Node and Apache close an idle
		// connection, so that a request does not cross that close.
		IdleConnTimeout:        4 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
		ForceAttemptHTTP2:      true,
	}}
}

// SetHeader has every request carry header, which [AddHeader] has built, in place
// of any others of those names. It must be called before the first request.
func (c *Client) SetHeader(header http.Header) { c.header = header }

// Trust has the client take certificates that these authorities signed. It must be called before the first request.
func (c *Client) Trust(authorities *x509.CertPool) {
	c.transport.TLSClientConfig = &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12}
}

// Send implements [Sender].
func (c *Client) Send(r *http.Request, p *Parcel) Answer {
	c.direct(r, p)
	c.writeHeader(r)
	response, err := c.transport.RoundTrip(r)
	if err != nil {
		return Answer{Err: err}.conclude(r.Context())
	}
	defer response.Body.Close()
	answer := Answer{Status: response.StatusCode, Header: response.Header}
	if response.ContentLength != 0 && response.StatusCode >= 200 {
		answer.Body, answer.Err = io.ReadAll(io.LimitReader(response.Body, 64<<10))
	}
	return answer.conclude(r.Context())
}

// direct points a request at the address.
func (c *Client) direct(r *http.Request, p *Parcel) {
	to := &c.address.URL
	r.URL.Scheme, r.URL.Host = to.Scheme, to.Host
	if to.Path != "" {
		r.URL.Path, r.URL.RawPath = to.Path, to.RawPath
	}
	if to.RawQuery != "" && r.URL.RawQuery != "" {
		r.URL.RawQuery = to.RawQuery + "&" + r.URL.RawQuery
	} else if to.RawQuery != "" {
		r.URL.RawQuery = to.RawQuery
	}
	if proxy, _ := c.address.proxy(r); proxy != nil && to.Scheme == "http" {
		// net/http would ask the proxy for r.Host. That may be the gateway's own site, whose "duplicate" would pass for the app's 2xx.
		r.URL.Opaque = "//" + to.Host + cmp.Or(r.URL.EscapedPath(), "/")
	}
	if to.User != nil {
		password, _ := to.User.Password()
		r.SetBasicAuth(to.User.Username(), password)
	}
	if c.asProxy {
		// Apps that insist on HTTPS go by these.
		r.Header["X-Forwarded-Host"] = []string{cmp.Or(r.Header.Get("X-Forwarded-Host"), r.Host)}
		r.Header["X-Forwarded-Proto"] = []string{"http"}
		if p.Message.TLS {
			r.Header["X-Forwarded-Proto"][0] = "https"
		}
	}
	// A URL with a path names a resource on its own host. Asked for the site's
	// host, a server that routes by name may answer 200 and do nothing.
	if !c.asProxy || (to.Path != "" && c.address.Socket == "") {
		r.Host = ""
	}
}

func (c *Client) writeHeader(r *http.Request) {
	for name, values := range c.header {
		if name == "Host" {
			r.Host = values[0]
		} else {
			r.Header[name] = values
		}
	}
}
