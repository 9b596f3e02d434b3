package module

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// DefaultName is the name of an endpoint that is given none.
const DefaultName = "default"

const (
	maxConcurrency = 10000
	// No event fits in less, so a lower max_body has lost its unit.
	minMaxBody = 64
)

// Options configure an endpoint. Handlers with the same name are one endpoint,
// and must have the same options.
type Options struct {
	// Scopes ids and backlog, so they survive a change of host or path. Only one
	// handler may leave it out. Default: "default".
	Name string `json:"name,omitempty"`

	// Whose requests these are: standard, anthropic, gitlab, polar, stripe, github,
	// shopify, slack or paddle. Default: standard, which is Bona Fide's.
	Sender string `json:"sender,omitempty"`

	// Where events have their type and other facts. Default: as the sender has them.
	Fields Fields `json:"fields,omitzero"`

	// More headers to store with each event, and to send with the inbox's deliveries and with replays.
	KeepHeaders []string `json:"keep_headers,omitempty"`

	// The sender's whsec_ secrets or whpk_ public keys. {env.*} and {file.*} are resolved at load.
	Secret []string `json:"secret,omitempty"`

	// A file of secrets, one a line, each with an optional "until <RFC 3339>".
	// Changes take effect within a second, with no reload.
	SecretFile string `json:"secret_file,omitempty"`

	// The sender's id for this endpoint, which v2a signatures cover.
	EndpointID string `json:"endpoint_id,omitempty"`

	// Secrets to sign with for the app. Default: the sender's.
	AppSecret []string `json:"app_secret,omitempty"`

	// How far a timestamp may be from this machine's clock. Default: 5m.
	Tolerance caddy.Duration `json:"tolerance,omitempty"`

	// The largest body, in bytes or as "10MiB", from 64 to 128 MiB. Default: 10 MiB.
	MaxBody int64 `json:"max_body,omitempty"`

	// How long the app may take. Default: 30s.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// Patterns of the types to deliver, such as "envelope.*". Others are stored
	// as ignored. A near miss of a documented type is refused, unless it is
	// written "=name". Default: all.
	Events []string `json:"events,omitempty"`

	// "live" or "test" refuses events whose testMode says the opposite. Default: either.
	Mode string `json:"mode,omitempty"`

	// A longer silence is a problem. With no event yet, it counts from the first start. Default: any.
	ExpectEvery caddy.Duration `json:"expect_every,omitempty"`

	// With any destination, the endpoint is an inbox: it answers once an event is
	// on disk, and delivers by itself. With none, it passes requests to the next handler.
	Deliver []*Destination `json:"deliver,omitempty"`
}

// Destination is an app that an inbox delivers to.
type Destination struct {
	// The backlog belongs to this name, and follows it to a new URL.
	Name string `json:"name"`

	// host:port, http(s)://host[/path] or unix//path/to.sock[:/path]. The path
	// defaults to the guarded one. {env.*} and {file.*} are resolved at load.
	URL string `json:"url,omitempty"`

	// Headers for every request to the URL, Host among them. {env.*} and {file.*}
	// are resolved at load. Those that sign or frame a delivery are refused.
	Header map[string][]string `json:"header,omitempty"`

	// Handlers to deliver through, in place of a URL.
	Route caddyhttp.RouteList `json:"route,omitempty"`

	// Patterns of the types that it takes. Default: all.
	Events []string `json:"events,omitempty"`

	// A CEL expression over the {http.bonafide.*} placeholders that must also hold.
	When string `json:"when,omitempty"`

	// Secrets to sign with. Default: the endpoint's app_secret, else the sender's.
	AppSecret []string `json:"app_secret,omitempty"`

	// The most attempts in flight, on each node. Default: 16.
	Concurrency int `json:"concurrency,omitempty"`

	// The most attempts in a period, such as "50/s" or "300/min", on each node. Default: unlimited.
	Rate string `json:"rate,omitempty"`

	// How long the app may take. Default: the endpoint's timeout.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// How long to keep trying, not counting time spent paused. Default: 72h.
	RetryFor caddy.Duration `json:"retry_for,omitempty"`

	// Deliver each envelope's events one at a time, in createdAt order.
	Ordered bool `json:"ordered,omitempty"`
}

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]*$`)

const maxNameLetters = 64

func checkName(name string) error {
	if !validName.MatchString(name) || utf8.RuneCountInString(name) > maxNameLetters || strings.HasPrefix(name, signature.SecretPrefix) {
		return errors.New(`a name is 1 to 64 letters, digits, "_", "." or "-"`)
	}
	return nil
}

// CheckValues refuses a senseless value among the options that are set.
func (o *Options) CheckValues() error {
	mode := event.Mode(o.Mode)
	switch {
	case o.Name != "" && checkName(o.Name) != nil:
		return checkName(o.Name)
	case mode != event.Either && mode != event.Live && mode != event.Test:
		return errors.New(`mode must be "live" or "test"; leave it out to take both`)
	case o.Tolerance != 0 && o.Tolerance < caddy.Duration(time.Second):
		return errors.New("tolerance must be at least 1s, as timestamps are in whole seconds")
	case (o.MaxBody != 0 && o.MaxBody < minMaxBody) || o.MaxBody > dedup.MaxBodyBytes:
		return errors.New("max_body must be between 64 bytes and 128MiB; a number with no unit is bytes")
	case o.ExpectEvery != 0 && (o.ExpectEvery < caddy.Duration(time.Second) || o.ExpectEvery > caddy.Duration(366*24*time.Hour)):
		return errors.New("expect_every must be between 1s and 366d")
	case tooShort(o.Timeout):
		return fmt.Errorf("timeout %w", errTooShort)
	case strings.HasPrefix(o.SecretFile, signature.SecretPrefix):
		return errors.New("secret_file takes a path; give a secret with secret")
	}
	_, err := o.sender()
	return cmp.Or(err, checkEvents(o.Events))
}

var errTooShort = errors.New(`must be at least 1ms; in JSON a number is nanoseconds, so write a string such as "30s"`)

func tooShort(d caddy.Duration) bool { return d != 0 && d < caddy.Duration(time.Millisecond) }

func checkEvents(patterns event.Patterns) error {
	if err := cmp.Or(patterns.Validate(), patterns.CheckSpelling()); err != nil {
		return fmt.Errorf("events: %w", err)
	}
	return nil
}

// Check refuses options that are senseless or incomplete.
func (o *Options) Check() error {
	if len(o.Secret) == 0 && o.SecretFile == "" {
		return fmt.Errorf("a secret is needed; add: secret {env.%s_WEBHOOK_SECRET}", strings.ToUpper(cmp.Or(o.Sender, "bona_fide")))
	}
	if err := o.CheckValues(); err != nil {
		return err
	}
	from, err := o.sender()
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, d := range o.Deliver {
		if d == nil {
			return errors.New("a destination is null")
		}
		if err := d.Check(); err != nil {
			return err
		}
		if named[d.Name] {
			return fmt.Errorf("two destinations are named %q; each needs its own name, which its backlog goes by", d.Name)
		}
		named[d.Name] = true
		if d.Ordered && from.Fields.Envelope == "" {
			return fmt.Errorf("destination %q is ordered, but nothing groups %s's events, so none would wait for another; say what does, with envelope in a fields block", d.Name, from.Name)
		}
		if event.Patterns(o.Events).Excludes(d.Events) {
			return fmt.Errorf("destination %q would get nothing, as the endpoint's events leave out all of its own; add them there", d.Name)
		}
	}
	return nil
}

// CheckValues refuses a senseless value among the options that are set.
func (d *Destination) CheckValues() error {
	if err := checkName(d.Name); err != nil {
		return fmt.Errorf("deliver takes a name and then a URL, as in: deliver app localhost:3000; %w", err)
	}
	if d.URL != "" && !strings.Contains(d.URL, "{") {
		if _, err := delivery.ParseAddress(d.URL); err != nil {
			return fmt.Errorf("the URL of destination %q %w", d.Name, err)
		}
	}
	switch {
	case d.Name == dedup.Site:
		return fmt.Errorf("%q is the destination of the pass-through form; choose another name", dedup.Site)
	case d.Concurrency < 0 || d.Concurrency > maxConcurrency:
		return fmt.Errorf("concurrency must be between 1 and %d", maxConcurrency)
	case tooShort(d.Timeout):
		return fmt.Errorf("timeout %w", errTooShort)
	case tooShort(d.RetryFor):
		return fmt.Errorf("retry_for %w", errTooShort)
	}
	for name := range d.Header {
		if err := delivery.CheckHeaderName(name); err != nil {
			return err
		}
	}
	_, err := delivery.ParseRate(d.Rate)
	return errors.Join(err, checkEvents(d.Events))
}

// Check refuses a destination that is senseless or incomplete.
func (d *Destination) Check() error {
	if err := d.CheckValues(); err != nil {
		return err
	}
	if (d.URL == "") == (len(d.Route) == 0) {
		return fmt.Errorf("destination %q needs either a URL or a route block, and not both", d.Name)
	}
	if len(d.Header) > 0 && d.URL == "" {
		return fmt.Errorf("destination %q has a route, and header is for a URL; use header_up or request_header in the route", d.Name)
	}
	return nil
}
