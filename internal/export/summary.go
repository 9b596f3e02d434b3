package export

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Summary is an event as the API, --json and exports show it. docs/api.md describes the fields.
type Summary struct {
	ID             string      `json:"id"`
	Seq            uint64      `json:"seq"`
	Endpoint       string      `json:"endpoint"`
	Type           string      `json:"type"`
	State          dedup.State `json:"state"`
	EnvelopeID     string      `json:"envelope_id"`
	EnvelopeStatus string      `json:"envelope_status"`
	ExternalID     string      `json:"external_id"`
	TestMode       bool        `json:"test_mode"`
	CreatedAt      time.Time   `json:"created_at"`
	ReceivedAt     time.Time   `json:"received_at"`
	Size           int         `json:"size"`
	Payload        string      `json:"payload"`
	Duplicates     int         `json:"duplicates"`
	SignedBy       []string    `json:"signed_by"`
	Deliveries     []Delivery  `json:"deliveries"`
}

// Outline has as much of the event as a query asks about.
func (s Summary) Outline() *dedup.Event {
	e := &dedup.Event{
		Seq: max(1, s.Seq), Endpoint: s.Endpoint, ID: s.ID, Type: s.Type, Envelope: s.EnvelopeID, SignedBy: s.SignedBy,
		TestMode: s.TestMode, ReceivedAt: dedup.At(s.ReceivedAt),
	}
	for _, d := range s.Deliveries {
		delivery := dedup.Delivery{Destination: d.Destination, State: d.State}
		for _, attempt := range d.Attempts {
			delivery.Attempts = append(delivery.Attempts, attempt.record())
		}
		e.Deliveries = append(e.Deliveries, delivery)
	}
	switch {
	case s.State == dedup.Erased:
		e.Payload = dedup.PayloadErased
	case len(s.Deliveries) == 0: // a line of an export may be written by hand
		e.Deliveries = []dedup.Delivery{{State: s.State}}
	}
	return e
}

// States returns every state that selects the event, least finished first.
func (s Summary) States() []dedup.State {
	e := s.Outline()
	return slices.DeleteFunc(slices.Clone(dedup.States), func(state dedup.State) bool { return !e.Has(state) })
}

// Delivery is one destination of a [Summary].
type Delivery struct {
	Destination  string      `json:"destination"`
	State        dedup.State `json:"state"`
	AttemptCount int         `json:"attempt_count"`
	NextAttempt  time.Time   `json:"next_attempt_at,omitzero"`
	Attempts     []Attempt   `json:"attempts"`
}

// Attempt is one kept attempt of a [Delivery].
type Attempt struct {
	Number     int       `json:"number"`
	At         time.Time `json:"at"`
	DurationMS float64   `json:"duration_ms"`
	Status     int       `json:"status,omitempty"`
	Error      string    `json:"error,omitempty"`
	Replay     bool      `json:"replay,omitempty"`
	Location   string    `json:"location,omitempty"`
	Response   string    `json:"response,omitempty"`
}

func (a Attempt) record() dedup.Attempt { return dedup.Attempt{Status: a.Status, Error: a.Error} }

// Answer is the attempt's error, or else its status.
func (a Attempt) Answer() string { return a.record().Summary() }

// Succeeded reports whether the app answered 2xx.
func (a Attempt) Succeeded() bool { return a.record().Succeeded() }

// Duration is how long the attempt took.
func (a Attempt) Duration() time.Duration {
	return time.Duration(a.DurationMS * float64(time.Millisecond))
}

// LastAnswer is that of the latest attempt; empty if there was none.
func (d Delivery) LastAnswer() string {
	if len(d.Attempts) == 0 {
		return ""
	}
	return d.Attempts[len(d.Attempts)-1].Answer()
}

// Summarize describes a stored event.
func Summarize(ledger *dedup.Ledger, e *dedup.Event) (Summary, error) {
	externalID, err := ledger.ExternalID(e)
	if err != nil {
		return Summary{}, err
	}
	s := Summary{
		ID: e.ID, Seq: e.Seq, Endpoint: e.Endpoint, Type: e.Type, State: e.State(),
		EnvelopeID: e.Envelope, EnvelopeStatus: e.EnvelopeStatus, ExternalID: externalID, TestMode: e.TestMode,
		CreatedAt: e.CreatedAt.Time(), ReceivedAt: e.ReceivedAt.Time(), Size: e.Size, Payload: e.Payload.String(),
		Duplicates: e.Duplicates, SignedBy: e.SignedBy, Deliveries: make([]Delivery, len(e.Deliveries)),
	}
	for i, d := range e.Deliveries {
		described := Delivery{Destination: d.Destination, State: d.State, AttemptCount: d.Tries, Attempts: make([]Attempt, len(d.Attempts))}
		if d.State == dedup.Pending {
			described.NextAttempt = d.Due.Time()
		}
		for j, a := range d.Attempts {
			attempt := Attempt{
				Number: a.Number, At: a.At.Time(), DurationMS: float64(a.Duration.Microseconds()) / 1000,
				Status: a.Status, Error: a.Error, Replay: a.Replay,
			}
			if response, err := ledger.Response(e, a); errors.Is(err, dedup.ErrDamaged) {
				attempt.Response = "(damaged)"
			} else if response != nil {
				attempt.Location = response.Location
				attempt.Response = strings.ToValidUTF8(string(response.Body), "\ufffd")
			}
			described.Attempts[j] = attempt
		}
		s.Deliveries[i] = described
	}
	return s, nil
}
