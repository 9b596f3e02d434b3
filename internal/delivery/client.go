package delivery

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// Client is the [Sender] for an [Address]. It follows no redirect and uses no proxy.
type Client struct {
	address   Address
	keepHost  bool
	transport *http.Transport
}

// NewClient keeps up to connections open. With asProxy, it names the site in the
// Host header over plain HTTP, as reverse_proxy does.
func NewClient(address Address, connections int, asProxy bool) *Client {
	dialer := &net.Dialer{Timeout: 5 * time.Second}
	return &Client{address: address, keepHost: asProxy && address.URL.Scheme == "http", transport: &http.Transport{
		DialContext: func(ctx context.Context, network, host string) (net.Conn, error) {
			if address.Socket != "" {
				network, host = "unix", address.Socket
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

// Send implements [Sender].
func (c *Client) Send(r *http.Request, p *Parcel) Answer {
	c.aim(r, p)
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

func (c *Client) aim(r *http.Request, p *Parcel) {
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
	if password, _ := to.User.Password(); to.User != nil {
		r.SetBasicAuth(to.User.Username(), password)
	}
	if !c.keepHost {
		r.Host = ""
		return
	}
	// Apps that insist on HTTPS go by these.
	r.Header["X-Forwarded-Host"], r.Header["X-Forwarded-Proto"] = []string{r.Host}, []string{"http"}
	if p.Message.TLS {
		r.Header["X-Forwarded-Proto"][0] = "https"
	}
}
