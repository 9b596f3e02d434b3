package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// Client calls a [Server]. It always posts, so that selections stay out of access logs.
type Client struct {
	// Base is the URL that route names are appended to.
	Base      string
	Header    http.Header
	Transport http.RoundTripper
	// Unreachable explains a failure to connect.
	Unreachable func(error) error
	// Progress, if not nil, is told how far a search of payloads has come.
	Progress func(operator.Progress)
}

// Post returns the body of a successful reply. It follows no redirect.
func (c *Client) Post(ctx context.Context, route, contentType string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Base+route, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, c.Header)
	request.Host = cmp.Or(c.Header.Get("Host"), request.Host) // net/http ignores it as a header
	request.Header.Set("Content-Type", contentType)
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		if ctx.Err() == nil && c.Unreachable != nil {
			err = c.Unreachable(err)
		}
		return nil, err
	}
	if response.StatusCode == http.StatusOK && response.Header.Get(versionHeader) != "" {
		return response.Body, nil
	}
	defer response.Body.Close()
	return nil, failureOf(response)
}

func failureOf(response *http.Response) *Error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	failure := &Error{Status: response.StatusCode}
	_ = json.Unmarshal(text, failure) // what is not ours leaves the message empty
	switch {
	case failure.Message != "":
	case response.StatusCode == http.StatusUnauthorized:
		failure.Message = "the inspector did not accept the credentials; give them with --user NAME:PASSWORD"
	case response.StatusCode == http.StatusNotFound || response.StatusCode < 400:
		failure.Message = fmt.Sprintf("what answered (%s) is not this gateway; check the address, and that Caddy was built with bonafide_webhooks", response.Status)
	default:
		failure.Message = fmt.Sprintf("%s: %.300s", response.Status, bytes.TrimSpace(text))
	}
	return failure
}

// Open posts a form, and returns the body of the reply.
func (c *Client) Open(ctx context.Context, route string, form url.Values) (io.ReadCloser, error) {
	if c.Progress != nil && (form.Has("where") || form.Has("contains")) {
		form = maps.Clone(form)
		form.Set("progress", "true")
	}
	return c.Post(ctx, route, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
}

// Call returns the reply of a route that gives one object.
func Call[T any](ctx context.Context, c *Client, route string, form url.Values) (*T, error) {
	for reply, err := range Decode[T](c.Stream(ctx, route, form)) {
		return reply, err
	}
	return nil, errors.New("the reply is empty")
}

// DecodeReply reads and closes what [Client.Post] returned.
func DecodeReply[T any](body io.ReadCloser, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	defer body.Close()
	reply := new(T)
	return reply, json.NewDecoder(body).Decode(reply)
}

// Lines is a streamed reply. A line is valid until the next, and an error ends it.
type Lines = iter.Seq2[[]byte, error]

// Stream returns the lines of a route that gives many.
func (c *Client) Stream(ctx context.Context, route string, form url.Values) Lines {
	return c.stream(ctx, route, form, func(body io.Reader) io.Reader { return body })
}

func (c *Client) stream(ctx context.Context, route string, form url.Values, wrap func(io.Reader) io.Reader) Lines {
	return func(yield func([]byte, error) bool) {
		body, err := c.Open(ctx, route, form)
		if err != nil {
			yield(nil, err)
			return
		}
		defer body.Close()
		lines := bufio.NewScanner(wrap(body))
		lines.Buffer(make([]byte, 128<<10), math.MaxInt32) // an erasure's receipt names every event
		// What follows the last line break of a broken stream is not a line.
		lines.Split(func(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) })
		for lines.Scan() {
			line := lines.Bytes()
			var progress progressLine
			switch {
			case bytes.HasPrefix(line, []byte(`{"error":`)):
				yield(nil, &Error{Status: http.StatusServiceUnavailable, Message: gjson.GetBytes(line, "error").Str})
				return
			case c.Progress != nil && bytes.HasPrefix(line, []byte(`{"progress":`)) && json.Unmarshal(line, &progress) == nil:
				c.Progress(progress.Progress)
			case !yield(line, nil):
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(nil, fmt.Errorf("the reply broke off: %w", err))
		}
	}
}

// Decode parses each line of a stream.
func Decode[T any](lines Lines) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for line, err := range lines {
			value := new(T)
			if err == nil {
				err = json.Unmarshal(line, value)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// Follow streams events until ctx ends. Once it has been connected, it
// reconnects from its cursor after any break, so none is missed or repeated.
// connection is told of each change: nil for connected, or why it is not.
func (c *Client) Follow(ctx context.Context, form url.Values, connection func(error)) Lines {
	return func(yield func([]byte, error) bool) {
		form := maps.Clone(form)
		form.Set("follow", "true")
		form.Set("skip_missing", "true")
		var began, connected bool
		for {
			broke := c.followOnce(ctx, form, func(line []byte, isEvent bool) bool {
				if !connected {
					began = true
					connected = true
					connection(nil)
				}
				return !isEvent || yield(line, nil)
			})
			refused, isRefusal := errors.AsType[*Error](broke)
			switch {
			case errors.Is(broke, errEnough) || ctx.Err() != nil:
				return
			case broke == nil: // the gateway ended the stream to reload or stop
			case !began || (isRefusal && (refused.Status == http.StatusGone || refused.Status == http.StatusUnauthorized)):
				yield(nil, broke)
				return
			case connected:
				connected = false
				connection(broke)
			}
			sleep.For(ctx, time.Second/4)
		}
	}
}

var errEnough = errors.New("the reader stopped")

// followOnce reads one connection, and keeps the cursor in form.
func (c *Client) followOnce(ctx context.Context, form url.Values, visit func(line []byte, isEvent bool) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()
	for line, err := range c.stream(ctx, "events", form, func(body io.Reader) io.Reader { return watchedReader{body, watchdog} }) {
		if err != nil {
			return err
		}
		field, isEvent := "cursor", !bytes.HasPrefix(line, []byte(`{"cursor":`))
		if isEvent {
			field = "seq"
		}
		form.Set("after", strconv.FormatUint(gjson.GetBytes(line, field).Uint(), 10))
		form.Del("limit")
		if !visit(line, isEvent) {
			return errEnough
		}
	}
	return nil
}

// silence is how long a followed stream may bring nothing before it counts as lost.
const silence = 5 * heartbeat

// watchedReader runs a watchdog only while it waits for the network, and not while its caller works.
type watchedReader struct {
	io.Reader
	watchdog *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(silence)
	defer r.watchdog.Stop()
	return r.Reader.Read(p)
}
