// Package export has an event as other programs see it, in the API, --json and
// exports. It writes those records, reads them back and redacts them.
package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"unicode/utf8"

	"encoding/json"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Version is the version of the export format that this build writes.
const Version = 1

// MaxLineBytes bounds a line of an export: the largest body, every byte escaped.
const MaxLineBytes = 6*dedup.MaxBodyBytes + 8<<20

// Record is one line of an export. Each stands alone, so that exports can be cut, filtered and joined.
type Record struct {
	Format int `json:"format"`
	Summary
	Redacted bool `json:"redacted,omitempty"`
	// Request is nil if the payload is no longer held.
	Request *Request `json:"request,omitempty"`
}

// Request is the sender's request in a [Record].
type Request struct {
	// Svix is true if its signature headers were named svix-*.
	Svix bool `json:"svix,omitempty"`
	// Scheme names any other way of signing than Standard Webhooks'.
	Scheme   string      `json:"scheme,omitempty"`
	SignedAt int64       `json:"signed_at"`
	Host     string      `json:"host"`
	Path     string      `json:"path"`
	Query    string      `json:"query,omitempty"`
	Headers  http.Header `json:"headers"`
	// SHA256 is of the body, in hex. It may be removed from a line that is edited on purpose.
	SHA256 string `json:"body_sha256,omitempty"`
	// A body that is valid UTF-8 is in Text, and any other in Binary.
	Text   string `json:"body,omitempty"`
	Binary []byte `json:"body_base64,omitempty"`
}

// Body returns the exact bytes.
func (r *Request) Body() []byte {
	if r.Binary != nil {
		return r.Binary
	}
	return []byte(r.Text)
}

func (r *Request) setBody(body []byte) {
	r.SHA256 = checksum(body)
	r.Text = ""
	r.Binary = nil
	if utf8.Valid(body) {
		r.Text = string(body)
	} else {
		r.Binary = body
	}
}

func checksum(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

// Message returns the request as it is delivered.
func (r *Request) Message() *dedup.Message {
	m := &dedup.Message{SignedAt: r.SignedAt, Host: r.Host, Path: r.Path, Query: r.Query, Body: r.Body()}
	m.Scheme, _ = r.scheme() // ParseRecord has checked it
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(r.Headers)), func(name string) bool {
		return name != "Content-Encoding" && delivery.CheckKeptHeader(name) != nil
	})
	m.Headers = dedup.HeaderLines(r.Headers, names)
	return m
}

func (r *Request) scheme() (signature.Scheme, error) {
	if r.Svix {
		return signature.Svix, nil
	}
	return signature.ParseScheme(cmp.Or(r.Scheme, signature.Standard.String()))
}

// NewRecord returns a stored event's record. sealed is as for [dedup.Ledger.Message].
func NewRecord(ctx context.Context, ledger *dedup.Ledger, e *dedup.Event, sealed []byte) (*Record, error) {
	opened, err := ledger.Open(ctx, e, sealed)
	if err != nil {
		return nil, err
	}
	summary, err := Summarize(ledger, opened.Event)
	r := &Record{Format: Version, Summary: summary}
	m := opened.Message
	if err != nil || m == nil {
		return r, err
	}
	r.Request = &Request{Svix: m.Scheme == signature.Svix, SignedAt: m.SignedAt, Host: m.Host, Path: m.Path, Query: m.Query, Headers: m.Header()}
	if m.Scheme != signature.Standard && m.Scheme != signature.Svix {
		r.Request.Scheme = m.Scheme.String()
	}
	r.Request.setBody(m.Body)
	return r, nil
}

// ParseRecord reads one line of an export.
func ParseRecord(line []byte) (*Record, error) {
	r := new(Record)
	err := json.Unmarshal(line, r)
	// The version comes first, since another version's fields may not fit these.
	if versionErr := codec.CheckFormat("it", r.Format, Version); versionErr != nil {
		return nil, versionErr
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is not valid JSON of an event: %w", err)
	case r.Format <= 0:
		return nil, errors.New(`it has no "format", so it is not from: caddy bonafide export`)
	case r.Request == nil && r.Payload == dedup.PayloadHeld.String():
		return nil, errors.New(`it has no "request"`)
	case r.Request == nil:
		return r, nil
	case r.Request.SHA256 != "" && r.Request.SHA256 != checksum(r.Request.Body()):
		return nil, errors.New(`its body does not match "body_sha256"; if you edited the body, remove that field`)
	}
	_, err = r.Request.scheme()
	return r, cmp.Or(err, signature.CheckID(r.ID))
}
