// Package dedup is the ledger of verified events: what arrived, where it must
// go and what became of it. State changes are pure functions on an [Event]; a
// [Store] applies them atomically and durably; a [Ledger] joins the two and
// keeps payloads sealed.
//
// It and the packages below it are parts of the gateway, and not an API: they
// may change in any release. Other programs use the HTTP API, or an export.
package dedup

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Site is the destination of a pass-through endpoint: its Caddy site's own routes.
const Site = "site"

// Key identifies an event. Ids are deduplicated within an endpoint.
type Key struct {
	Endpoint string
	ID       string
}

// Time is an instant in Unix microseconds; zero means none.
type Time int64

// At converts t.
func At(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// Time converts t, to UTC.
func (t Time) Time() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// State is how far a delivery or an event has come.
type State string

// The states. A delivery is only ever one of the first four.
const (
	Pending   State = "pending"
	Failed    State = "failed"
	Discarded State = "discarded"
	Delivered State = "delivered"
	Ignored   State = "ignored"
	Erased    State = "erased"
)

// States lists every state, least finished first.
var States = []State{Pending, Failed, Discarded, Delivered, Ignored, Erased}

// Finished reports whether nothing more is owed to an event in this state.
func (s State) Finished() bool { return s != Pending && s != Failed }

// PayloadState says whether an event's bytes are still there.
type PayloadState uint8

// Stores keep these values.
const (
	PayloadHeld PayloadState = iota
	PayloadPruned
	PayloadDamaged
	PayloadErased
	// PayloadForgotten asks the store to remove the event, id and all.
	PayloadForgotten
)

func (p PayloadState) String() string {
	return [...]string{"held", "pruned", "damaged", "erased", "forgotten"}[p]
}

// Event is the record of one webhook id. Its fields are stored by number, as are
// those of the types within it: a new field takes a new number, and is not a new format.
type Event struct {
	// Seq numbers a store's events in order of arrival. There may be gaps: see [Head].
	Seq      uint64 `cbor:"1,keyasint,omitempty"`
	Endpoint string `cbor:"2,keyasint,omitempty"`
	ID       string `cbor:"3,keyasint,omitempty"`

	Type           string `cbor:"4,keyasint,omitempty"`
	Envelope       string `cbor:"5,keyasint,omitempty"`
	EnvelopeStatus string `cbor:"6,keyasint,omitempty"`
	TestMode       bool   `cbor:"7,keyasint,omitempty"`
	Size           int    `cbor:"8,keyasint,omitempty"`
	// SignedBy has the fingerprints of the secrets that verified the stored copy.
	SignedBy []string `cbor:"9,keyasint,omitempty"`

	// CreatedAt is the payload's createdAt, or else ReceivedAt.
	CreatedAt  Time `cbor:"10,keyasint,omitempty"`
	ReceivedAt Time `cbor:"11,keyasint,omitempty"`
	// TouchedAt is the last duplicate, attempt or command. Retention counts from it.
	TouchedAt  Time `cbor:"12,keyasint,omitempty"`
	Duplicates int  `cbor:"13,keyasint,omitempty"`

	Payload PayloadState `cbor:"14,keyasint,omitempty"`
	// KeyID names the encryption key that wraps the vault; empty means none.
	KeyID      string     `cbor:"15,keyasint,omitempty"`
	Deliveries []Delivery `cbor:"16,keyasint,omitempty"`

	// Vault is stored apart from the rest, so that it can be destroyed.
	Vault seal.Vault `cbor:"-"`
}

// Delivery is an event's way to one destination.
type Delivery struct {
	Destination string `cbor:"1,keyasint,omitempty"`
	State       State  `cbor:"2,keyasint,omitempty"`
	// Reached is true once the destination has answered 2xx, whatever came later.
	Reached bool `cbor:"3,keyasint,omitempty"`
	// Replay is true if an operator asked for the current round.
	Replay bool `cbor:"4,keyasint,omitempty"`
	// Turn counts the rounds, which tells an overtaken attempt from one of the current round.
	Turn uint32 `cbor:"5,keyasint,omitempty"`

	// Since is the start of the current round; retry_for counts from it.
	Since Time `cbor:"6,keyasint,omitempty"`
	// Due is the time of the next retry; zero means that the round has had no attempt.
	Due Time `cbor:"7,keyasint,omitempty"`
	// Failures counts the round's failures, except those of an outage.
	Failures int `cbor:"8,keyasint,omitempty"`

	// Tries counts all attempts ever; Attempts keeps the first and the latest few.
	Tries    int       `cbor:"9,keyasint,omitempty"`
	Attempts []Attempt `cbor:"10,keyasint,omitempty"`
}

// Attempt is one try at a delivery.
type Attempt struct {
	Number   int           `cbor:"1,keyasint,omitempty"`
	At       Time          `cbor:"2,keyasint,omitempty"`
	Duration time.Duration `cbor:"3,keyasint,omitempty"`
	Status   int           `cbor:"4,keyasint,omitempty"`
	Error    string        `cbor:"5,keyasint,omitempty"`
	Replay   bool          `cbor:"6,keyasint,omitempty"`
	// Response is a sealed [Response], for a failed attempt.
	Response []byte `cbor:"7,keyasint,omitempty"`
}

// Succeeded reports whether the app answered 2xx.
func (a Attempt) Succeeded() bool { return a.Error == "" && a.Status/100 == 2 }

// Summary is the attempt's error, or else its status.
func (a Attempt) Summary() string {
	if a.Error != "" {
		return a.Error
	}
	return strings.TrimSpace(strconv.Itoa(a.Status) + " " + http.StatusText(a.Status))
}

// Key returns the event's identity.
func (e *Event) Key() Key { return Key{Endpoint: e.Endpoint, ID: e.ID} }

// State is that of the event's least finished delivery.
func (e *Event) State() State {
	if e.Payload == PayloadErased {
		return Erased
	}
	for _, state := range States {
		for i := range e.Deliveries {
			if e.Deliveries[i].State == state {
				return state
			}
		}
	}
	return Ignored
}

// Has reports whether a state selects the event: it is its own, or that of any
// of its deliveries. An erased event is only erased.
func (e *Event) Has(state State) bool {
	own := e.State()
	if own == state || own == Erased {
		return own == state
	}
	return slices.ContainsFunc(e.Deliveries, func(d Delivery) bool { return d.State == state })
}

// Delivery returns the event's delivery to a destination, or nil.
func (e *Event) Delivery(destination string) *Delivery {
	for i := range e.Deliveries {
		if e.Deliveries[i].Destination == destination {
			return &e.Deliveries[i]
		}
	}
	return nil
}

// Clone returns a copy that state changes can be applied to. They replace
// attempts and byte slices and never write into them, so those are shared.
func (e *Event) Clone() *Event {
	if e == nil {
		return nil
	}
	clone := *e
	clone.Deliveries = slices.Clone(e.Deliveries)
	return &clone
}

// Lane ranks waiting deliveries. A lower lane always goes first, so events that
// keep failing never delay new ones.
type Lane int

// The lanes.
const (
	LaneFresh   Lane = iota // not yet tried
	LaneOutage              // failed only while the destination was down
	LaneFailing             // failed on its own account
	Lanes                   // how many there are
)

// LastAttempt is nil if there has been none.
func (d *Delivery) LastAttempt() *Attempt {
	if len(d.Attempts) == 0 {
		return nil
	}
	return &d.Attempts[len(d.Attempts)-1]
}

// Lane returns where a pending delivery waits.
func (d *Delivery) Lane() Lane {
	switch {
	case d.Failures > 0:
		return LaneFailing
	case d.Due != 0:
		return LaneOutage
	default:
		return LaneFresh
	}
}

// Wait returns how long until a pending delivery is due. A clock that was set
// back cannot make that longer than the delay that was chosen.
func (d *Delivery) Wait(now time.Time) time.Duration {
	from := At(now)
	if n := len(d.Attempts); n > 0 {
		from = max(from, d.Attempts[n-1].At)
	}
	return time.Duration(max(0, d.Due-from)) * time.Microsecond
}
