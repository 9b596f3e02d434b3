// Package positional reads events as Badger store 2, PostgreSQL 1 and backup 1
// have them: each field by its position. Its types must never change.
package positional

import (
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Event is a stored [dedup.Event].
type Event struct {
	_ struct{} `cbor:",toarray"`

	Seq                              uint64
	Endpoint, ID                     string
	Type, Envelope, EnvelopeStatus   string
	TestMode                         bool
	Size                             int
	SignedBy                         []string
	CreatedAt, ReceivedAt, TouchedAt dedup.Time
	Duplicates                       int
	Payload                          dedup.PayloadState
	KeyID                            string
	Deliveries                       []delivery
}

type delivery struct {
	_ struct{} `cbor:",toarray"`

	Destination     string
	State           dedup.State
	Reached, Replay bool
	Turn            uint32
	Since, Due      dedup.Time
	Failures, Tries int
	Attempts        []Attempt
}

// Attempt is the [dedup.Attempt] of an [Event].
type Attempt struct {
	_ struct{} `cbor:",toarray"`

	Number   int
	At       dedup.Time
	Duration time.Duration
	Status   int
	Error    string
	Replay   bool
	Response []byte
}

// Event converts p, which may be nil.
func (p *Event) Event() *dedup.Event {
	if p == nil {
		return nil
	}
	e := &dedup.Event{
		Seq: p.Seq, Endpoint: p.Endpoint, ID: p.ID, Type: p.Type, Envelope: p.Envelope, EnvelopeStatus: p.EnvelopeStatus,
		TestMode: p.TestMode, Size: p.Size, SignedBy: p.SignedBy, CreatedAt: p.CreatedAt, ReceivedAt: p.ReceivedAt,
		TouchedAt: p.TouchedAt, Duplicates: p.Duplicates, Payload: p.Payload, KeyID: p.KeyID,
	}
	for _, old := range p.Deliveries {
		d := dedup.Delivery{
			Destination: old.Destination, State: old.State, Reached: old.Reached, Replay: old.Replay,
			Turn: old.Turn, Since: old.Since, Due: old.Due, Failures: old.Failures, Tries: old.Tries,
		}
		for _, attempt := range old.Attempts {
			d.Attempts = append(d.Attempts, attempt.Attempt())
		}
		e.Deliveries = append(e.Deliveries, d)
	}
	return e
}

// Attempt converts p.
func (p Attempt) Attempt() dedup.Attempt {
	return dedup.Attempt{Number: p.Number, At: p.At, Duration: p.Duration, Status: p.Status, Error: p.Error, Replay: p.Replay, Response: p.Response}
}
