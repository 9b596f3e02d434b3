package dedup

import "time"

// PositionalEvent is an [Event] as Badger store 2, PostgreSQL 1 and backup 1
// have it: each field by its position. It must never change.
type PositionalEvent struct {
	_ struct{} `cbor:",toarray"`

	Seq                              uint64
	Endpoint, ID                     string
	Type, Envelope, EnvelopeStatus   string
	TestMode                         bool
	Size                             int
	SignedBy                         []string
	CreatedAt, ReceivedAt, TouchedAt Time
	Duplicates                       int
	Payload                          PayloadState
	KeyID                            string
	Deliveries                       []positionalDelivery
}

type positionalDelivery struct {
	_ struct{} `cbor:",toarray"`

	Destination     string
	State           State
	Reached, Replay bool
	Turn            uint32
	Since, Due      Time
	Failures, Tries int
	Attempts        []PositionalAttempt
}

// PositionalAttempt is the [Attempt] of a [PositionalEvent].
type PositionalAttempt struct {
	_ struct{} `cbor:",toarray"`

	Number   int
	At       Time
	Duration time.Duration
	Status   int
	Error    string
	Replay   bool
	Response []byte
}

// Event converts p, which may be nil.
func (p *PositionalEvent) Event() *Event {
	if p == nil {
		return nil
	}
	e := &Event{
		Seq: p.Seq, Endpoint: p.Endpoint, ID: p.ID, Type: p.Type, Envelope: p.Envelope, EnvelopeStatus: p.EnvelopeStatus,
		TestMode: p.TestMode, Size: p.Size, SignedBy: p.SignedBy, CreatedAt: p.CreatedAt, ReceivedAt: p.ReceivedAt,
		TouchedAt: p.TouchedAt, Duplicates: p.Duplicates, Payload: p.Payload, KeyID: p.KeyID,
	}
	for _, old := range p.Deliveries {
		d := Delivery{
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
func (p PositionalAttempt) Attempt() Attempt {
	return Attempt{Number: p.Number, At: p.At, Duration: p.Duration, Status: p.Status, Error: p.Error, Replay: p.Replay, Response: p.Response}
}

// positionalEntry is an [entry] of backup 1.
type positionalEntry struct {
	_ struct{} `cbor:",toarray"`

	Event   *PositionalEvent
	Vault   Vault
	Payload []byte
	Setting string
	Value   []byte
	Sum     []byte
}

func decodeEntry(version int, frame []byte) (entry, error) {
	if version > 1 {
		var e entry
		err := Decode(frame, &e)
		return e, err
	}
	var p positionalEntry
	err := Decode(frame, &p)
	return entry{Event: p.Event.Event(), Vault: p.Vault, Payload: p.Payload, Setting: p.Setting, Value: p.Value, Sum: p.Sum}, err
}
