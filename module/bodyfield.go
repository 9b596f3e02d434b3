package module

import (
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// bodyPrefix begins the placeholders that are a gjson path in the verified body.
const bodyPrefix = "body."

// CEL reads these by their kind, and so exactly. Caddy prints them by String, which fits a header.
type (
	bodyText   string
	bodyArray  []any
	bodyObject map[string]any
)

func (t bodyText) String() string   { return human.Printable(string(t)) }
func (a bodyArray) String() string  { return human.Printable(fmt.Sprint([]any(a))) }
func (o bodyObject) String() string { return human.Printable(fmt.Sprint(map[string]any(o))) }

// bodyField returns a field with the type that it has in JSON, or nil if there is none.
func bodyField(body []byte, path string) any {
	field := gjson.GetBytes(event.Text(body), path)
	switch value := field.Value().(type) {
	case string:
		return bodyText(value)
	case []any:
		return bodyArray(value)
	case map[string]any:
		return bodyObject(value)
	case float64:
		if whole, err := strconv.ParseInt(field.Raw, 10, 64); err == nil {
			return whole // a float would round a long id
		}
		return value
	default:
		return value
	}
}
