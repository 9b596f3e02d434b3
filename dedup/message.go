package dedup

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"

	"github.com/fxamacker/cbor/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// MaxBodyBytes is the most that max_body may be. A body is held in memory, several times over.
const MaxBodyBytes = 128 << 20

// Message is a verified request, as far as it is needed to deliver it again.
type Message struct {
	_ struct{} `cbor:",toarray"`

	Family signature.Family
	// SignedAt is the sender's timestamp, in Unix seconds.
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

// KeptHeaders returns the headers that travel with a body. Credentials, and the
// signature, which could be replayed, are not among them.
func KeptHeaders(h http.Header) []Header {
	kept := make([]Header, 0, 2)
	for _, name := range [...]string{"Content-Type", "Content-Encoding", "Content-Language", "User-Agent"} {
		for _, value := range h[name] {
			kept = append(kept, Header{Name: name, Value: value})
		}
	}
	return kept
}

// Response is the start of an app's answer to a failed attempt.
type Response struct {
	_ struct{} `cbor:",toarray"`

	Location string
	Body     []byte
}

// sealMessage seals the message's CBOR followed by its body.
func (s sealer) sealMessage(m *Message) []byte {
	buffer := bytes.NewBuffer(make([]byte, 0, len(m.Body)+256))
	_ = cbor.MarshalToBuffer(m, buffer) // plain data always encodes
	buffer.Write(m.Body)
	plain := buffer.Bytes()
	return s.aead.Seal(plain[:0], nil, plain, s.binding(forPayload))
}

func (s sealer) openMessage(sealed []byte) (*Message, error) {
	plain, err := s.open(forPayload, sealed)
	if err != nil {
		return nil, err
	}
	m := new(Message)
	if m.Body, err = decoder.UnmarshalFirst(plain, m); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return m, nil
}

// Shown returns the message's headers for display, after its id and timestamp.
func (m *Message) Shown(id string) []Header {
	idName, timestampName, _ := m.Family.Names()
	return append([]Header{{Name: idName, Value: id}, {Name: timestampName, Value: strconv.FormatInt(m.SignedAt, 10)}}, m.Headers...)
}
