package signature

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// DefaultTolerance is how far a timestamp may be from the clock, either way.
	DefaultTolerance = 5 * time.Minute

	maxIDBytes        = 256
	maxSignatureBytes = 16 << 10
)

// Cause is the kind of a [Refusal].
type Cause int

// The causes of a refusal.
const (
	Malformed Cause = iota
	Stale
	Mismatch
	NoSecret
)

// Refusal says why a delivery does not verify. Its reason repeats nothing from
// the request but numbers, so it is safe to log and to send back.
type Refusal struct {
	Cause  Cause
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(cause Cause, format string, args ...any) error {
	return &Refusal{Cause: cause, Reason: fmt.Sprintf(format, args...)}
}

// Family is a naming of the three signature headers.
type Family uint8

// Stores hold these values.
const (
	Standard Family = iota // webhook-*
	Svix                   // svix-*
)

var headerNames = [...][3]string{
	Standard: {"Webhook-Id", "Webhook-Timestamp", "Webhook-Signature"},
	Svix:     {"Svix-Id", "Svix-Timestamp", "Svix-Signature"},
}

// Names returns the family's id, timestamp and signature header names.
func (f Family) Names() (id, timestamp, signature string) {
	names := headerNames[f]
	return names[0], names[1], names[2]
}

// FamilyOf returns the family of the signature headers in h, and whether there
// are any. The standard names win when both are present.
func FamilyOf(h http.Header) (Family, bool) {
	for family, names := range headerNames {
		if slices.ContainsFunc(names[:], func(name string) bool { return len(h[name]) > 0 }) {
			return Family(family), true
		}
	}
	return Standard, false
}

// Stamp is the well-formed signature headers of a request, not yet verified.
type Stamp struct {
	Family     Family
	ID         string
	Unix       int64
	Signatures string
}

// ReadStamp parses the signature headers, strictly: the library alone would
// take a repeated header, a "+0" before the timestamp, or a dot in the id, which
// lets one signature stand for another split of id and body.
func ReadStamp(h http.Header) (Stamp, error) {
	family, _ := FamilyOf(h)
	var values [3]string
	for i, name := range headerNames[family] {
		switch lines := h[name]; {
		case len(lines) > 1:
			return Stamp{}, refuse(Malformed, "the %s header is repeated; check for a proxy that adds it", strings.ToLower(name))
		case len(lines) == 0 || lines[0] == "":
			return Stamp{}, refuse(Malformed, "the %s header is missing; check that the sender signs and that no proxy drops it", strings.ToLower(name))
		default:
			values[i] = lines[0]
		}
	}
	stamp := Stamp{Family: family, ID: values[0], Signatures: values[2]}
	if err := CheckID(stamp.ID); err != nil {
		return Stamp{}, err
	}
	unix, err := strconv.ParseUint(values[1], 10, 63)
	if err != nil || (values[1][0] == '0' && len(values[1]) > 1) {
		return Stamp{}, refuse(Malformed, "the timestamp header is not a whole number of Unix seconds")
	}
	stamp.Unix = int64(unix)
	if len(stamp.Signatures) > maxSignatureBytes || !strings.Contains(stamp.Signatures, ",") {
		return Stamp{}, refuse(Malformed, `the signature header is not a list of "v1,<base64>" of at most 16 KiB`)
	}
	return stamp, nil
}

// CheckID refuses an id that cannot be signed without ambiguity.
func CheckID(id string) error {
	switch {
	case id == "" || len(id) > maxIDBytes:
		return refuse(Malformed, "the id is %d bytes long; it must be 1 to %d", len(id), maxIDBytes)
	case strings.Contains(id, "."):
		return refuse(Malformed, `the id contains ".", which makes the signed text ambiguous`)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return refuse(Malformed, "the id is not printable text")
	}
	return nil
}

// CheckTime refuses a stamp further than tolerance from now.
func (s Stamp) CheckTime(now time.Time, tolerance time.Duration) error {
	skew, limit := s.Unix-now.Unix(), int64(tolerance/time.Second)
	switch {
	case -limit <= skew && skew <= limit:
		return nil
	case s.Unix/1000 > now.Unix()/2 && s.Unix/1000 < now.Unix()*2:
		return refuse(Stale, "the timestamp is in milliseconds; send Unix seconds")
	case skew < 0:
		return refuse(Stale, "the timestamp is %d seconds old, past the tolerance of %s; it is a replay, or a clock is off", -skew, tolerance)
	default:
		return refuse(Stale, "the timestamp is %d seconds ahead, past the tolerance of %s; check this machine's clock", skew, tolerance)
	}
}

// DropOthers removes the headers of other families unless they repeat the
// stamp's own: an app might believe an id that was never verified.
func (s Stamp) DropOthers(h http.Header) {
	for _, names := range headerNames {
		for i, name := range names {
			if !slices.Equal(h[name], h[headerNames[s.Family][i]]) {
				delete(h, name)
			}
		}
	}
}

// Write sets the stamp's headers in h, and removes those that would contradict them.
func (s Stamp) Write(h http.Header) {
	values := []string{s.ID, strconv.FormatInt(s.Unix, 10), s.Signatures}
	for i, name := range headerNames[s.Family] {
		h[name] = values[i : i+1 : i+1]
	}
	s.DropOthers(h)
}
