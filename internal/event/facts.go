// Package event reads the few facts of a payload that the gateway routes and indexes by.
package event

import (
	"strings"
	"time"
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

// The modes. A payload that does not say has [Either].
const (
	Either Mode = ""
	Live   Mode = "live"
	Test   Mode = "test"
)

// Admits reports whether an endpoint in mode m takes an event in mode of.
func (m Mode) Admits(of Mode) bool { return m == Either || of == Either || m == of }

// Read returns the facts of a body of Bona Fide's.
func Read(body []byte) Facts { return BonaFide.Read(nil, body) }

// Clip returns at most limit bytes of s, as valid UTF-8.
func Clip(s string, limit int) string {
	if len(s) > limit {
		s = strings.Clone(s[:limit])
	}
	return strings.ToValidUTF8(s, "")
}
