package replay

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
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
		return value.Str == c.Value
	default:
		return value.Exists() && value.Raw == c.Value
	}
}

// ByPayload reports whether the selection must read payloads.
func (s Selection) ByPayload() bool { return len(s.Where) > 0 || s.Contains != "" }

// MatchesBody reports whether a stored body meets Where and Contains.
func (s Selection) MatchesBody(body []byte) bool {
	body = bytes.TrimPrefix(event.Plain(body), []byte("\ufeff"))
	for _, condition := range s.Where {
		if !condition.holds(gjson.GetBytes(body, condition.Path)) {
			return false
		}
	}
	return s.Contains == "" || containsText(body, bytes.ToLower([]byte(s.Contains)))
}

// containsText ignores letter case, and reads JSON's strings with their escapes undone.
func containsText(body, lowerText []byte) bool {
	if bytes.Contains(bytes.ToLower(body), lowerText) {
		return true
	}
	if bytes.IndexByte(body, '\\') < 0 {
		return false
	}
	for rest := string(body); ; {
		start := strings.IndexByte(rest, '"')
		if start < 0 {
			return false
		}
		text := gjson.Parse(rest[start:])
		if len(text.Raw) != len(text.Str)+2 && strings.Contains(strings.ToLower(text.Str), string(lowerText)) {
			return true
		}
		rest = rest[start+max(1, len(text.Raw)):]
	}
}
