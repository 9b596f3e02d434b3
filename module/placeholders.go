package module

import (
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap/zapcore"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// addPlaceholders provides {http.bonafide.*} from subject, as that is when each
// is asked for. Control characters are escaped, so a value always fits a header.
func addPlaceholders(r *http.Request, endpoint string, subject *ingress.Subject) {
	r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Map(func(key string) (any, bool) {
		name, ours := strings.CutPrefix(key, "http.bonafide.")
		if !ours {
			return nil, false
		}
		var text string
		switch name {
		case "test_mode":
			return subject.Facts.Mode == event.Test, true
		case "id":
			text = subject.ID
		case "type":
			text = subject.Facts.Type
		case "endpoint":
			text = endpoint
		case "outcome":
			text = string(subject.Outcome)
		case "envelope.id":
			text = subject.Facts.Envelope
		case "envelope.status":
			text = subject.Facts.Status
		case "envelope.external_id":
			text = subject.Facts.ExternalID
		default:
			return nil, false
		}
		return human.Printable(text), true
	})
}

func subjectOf(p *delivery.Parcel) *ingress.Subject {
	return &ingress.Subject{ID: p.Key.ID, Facts: event.Read(p.Message.Body), Outcome: monitor.Forwarded}
}

// logFields are what an access log gains.
type logFields struct{ *ingress.Subject }

func (f logFields) MarshalLogObject(out zapcore.ObjectEncoder) error {
	out.AddString("bonafide_outcome", string(f.Outcome))
	if f.ID != "" {
		out.AddString("bonafide_id", f.ID)
		out.AddString("bonafide_type", f.Facts.Type)
	}
	return nil
}
