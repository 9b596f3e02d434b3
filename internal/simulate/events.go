// Package simulate plays Bona Fide: it makes events with the documented fields,
// and sends them as the sender would. Bona Fide documents few status values, so
// all but "completed" and "pending" are made up.
package simulate

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Event is a made-up event.
type Event struct {
	ID, Type, Envelope string
	Body               []byte
	// These are zero for an event of Bona Fide's.
	Scheme signature.Scheme
	Path   string
	Header http.Header
}

var (
	opening = []string{"envelope.created", "envelope.ready", "recipient.sent", "recipient.viewed"}
	signing = []string{"recipient.signed", "envelope.completed", "envelope.sealed"}
)

// Lifecycles are the ways an envelope can go, as the types of its events.
var Lifecycles = map[string][]string{
	"completed":    slices.Concat(opening, signing),
	"declined":     slices.Concat(opening, []string{"recipient.declined", "envelope.declined"}),
	"voided":       slices.Concat(opening[:3], []string{"envelope.voided"}),
	"expired":      slices.Concat(opening, []string{"envelope.expired"}),
	"signing-link": slices.Concat([]string{"signing_link.used"}, opening, signing),
}

// LifecycleNames lists [Lifecycles], the commonest first.
var LifecycleNames = []string{"completed", "declined", "voided", "expired", "signing-link"}

type payload struct {
	ID        string `json:"id"`
	Type      string `json:"type"`
	CreatedAt string `json:"createdAt"`
	TestMode  bool   `json:"testMode"`
	Data      struct {
		Envelope *envelope `json:"envelope,omitempty"`
		Values   *values   `json:"values,omitempty"`
	} `json:"data"`
}

type envelope struct {
	ID         string            `json:"id"`
	Status     string            `json:"status"`
	Seal       string            `json:"seal"`
	Recipients []recipient       `json:"recipients"`
	ExternalID string            `json:"externalId"`
	Metadata   map[string]string `json:"metadata"`
}

type recipient struct {
	ID     string `json:"id"`
	Role   string `json:"role"`
	Status string `json:"status"`
}

type values struct {
	Variables  map[string]map[string]string `json:"variables"`
	Recipients map[string]map[string]string `json:"recipients"`
}

// Maker makes events. Ids come from Random, so a seed repeats them.
type Maker struct {
	Random *rand.Rand
	Live   bool
}

func (m Maker) id(prefix string) string { return fmt.Sprintf("%s_%016x", prefix, m.Random.Uint64()) }

// Envelope returns the events of a new envelope, of the given types in order,
// a second apart and ending at now.
func (m Maker) Envelope(types []string, now time.Time) []Event {
	state := &envelope{
		ID: m.id("env"), Status: "pending", Seal: "pending", ExternalID: fmt.Sprintf("customer_%d", 1000+m.Random.IntN(9000)),
		Recipients: []recipient{{ID: m.id("rcp"), Role: "client", Status: "pending"}}, Metadata: map[string]string{"plan": "annual"},
	}
	events := make([]Event, len(types))
	for i, eventType := range types {
		at := now.Add(time.Duration(i+1-len(types)) * time.Second)
		p := payload{ID: m.id("evt"), Type: eventType, CreatedAt: at.UTC().Format("2006-01-02T15:04:05.000Z"), TestMode: !m.Live}
		events[i] = Event{ID: p.ID, Type: eventType}
		if eventType != "webhook.test" {
			state.advance(eventType)
			p.Data.Envelope = state
			events[i].Envelope = state.ID
		}
		if eventType == "envelope.completed" {
			p.Data.Values = &values{
				Variables:  map[string]map[string]string{"contract": {"title": "הסכם שירות (sample)", "fee": "1200"}},
				Recipients: map[string]map[string]string{"client": {"full_name": "Sample Signer", "email": "signer@example.com"}},
			}
		}
		events[i].Body, _ = json.Marshal(p) // plain data always encodes
	}
	return events
}

func (e *envelope) advance(eventType string) {
	switch subject, verb, _ := strings.Cut(eventType, "."); {
	case eventType == "recipient.signed":
		e.Recipients[0].Status = "completed"
	case subject == "recipient":
		e.Recipients[0].Status = verb
	case eventType == "envelope.sealed":
		e.Seal = verb
	case subject == "envelope" && verb != "created" && verb != "ready":
		e.Status = verb
	}
}

// Event returns one event of a documented type, with its envelope as it would be by then.
func (m Maker) Event(eventType string, now time.Time) (Event, error) {
	if !slices.Contains(event.Types, eventType) {
		return Event{}, fmt.Errorf("%q is not one of Bona Fide's event types, which are %s; for another, use --set type=… or --body",
			eventType, strings.Join(event.Types, ", "))
	}
	history := []string{eventType}
	for _, name := range LifecycleNames {
		if i := slices.Index(Lifecycles[name], eventType); i >= 0 {
			history = Lifecycles[name][:i+1]
			break
		}
	}
	return m.Envelope(history, now)[len(history)-1], nil
}
