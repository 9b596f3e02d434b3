package inspector

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

const (
	// A layout ends at these. Revealing then shows the body as it is.
	shownLines       = 1500
	shownStringBytes = 4 << 10
	// What is past this is left to the download.
	shownTextBytes = 8 << 20
	pieceBytes     = 4 << 10
)

var byteOrderMark = []byte("\ufeff")

// payload is a body laid out for reading.
type payload struct {
	// Notes say how what is shown differs from the bytes.
	Notes []string
	// Lines lay out JSON. Text is any other body, or one too long to lay out.
	Lines  []line
	Text   string
	Binary bool
	// Hidden is true if something is held back until it is asked for.
	Hidden, Shortened bool

	reveal bool
}

type line struct {
	Depth int
	// Key is empty outside an object. It and Value are as JSON would write them.
	Key, Value string
	// Kind is "string", "literal", "hidden" or "bracket".
	Kind  string
	Comma bool
}

func (l line) Indent() string { return strings.Repeat("  ", min(l.Depth, 20)) }

func newPayload(stored []byte, reveal bool) payload {
	p := payload{reveal: reveal}
	body := p.unwrap(stored)
	switch {
	case len(body) == 0:
	case isBinary(body):
		p.Binary = true
	case !utf8.Valid(body):
		p.Notes = append(p.Notes, `This body is not valid UTF-8. Each byte that does not fit is written like \xe9.`)
		p.setText(body)
	case !json.Valid(body) || bytes.TrimSpace(body)[0] != '{':
		p.Notes = append(p.Notes, "This body is not a JSON object.")
		p.setText(body)
	case !reveal && !isBonaFides(body):
		p.Hidden = true
	default:
		p.layOut(body)
		if p.Shortened && reveal {
			p.showWhole(body)
		}
	}
	return p
}

// isBonaFides reports whether a body has the shape whose personal fields are known.
func isBonaFides(body []byte) bool {
	return slices.Contains(event.Types, gjson.GetBytes(body, "type").Str) || gjson.GetBytes(body, "data.envelope").IsObject()
}

func (p *payload) unwrap(stored []byte) []byte {
	body := event.Plain(stored)
	switch {
	case !event.Gzipped(stored):
	case bytes.Equal(body, stored):
		p.Notes = append(p.Notes, "This body begins as gzip, but is damaged or too large to open.")
	default:
		p.Notes = append(p.Notes, fmt.Sprintf("This body came as gzip, and opens to %s. The download is as it came.", human.Count(len(body), "byte")))
	}
	body, marked := bytes.CutPrefix(body, byteOrderMark)
	if marked {
		p.Notes = append(p.Notes, "This body begins with a byte order mark.")
	}
	return body
}

// isBinary goes by control characters, since text in a legacy encoding is mostly invalid UTF-8 too.
func isBinary(body []byte) bool {
	return slices.ContainsFunc(body[:min(len(body), 512)], func(b byte) bool { return b < ' ' && !strings.ContainsRune("\t\n\f\r\x1b", rune(b)) })
}

// extension is for the name of a download.
func extension(body []byte) string {
	switch {
	case event.Gzipped(body):
		return ".gz"
	case isBinary(body):
		return ".bin"
	case json.Valid(body):
		return ".json"
	default:
		return ".txt"
	}
}

// setText shows nothing unasked: what signers typed could be anywhere in it.
func (p *payload) setText(body []byte) {
	if !p.reveal {
		p.Hidden = true
		return
	}
	var text strings.Builder
	for len(body) > 0 && text.Len() < shownTextBytes {
		r, size := utf8.DecodeRune(body)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&text, `\x%02x`, body[0])
		case r == '\n' || r == '\t' || (r >= ' ' && r <= '~'):
			text.WriteRune(r)
		default:
			text.WriteString(human.Printable(string(r)))
		}
		body = body[size:]
	}
	p.Text = text.String()
	p.Shortened = len(body) > 0
}

// Pieces splits Text, between words where it can. A browser takes minutes to wrap megabytes as one paragraph.
func (p payload) Pieces() (pieces []string) {
	rest := p.Text
	for len(rest) > pieceBytes {
		piece := event.Clip(rest, pieceBytes)
		if end := strings.LastIndexAny(piece, "\n ,"); end > pieceBytes/2 {
			piece = piece[:end+1]
		}
		pieces = append(pieces, piece)
		rest = rest[len(piece):]
	}
	return append(pieces, rest)
}

// showWhole lays out just the signers' values, which may lie past the end of the text.
func (p *payload) showWhole(body []byte) {
	p.Lines = nil
	note := "This body is too long to lay out, so it is shown as it is."
	if values := gjson.GetBytes(body, "data.values"); values.Exists() {
		p.layOut([]byte(values.Raw))
		note = "This body is too long to lay out. First comes its data.values, and then the body as it is."
	}
	p.Notes = append(p.Notes, note)
	p.setText(body)
}

func (p *payload) layOut(validJSON []byte) {
	decoder := json.NewDecoder(bytes.NewReader(validJSON))
	decoder.UseNumber()
	p.value(decoder, nil, "")
}

var personalName = regexp.MustCompile(`(?i)^values$|e-?mail|phone`)

// isPersonal reports whether a field is known or likely to be about a person.
// An array's items are named "". Of a recipient, only the documented fields are not.
func isPersonal(path []string) bool {
	if len(path) == 0 {
		return false
	}
	parent, name := path[:len(path)-1], path[len(path)-1]
	if slices.Equal(parent, []string{"data", "envelope", "recipients", ""}) {
		return !slices.Contains([]string{"id", "role", "status"}, name)
	}
	return personalName.MatchString(name)
}

// value lays out the next value of valid JSON, and reports whether there is room for more.
func (p *payload) value(in *json.Decoder, path []string, key string) bool {
	if len(p.Lines) >= shownLines {
		p.Shortened = true
		return false
	}
	add := func(key, value, kind string) {
		p.Lines = append(p.Lines, line{Depth: len(path), Key: key, Value: value, Kind: kind})
	}
	if !p.reveal && isPersonal(path) {
		p.Hidden = true
		add(key, "hidden", "hidden")
		return in.Decode(new(json.RawMessage)) == nil
	}
	token, _ := in.Token()
	opening, nested := token.(json.Delim)
	if !nested {
		if text, isString := token.(string); isString {
			add(key, p.quote(text), "string")
		} else {
			literal, _ := json.Marshal(token)
			add(key, p.clip(string(literal)), "literal")
		}
		return true
	}

	add(key, opening.String(), "bracket")
	opened := len(p.Lines)
	for in.More() {
		name, shownName := "", ""
		if opening == '{' {
			token, _ := in.Token()
			name = token.(string)
			shownName = p.quote(name)
		}
		if !p.value(in, append(path, name), shownName) {
			return false
		}
		p.Lines[len(p.Lines)-1].Comma = in.More()
	}
	token, _ = in.Token()
	closing := token.(json.Delim).String()
	if len(p.Lines) == opened {
		p.Lines[opened-1].Value += closing
	} else {
		add("", closing, "bracket")
	}
	return true
}

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (p *payload) quote(text string) string {
	return `"` + human.Printable(quoteEscaper.Replace(p.clip(text))) + `"`
}

func (p *payload) clip(text string) string {
	if len(text) <= shownStringBytes {
		return text
	}
	p.Shortened = true
	return event.Clip(text, shownStringBytes) + "…"
}
