package signature

import (
	"cmp"
	"crypto/hmac"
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

// Stamp is the well-formed signature headers of a request, not yet verified.
type Stamp struct {
	Scheme Scheme
	// ID is empty if the scheme has it in the body, and Unix zero if it signs no time.
	ID   string
	Unix int64
	// Signatures is the signature header.
	Signatures string
}

// ReadStamp parses the signature headers, strictly: the library alone would
// take a repeated header, a "+0" before the timestamp, or a dot in the id, which
// lets one signature stand for another split of id and body. Standard takes Svix too.
func ReadStamp(scheme Scheme, h http.Header) (Stamp, error) {
	scheme, err := presentScheme(scheme, h)
	if err != nil {
		return Stamp{}, err
	}
	row := scheme.row()
	var values [3]string
	for i, name := range row.headers() {
		lines := h[name]
		switch {
		case name == "":
		case len(lines) > 1:
			return Stamp{}, refuse(Malformed, "the %s header is repeated; check for a proxy that adds it", strings.ToLower(name))
		case len(lines) == 0 || lines[0] == "":
			return Stamp{}, refuse(Malformed, "the %s header is missing; check that the sender signs and that no proxy drops it", strings.ToLower(name))
		default:
			values[i] = lines[0]
		}
	}
	stamp := Stamp{Scheme: scheme, ID: values[0], Signatures: values[2]}
	if row.id != "" {
		err = CheckID(stamp.ID)
	}
	err = cmp.Or(err, stamp.checkSignatures())
	if err == nil && scheme.SignsTime() {
		stamp.Unix, err = stamp.parseTime(values[1])
	}
	if err != nil {
		return Stamp{}, err
	}
	return stamp, nil
}

// presentScheme refuses a request that only another scheme signs. That counts as a
// mismatch, since it is likely to be genuine and someone must hear of it.
func presentScheme(wanted Scheme, h http.Header) (Scheme, error) {
	if wanted.isIn(h) {
		return wanted, nil
	}
	present, signed := SchemeOf(h)
	switch {
	case !signed:
		return wanted, nil
	case present == Svix && wanted == Standard:
		return Svix, nil
	case present == Svix:
		present = Standard
	}
	return wanted, refuse(Mismatch, "the request is signed in the %s scheme, and this endpoint takes %s; for those requests, set: sender %[1]s", present, wanted)
}

func (s Stamp) checkSignatures() error {
	layout := s.Scheme.row().hmac
	switch {
	case layout == nil && (len(s.Signatures) > maxSignatureBytes || !strings.Contains(s.Signatures, ",")):
		return refuse(Malformed, `the signature header is not a list of "v1,<base64>" of at most 16 KiB`)
	case layout != nil && (len(s.Signatures) > maxSignatureBytes || len(s.labelled(layout.label)) == 0):
		return refuse(Malformed, `the signature header does not have "%s<signature>", or is over 16 KiB`, layout.label)
	}
	return nil
}

// parseTime reads the timestamp header, or the time that is among the signatures.
func (s Stamp) parseTime(text string) (int64, error) {
	if layout := s.Scheme.row().hmac; layout != nil && layout.timeLabel != "" {
		text = strings.Join(s.labelled(layout.timeLabel), ",") // two of them are no number
	}
	unix, err := strconv.ParseUint(text, 10, 63)
	if err != nil || (text[0] == '0' && len(text) > 1) {
		return 0, refuse(Malformed, "the timestamp header is not a whole number of Unix seconds")
	}
	return int64(unix), nil
}

// spaced returns the signatures as the specification lists them. Supabase puts ", " between them.
func (s Stamp) spaced() string { return strings.ReplaceAll(s.Signatures, ", ", " ") }

// items splits the signature header.
func (s Stamp) items() []string {
	layout := s.Scheme.row().hmac
	switch {
	case layout == nil:
		return strings.Fields(s.spaced())
	case layout.separator != "":
		return strings.Split(s.Signatures, layout.separator)
	default:
		return []string{s.Signatures}
	}
}

// has compares in constant time.
func (s Stamp) has(item string) bool {
	return slices.ContainsFunc(s.items(), func(got string) bool { return hmac.Equal([]byte(got), []byte(item)) })
}

// labelled returns what follows label in each item that has it.
func (s Stamp) labelled(label string) (values []string) {
	for _, item := range s.items() {
		if value, found := strings.CutPrefix(item, label); found {
			values = append(values, value)
		}
	}
	return values
}

// countSignatures counts the different ones with a label.
func (s Stamp) countSignatures(label string) int {
	signatures := s.labelled(label)
	if len(signatures) > 1 {
		slices.Sort(signatures)
		signatures = slices.Compact(signatures)
	}
	return len(signatures)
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
	skew := s.Unix - now.Unix()
	limit := int64(tolerance / time.Second)
	switch {
	case !s.Scheme.SignsTime(), -limit <= skew && skew <= limit:
		return nil
	case s.Unix/1000 > now.Unix()/2 && s.Unix/1000 < now.Unix()*2:
		return refuse(Stale, "the timestamp is in milliseconds; send Unix seconds")
	case skew < 0:
		return refuse(Stale, "the timestamp is %d seconds old, past the tolerance of %s; it is a replay, or a clock is off", -skew, tolerance)
	default:
		return refuse(Stale, "the timestamp is %d seconds ahead, past the tolerance of %s; check this machine's clock", skew, tolerance)
	}
}

// DropOthers removes webhook-* and svix-* headers unless they repeat the
// stamp's own: an app might believe an id that was never verified.
func (s Stamp) DropOthers(h http.Header) {
	own := s.Scheme.row().headers()
	for _, other := range [...]Scheme{Standard, Svix} {
		for i, name := range other.row().headers() {
			if !slices.Equal(h[name], h[own[i]]) {
				delete(h, name)
			}
		}
	}
}

// Write sets the stamp's headers in h, and removes those that would contradict them.
func (s Stamp) Write(h http.Header) {
	s.set(h)
	s.DropOthers(h)
}

func (s Stamp) set(h http.Header) {
	values := []string{s.ID, strconv.FormatInt(s.Unix, 10), s.Signatures}
	for i, name := range s.Scheme.row().headers() {
		if name != "" {
			h[name] = values[i : i+1 : i+1]
		}
	}
}
