// Package notify tells people of problems, and an outside service that the gateway lives.
package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nicholas-fedor/shoutrrr"
	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Defaults.
const (
	DefaultAfter    = 2 * time.Minute
	DefaultInterval = time.Minute
)

const sendTimeout = 10 * time.Second

// address is a URL that is a secret.
type address struct {
	// ID is the same for the same URL on every node, and tells nothing of it.
	ID  string
	url *url.URL
}

func parseAddress(text string) (address, error) {
	text = strings.TrimSpace(text)
	parsed, err := url.Parse(text)
	if err != nil || !strings.Contains(text, "://") {
		return address{}, errors.New("is not a URL; write it whole, as in https://…, and percent-encode a password")
	}
	a := address{ID: fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))), url: parsed}
	if a.isHTTP() && parsed.Hostname() == "" {
		return address{}, errors.New("has no host")
	}
	return a, nil
}

func (a address) isHTTP() bool { return a.url.Scheme == "http" || a.url.Scheme == "https" }

// call follows no redirect, which would turn a POST into a GET that succeeds and tells nobody.
func (a address) call(ctx context.Context, method string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, a.url.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	client := new(http.Client)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// scrub takes every part of the URL out of an error. Services put their tokens anywhere in it, the host included.
func (a address) scrub(err error) error {
	if err == nil {
		return nil
	}
	password, _ := a.url.User.Password()
	parts := []string{a.url.Hostname(), a.url.User.Username(), password}
	parts = append(parts, strings.Split(a.url.Path, "/")...)
	for _, values := range a.url.Query() {
		parts = append(parts, values...)
	}
	for _, part := range parts {
		parts = append(parts, strings.FieldsFunc(part, func(r rune) bool { return strings.ContainsRune("-:,.", r) })...)
	}
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	text := anyURL.ReplaceAllString(err.Error(), "…")
	for _, part := range parts {
		if len(part) >= shortestSecret || (part == password && part != "") {
			text = strings.NewReplacer(part, "…", url.QueryEscape(part), "…").Replace(text)
		}
	}
	return errors.New(event.Clip(human.Printable(text), 200))
}

const shortestSecret = 6

var anyURL = regexp.MustCompile(`[\w+]+://[^\s"]+`)

// Target is where messages go.
type Target struct {
	address
	// Name says which it is, for people.
	Name string
	// After is how long a problem must last before it is sent.
	After time.Duration
}

// NewTarget reads the URL of the nth notify option. Its errors do not quote it.
func NewTarget(n int, text string, after time.Duration) (*Target, error) {
	a, err := parseAddress(text)
	if err == nil && !a.isHTTP() {
		err = a.checkService()
	}
	if err != nil {
		return nil, fmt.Errorf("notify %d %w", n, err)
	}
	return &Target{address: a, Name: fmt.Sprintf("notify %d (%s)", n, a.url.Scheme), After: cmp.Or(after, DefaultAfter)}, nil
}

func (a address) checkService() error {
	services := new(router.ServiceRouter).ListServices()
	services = slices.DeleteFunc(services, func(name string) bool { return name == "logger" }) // it would tell nobody
	service, _, _ := strings.Cut(a.url.Scheme, "+")
	if !slices.Contains(services, service) {
		slices.Sort(services)
		return fmt.Errorf("has an unknown scheme; use http, https, %s", strings.Join(services, ", "))
	}
	if service == "matrix" {
		return nil // to read its URL is to log in
	}
	if _, err := shoutrrr.CreateSender(a.url.String()); err != nil {
		return fmt.Errorf("lacks something that %s needs; see Shoutrrr's page for that service", service)
	}
	return nil
}

// Send sends one message. Its error has no part of the URL.
func (t *Target) Send(ctx context.Context, m Message) error {
	if !t.isHTTP() {
		return t.scrub(t.sendToService(ctx, m))
	}
	body, err := json.Marshal(m)
	if err == nil {
		err = t.call(ctx, http.MethodPost, body)
	}
	return t.scrub(err)
}

func (t *Target) sendToService(ctx context.Context, m Message) error {
	sent := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				sent <- fmt.Errorf("%v", cause)
			}
		}()
		service, err := new(router.ServiceRouter).Locate(t.url.String())
		if err == nil {
			err = service.Send(m.Text, t.parameters(m))
		}
		sent <- err
	}()
	select {
	case err := <-sent:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(sendTimeout):
		return errors.New("there was no answer in time")
	}
}

// parameters give an email a subject, unless its URL does. Some services refuse any.
func (t *Target) parameters(m Message) *types.Params {
	query := strings.ToLower(t.url.RawQuery)
	if t.url.Scheme != "smtp" || strings.Contains(query, "subject=") || strings.Contains(query, "title=") {
		return &types.Params{}
	}
	return &types.Params{"subject": m.title}
}

// Heartbeat is a URL that is called while an event could be stored.
type Heartbeat struct {
	address
	Interval time.Duration
}

// NewHeartbeat reads the URL of the heartbeat option. Its errors do not quote it.
func NewHeartbeat(text string, interval time.Duration) (*Heartbeat, error) {
	a, err := parseAddress(text)
	if err == nil && !a.isHTTP() {
		err = errors.New("must be an http or https URL")
	}
	if err != nil {
		return nil, fmt.Errorf("heartbeat %w", err)
	}
	return &Heartbeat{address: a, Interval: cmp.Or(interval, DefaultInterval)}, nil
}
