package dedup

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// MaxBodyBytes is the most that max_body may be. A body is in memory, several times over.
const MaxBodyBytes = event.MaxBodyBytes

// Message is a verified request, as far as it is needed to deliver it again.
type Message struct {
	_ struct{} `cbor:",toarray"`

	Scheme signature.Scheme
	// SignedAt is the sender's timestamp, in Unix seconds; zero if its scheme has none.
	SignedAt int64
	// TLS is true if the sender used HTTPS, as far as a proxy in front says.
	TLS  bool
	Host string
	// Path is escaped, and is the sender's, before any rewrite.
	Path    string
	Query   string
	Headers []Header
	Body    []byte `cbor:"-"`
}

// Header is one header line.
type Header struct {
	_ struct{} `cbor:",toarray"`

	Name, Value string
}

// HeaderLines returns the lines of h that have these canonical names.
func HeaderLines(h http.Header, names []string) []Header {
	lines := []Header{}
	for _, name := range names {
		for _, value := range h[name] {
			lines = append(lines, Header{Name: name, Value: value})
		}
	}
	return lines
}

// Header returns the stored headers.
func (m *Message) Header() http.Header {
	h := make(http.Header)
	for _, line := range m.Headers {
		h.Add(line.Name, line.Value)
	}
	return h
}

// Response is the start of an app's answer to a failed attempt.
type Response struct {
	_ struct{} `cbor:",toarray"`

	Location string
	Body     []byte
}

// Shown returns the message's headers for display, after its id and timestamp.
func (m *Message) Shown(id string) []Header {
	idName, timestampName := m.Scheme.Names()
	shown := []Header{{Name: idName, Value: id}, {Name: timestampName, Value: strconv.FormatInt(m.SignedAt, 10)}}
	return append(slices.DeleteFunc(shown, func(h Header) bool { return h.Name == "" }), m.Headers...)
}
