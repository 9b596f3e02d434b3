// Package ingress answers senders: it verifies a request, has the ledger
// deduplicate and store it, and in the pass-through form, forwards it.
package ingress

import (
	"net/http"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Endpoint is one configured receiver. It is not changed once it is in use.
type Endpoint struct {
	Name string
	// Places say where it listens, for people.
	Places []string

	Sender     sender.Sender
	Secrets    *signature.Keyring
	AppSecrets []signature.Secret
	Tolerance  time.Duration
	MaxBody    int64
	Events     event.Patterns
	Mode       event.Mode
	// Destinations is only [dedup.Site] in the pass-through form.
	Destinations []*delivery.Destination
	// ExpectEvery, unless it is zero, is the longest silence that is no problem.
	ExpectEvery time.Duration

	listFilters sync.Once
	filters     []Filter
}

// Facts reads those of a stored event.
func (e *Endpoint) Facts(m *dedup.Message) event.Facts {
	return e.Sender.Fields.Read(m.Header(), m.Body)
}

// PassThrough reports whether the sender gets the app's answer.
func (e *Endpoint) PassThrough() bool { return e.Destinations[0].Queue.Destination == dedup.Site }

func (e *Endpoint) admits(facts event.Facts) bool {
	return e.Mode.Admits(facts.Mode) && e.Events.Match(facts.Type)
}

// Route returns where an event goes. request returns its request, and is called
// only if a condition needs that.
func (e *Endpoint) Route(id string, facts event.Facts, body []byte, request func(*delivery.Destination) *http.Request) (routing dedup.Routing) {
	if !e.admits(facts) {
		return routing
	}
	for _, d := range e.Destinations {
		if !d.Events.Match(facts.Type) {
			continue
		}
		if d.When != nil {
			matched, err := d.When(request(d), dedup.Key{Endpoint: e.Name, ID: id}, facts, body)
			if err != nil {
				routing.Undecided = append(routing.Undecided, dedup.Undecided{Destination: d.Queue.Destination, Reason: err.Error()})
				continue
			}
			if !matched {
				continue
			}
		}
		routing.Destinations = append(routing.Destinations, d.Queue.Destination)
	}
	return routing
}

// Destination returns the destination with a name, or nil.
func (e *Endpoint) Destination(name string) *delivery.Destination {
	for _, d := range e.Destinations {
		if d.Queue.Destination == name {
			return d
		}
	}
	return nil
}
