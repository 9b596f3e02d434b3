// Package event reads the few facts of a Bona Fide payload that the gateway
// routes and indexes by.
package event

import (
	"bytes"
	"strings"
	"time"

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

// Read returns the facts of a body. They share no memory with it.
func Read(body []byte) Facts {
	body = bytes.TrimLeft(body, "\ufeff \t\r\n")
	if !bytes.HasPrefix(body, []byte("{")) {
		return Facts{}
	}
	get := func(path string) gjson.Result { return gjson.GetBytes(body, path) }
	facts := Facts{
		Type:       Clip(text(get("type")), MaxFactBytes),
		Envelope:   Clip(text(get("data.envelope.id")), MaxFactBytes),
		Status:     Clip(text(get("data.envelope.status")), MaxFactBytes),
		ExternalID: text(get("data.envelope.externalId")),
	}
	facts.CreatedAt, _ = time.Parse(time.RFC3339, get("createdAt").Str)
	if mode := get("testMode"); mode.Type == gjson.True {
		facts.Mode = Test
	} else if mode.Type == gjson.False {
		facts.Mode = Live
	}
	return facts
}

func text(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}

// Clip returns at most limit bytes of s, as valid UTF-8.
func Clip(s string, limit int) string {
	if len(s) > limit {
		s = strings.Clone(s[:limit])
	}
	return strings.ToValidUTF8(s, "")
}
