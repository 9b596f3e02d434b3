package event

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Source is where a fact is: a gjson path in the body, or "header:Name". If it is empty, the fact is nowhere.
type Source string

// Header returns the canonical name of the header, if the source is one.
func (s Source) Header() (name string, is bool) {
	name, is = strings.CutPrefix(string(s), "header:")
	if !is {
		return "", false
	}
	return http.CanonicalHeaderKey(name), true
}

// slip matches a path as JSONPath, jq, JSON Pointer or Caddy would have it, and a misspelt "header:".
var slip = regexp.MustCompile(`^([$./{\s]|Header:|HEADER:|(?i:headers:)|header:$)|\w\[\d*\]|[.\s]$`)

// Check refuses a source that was meant otherwise, and would find nothing.
func (s Source) Check() error {
	if slip.MatchString(string(s)) {
		return errors.New("takes a path in the body, such as data.items.0.id, or header:Name")
	}
	return nil
}

// Fields says where a sender puts each of the [Facts].
type Fields struct {
	Type, Envelope, Status, ExternalID, CreatedAt Source
	// TestMode is true in a test event, and LiveMode in a live one.
	TestMode, LiveMode Source
}

// BonaFide is where Bona Fide puts them.
var BonaFide = Fields{
	Type: "type", Envelope: "data.envelope.id", Status: "data.envelope.status", ExternalID: "data.envelope.externalId",
	CreatedAt: "createdAt", TestMode: "testMode",
}

// Or returns other, with those of f's type, envelope, external id and time that are set.
func (f Fields) Or(other Fields) Fields {
	other.Type = cmp.Or(f.Type, other.Type)
	other.Envelope = cmp.Or(f.Envelope, other.Envelope)
	other.ExternalID = cmp.Or(f.ExternalID, other.ExternalID)
	other.CreatedAt = cmp.Or(f.CreatedAt, other.CreatedAt)
	return other
}

// Headers returns the names of those that are read.
func (f Fields) Headers() (names []string) {
	for _, source := range []Source{f.Type, f.Envelope, f.ExternalID, f.CreatedAt} {
		if name, is := source.Header(); is {
			names = append(names, name)
		}
	}
	return names
}

// Read returns the facts of a request, whose body may be gzipped. They share no memory with the body.
func (f Fields) Read(h http.Header, body []byte) Facts { return f.readPlain(h, Plain(body)) }

// ReadWithin is [Fields.Read], unless the body decompresses to more than limit bytes.
func (f Fields) ReadWithin(h http.Header, body []byte, limit int64) (facts Facts, fits bool) {
	plain, err := decompress(body, limit)
	if err != nil {
		plain = nil
	}
	return f.readPlain(h, plain), !errors.Is(err, errTooLarge)
}

func (f Fields) readPlain(h http.Header, body []byte) Facts {
	// The body is not copied, so nothing that points into it may leave this function.
	root := gjson.Parse(strings.TrimPrefix(unsafe.String(unsafe.SliceData(body), len(body)), "\ufeff"))
	// Each search ends at its field, so a long body is not read through.
	find := func(source Source) gjson.Result {
		if name, is := source.Header(); is {
			return gjson.Result{Type: gjson.String, Str: h.Get(name)}
		}
		if source == "" || root.Type != gjson.JSON {
			return gjson.Result{}
		}
		return root.Get(string(source))
	}
	facts := Facts{
		Type:       Clip(text(find(f.Type)), MaxFactBytes),
		Envelope:   Clip(text(find(f.Envelope)), MaxFactBytes),
		Status:     Clip(text(find(f.Status)), MaxFactBytes),
		ExternalID: text(find(f.ExternalID)),
		CreatedAt:  timeOf(text(find(f.CreatedAt))),
	}
	test := find(f.TestMode).Type
	live := find(f.LiveMode).Type
	switch {
	case test == gjson.True, live == gjson.False:
		facts.Mode = Test
	case test == gjson.False, live == gjson.True:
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

// timeOf reads RFC 3339, or Unix seconds or milliseconds from 1973 to 2255. It returns zero for anything else.
func timeOf(text string) time.Time {
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at
	}
	const firstSecond, lastSecond = 1e8, 9e9
	unix, _ := strconv.ParseFloat(text, 64)
	switch {
	case unix > firstSecond && unix < lastSecond:
		return time.UnixMilli(int64(unix * 1000)).UTC()
	case unix > firstSecond*1000 && unix < lastSecond*1000:
		return time.UnixMilli(int64(unix)).UTC()
	default:
		return time.Time{}
	}
}
