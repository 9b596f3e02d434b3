package module

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

const placeholderPrefix = "http.bonafide."

// textPlaceholders are the placeholders that are text about the subject, without their prefix.
var textPlaceholders = map[string]func(*ingress.Subject) string{
	"id":                   func(s *ingress.Subject) string { return s.ID },
	"type":                 func(s *ingress.Subject) string { return s.Facts.Type },
	"outcome":              func(s *ingress.Subject) string { return string(s.Outcome) },
	"envelope.id":          func(s *ingress.Subject) string { return s.Facts.Envelope },
	"envelope.status":      func(s *ingress.Subject) string { return s.Facts.Status },
	"envelope.external_id": func(s *ingress.Subject) string { return s.Facts.ExternalID },
}

// addPlaceholders provides {http.bonafide.*} from subject, as that is when each
// is asked for. Control characters are escaped, so a value always fits a header.
func addPlaceholders(r *http.Request, endpoint string, subject *ingress.Subject) {
	r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Map(func(key string) (any, bool) {
		name, ours := strings.CutPrefix(key, placeholderPrefix)
		switch {
		case !ours:
			return nil, false
		case name == "test_mode":
			return subject.Facts.Mode == event.Test, true
		case name == "endpoint":
			return human.Printable(endpoint), true
		case strings.HasPrefix(name, bodyPrefix):
			return bodyField(subject.Body, strings.TrimPrefix(name, bodyPrefix)), true
		case textPlaceholders[name] != nil:
			return human.Printable(textPlaceholders[name](subject)), true
		default:
			return nil, false
		}
	})
}

// checkPlaceholder refuses a key that was meant for one of ours and is not. Caddy
// would take it for null, and a condition on it would quietly never hold.
func checkPlaceholder(key string) error {
	known := []string{placeholderPrefix + "endpoint", placeholderPrefix + "test_mode"}
	for _, name := range slices.Sorted(maps.Keys(textPlaceholders)) {
		known = append(known, placeholderPrefix+name)
	}
	path, inBody := strings.CutPrefix(key, placeholderPrefix+bodyPrefix)
	if slices.Contains(known, key) || (inBody && path != "") {
		return nil
	}
	if nearest, found := human.Nearest(key, known); found {
		return fmt.Errorf("there is no placeholder {%s}; did you mean {%s}?", key, nearest)
	}
	if strings.HasPrefix(strings.TrimPrefix(key, "http."), "bonafide.") {
		return fmt.Errorf("there is no placeholder {%s}; use one of {%s}, or {%s<path>}", key, strings.Join(known, "}, {"), placeholderPrefix+bodyPrefix)
	}
	return nil
}

func (e *endpoint) subjectOf(p *delivery.Parcel) *ingress.Subject {
	return &ingress.Subject{ID: p.Key.ID, Facts: e.Facts(p.Message), Body: p.Message.Body, Outcome: monitor.Forwarded}
}
