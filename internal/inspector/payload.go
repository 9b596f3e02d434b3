package inspector

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// What is past these is left to the download.
const (
	shownLines     = 1500
	shownTextBytes = 4 << 10
)

// payload is a body laid out for reading.
type payload struct {
	Reveal bool
	// Lines is a JSON body, and Text any other.
	Lines []line
	Text  string
	// Hidden is true if something is held back until it is asked for.
	Hidden, Shortened bool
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

func (p *payload) format(body []byte) {
	body = event.Plain(body)
	if json.Valid(body) {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		p.value(decoder, nil, "")
		return
	}
	// What signers typed could be anywhere in a body that does not parse.
	if p.Hidden = !p.Reveal && bytes.Contains(body, []byte(`"values"`)); !p.Hidden {
		p.Text, p.Shortened = event.Clip(string(body), 16*shownTextBytes), len(body) > 16*shownTextBytes
	}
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
	if !p.Reveal && slices.Equal(path, []string{"data", "values"}) {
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
			add(key, event.Clip(string(literal), shownTextBytes), "literal")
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
	if closing := token.(json.Delim).String(); len(p.Lines) == opened {
		p.Lines[opened-1].Value += closing
	} else {
		add("", closing, "bracket")
	}
	return true
}

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (p *payload) quote(text string) string {
	if len(text) > shownTextBytes {
		text, p.Shortened = event.Clip(text, shownTextBytes)+"…", true
	}
	return `"` + human.Printable(quoteEscaper.Replace(text)) + `"`
}
