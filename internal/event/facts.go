// Package event reads the few facts of a Bona Fide payload that the gateway
// routes and indexes by.
package event

import (
	"errors"
	"strings"
	"time"
	"unsafe"

	"github.com/tidwall/gjson"
)

// MaxFactBytes is where a type, an envelope id or a status is cut short.
const MaxFactBytes = 256

// Facts are what a payload says about itself. Any of them may be missing: a
// verified body is an event even if it is empty or not JSON.
type Facts struct {
	Type       string
	CreatedAt  time.Time
	Mode       Mode
	Envelope   string
	Status     string
	ExternalID string
}

// Mode tells test events from live ones.
type Mode string

// The modes. A payload without a boolean testMode has [Either].
const (
	Either Mode = ""
	Live   Mode = "live"
	Test   Mode = "test"
)

// Admits reports whether an endpoint in mode m takes an event in mode of.
func (m Mode) Admits(of Mode) bool { return m == Either || of == Either || m == of }

// Read returns the facts of a body, which may be gzipped. They share no memory with it.
func Read(body []byte) Facts { return readPlain(Plain(body)) }

// ReadWithin is [Read], unless the body decompresses to more than limit bytes.
func ReadWithin(body []byte, limit int64) (facts Facts, fits bool) {
	plain, err := decompress(body, limit)
	if err != nil {
		return Facts{}, !errors.Is(err, errTooLarge)
	}
	return readPlain(plain), true
}

func readPlain(body []byte) (facts Facts) {
	// The body is not copied, so nothing that points into it may leave this function.
	root := gjson.Parse(strings.TrimPrefix(unsafe.String(unsafe.SliceData(body), len(body)), "\ufeff"))
	if !root.IsObject() {
		return facts
	}
	// Each search ends at its field, so a long body is not read through.
	facts = Facts{
		Type:       Clip(text(root.Get("type")), MaxFactBytes),
		Envelope:   Clip(text(root.Get("data.envelope.id")), MaxFactBytes),
		Status:     Clip(text(root.Get("data.envelope.status")), MaxFactBytes),
		ExternalID: text(root.Get("data.envelope.externalId")),
	}
	facts.CreatedAt, _ = time.Parse(time.RFC3339, root.Get("createdAt").Str)
	switch root.Get("testMode").Type {
	case gjson.True:
		facts.Mode = Test
	case gjson.False:
		facts.Mode = Live
	}
	return facts
}

func text(value gjson.Result) string {
	if value.Type == gjson.Number {
		return strings.Clone(value.Raw)
	}
	return strings.Clone(value.Str)
}

// Clip returns at most limit bytes of s, as valid UTF-8.
func Clip(s string, limit int) string {
	if len(s) > limit {
		s = strings.Clone(s[:limit])
	}
	return strings.ToValidUTF8(s, "")
}
