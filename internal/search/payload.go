package search

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Condition is that a field of the payload has a value.
type Condition struct{ Path, Value string }

// parseCondition reads PATH=VALUE. A gjson path may have "=" within its brackets.
// The error does not quote the text, which may be personal.
func parseCondition(text string) (Condition, error) {
	depth := 0
	for i, r := range text {
		switch {
		case r == '(':
			depth++
		case r == ')':
			depth--
		case r == '=' && depth == 0 && strings.TrimSpace(text[:i]) != "":
			path := strings.TrimLeft(strings.TrimSpace(text[:i]), "$.") // as in jq and JSONPath
			return Condition{Path: path, Value: strings.TrimSpace(text[i+1:])}, nil
		}
	}
	return Condition{}, errors.New("where takes PATH=VALUE, such as data.envelope.recipients.#.role=client")
}

func (c Condition) String() string { return c.Path + "=" + c.Value }

// holds looks into arrays, so that a path with "#" asks for any element.
func (c Condition) holds(value gjson.Result) bool {
	switch {
	case value.IsArray():
		return slices.ContainsFunc(value.Array(), c.holds)
	case value.Type == gjson.String:
		return value.Str == c.Value || human.Pasted(value.Str) == c.Value // the value was read as pasted
	default:
		return value.Exists() && value.Raw == c.Value
	}
}

// ByPayload reports whether the selection must read payloads.
func (s Selection) ByPayload() bool { return len(s.Where) > 0 || s.Contains != "" }

// MatchesBody reports whether a stored body meets Where and Contains.
func (s Selection) MatchesBody(body []byte) bool {
	body = event.Text(body)
	for _, condition := range s.Where {
		if !condition.holds(gjson.GetBytes(body, condition.Path)) {
			return false
		}
	}
	return s.Contains == "" || bytes.Contains(fold(unescaped(body)), fold([]byte(s.Contains)))
}

// lowerASCII is a table, since a branch on each letter's case is mostly mispredicted in ids and base64.
var lowerASCII = func() (table [utf8.RuneSelf]byte) {
	for b := range table {
		table[b] = byte(unicode.ToLower(rune(b)))
	}
	return table
}()

// fold gives the letters of a text one case, and drops the invisible characters that a pasted one has lost.
func fold(text []byte) []byte {
	folded := make([]byte, 0, len(text))
	for i := 0; i < len(text); {
		if text[i] < utf8.RuneSelf {
			folded = append(folded, lowerASCII[text[i]])
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if !unicode.Is(unicode.Cf, r) {
			folded = utf8.AppendRune(folded, unicode.ToLower(unicode.ToUpper(r))) // σ and ς have one capital
		}
		i += size
	}
	return folded
}

// unescaped undoes the escapes in JSON's strings, and leaves any other body as it is.
// Searched as they are, "\nancy" would be found by "nancy".
func unescaped(body []byte) []byte {
	if bytes.IndexByte(body, '\\') < 0 || !json.Valid(body) {
		return body
	}
	out, rest := make([]byte, 0, len(body)), string(body)
	for {
		start := strings.IndexByte(rest, '"')
		if start < 0 {
			return append(out, rest...)
		}
		text := gjson.Parse(rest[start:])
		out = append(out, rest[:start+1]...)
		out = append(out, text.Str...)
		out = append(out, '"')
		rest = rest[start+len(text.Raw):]
	}
}
