package delivery

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Headers that the gateway adds for the app.
const (
	HeaderAttempt    = "Bonafide-Attempt"
	HeaderReplay     = "Bonafide-Replay"
	HeaderEndpoint   = "Bonafide-Endpoint"
	HeaderSuperseded = "Bonafide-Superseded"
)

// Parcel is an event on one attempt.
type Parcel struct {
	Key     dedup.Key
	Message *dedup.Message
	// Attempt is zero for a parcel that stands for the sender's own request.
	Attempt            int
	Replay, Superseded bool
	// Backdated makes it stale, to see that an app refuses it.
	Backdated time.Duration
}

// Sender carries a signed request to an app.
type Sender interface {
	Send(*http.Request, *Parcel) Answer
}

// Target is an app, and how to speak to it.
type Target struct {
	Sender Sender
	// Secrets returns those to sign with.
	Secrets func(time.Time) []signature.Secret
	// Locate returns the host and the escaped path that a message is for today.
	// If nil, they are those that it was received at.
	Locate  func(*dedup.Message) (host, path string)
	Timeout time.Duration
}

// Deliver signs a parcel for this moment, and sends it once.
func (t *Target) Deliver(ctx context.Context, p *Parcel) Answer {
	now := time.Now()
	stamp, err := signature.Sign(t.Secrets(now), p.Message.Scheme, p.Key.ID, now.Add(-p.Backdated), p.Message.Body)
	if err != nil {
		return Answer{Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	r := t.Request(ctx, p)
	stamp.Write(r.Header)
	return t.Sender.Send(r, p)
}

// Request builds a parcel's request, unsigned, as a server would have received it.
func (t *Target) Request(ctx context.Context, p *Parcel) *http.Request {
	m := p.Message
	host, path := m.Host, m.Path
	if t.Locate != nil {
		host, path = t.Locate(m)
	}
	r := &http.Request{
		Method: http.MethodPost, Host: host, URL: &url.URL{RawPath: path, RawQuery: m.Query},
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: m.Header(),
	}
	r.URL.Path, _ = url.PathUnescape(path) // it was escaped by a URL
	if p.Attempt > 0 {
		r.Header[HeaderEndpoint] = []string{p.Key.Endpoint}
		r.Header[HeaderAttempt] = []string{strconv.Itoa(p.Attempt)}
	}
	if p.Replay {
		r.Header[HeaderReplay] = []string{"true"}
	}
	if p.Superseded {
		r.Header[HeaderSuperseded] = []string{"true"}
	}
	SetBody(r, m.Body)
	return r.WithContext(ctx)
}

// SetBody makes body the whole, plain body of r.
func SetBody(r *http.Request, body []byte) {
	r.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	r.Body, _ = r.GetBody()
	r.ContentLength = int64(len(body))
	r.TransferEncoding = nil
	r.Trailer = nil
	r.Header["Content-Length"] = []string{strconv.Itoa(len(body))} // FastCGI reads the header
}
