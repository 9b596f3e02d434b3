// Package dedup is the ledger of verified events: what arrived, where it must
// go and what became of it. State changes are pure functions on an [Event]; a
// [Store] applies them atomically and durably; a [Ledger] joins the two and
// keeps payloads sealed.
package dedup

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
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

// Stores hold these values.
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

// Event is the record of one webhook id. It is stored by position, as are the
// types within it, so a change to their fields is a new version of both stores and of backups.
type Event struct {
	_ struct{} `cbor:",toarray"`

	// Seq numbers a store's events in the order in which they were committed.
	Seq      uint64
	Endpoint string
	ID       string

	Type           string
	Envelope       string
	EnvelopeStatus string
	TestMode       bool
	Size           int
	// SignedBy has the fingerprints of the secrets that verified the stored copy.
	SignedBy []string

	// CreatedAt is the payload's createdAt, or else ReceivedAt.
	CreatedAt  Time
	ReceivedAt Time
	// TouchedAt is the last duplicate, attempt or command. Retention counts from it.
	TouchedAt  Time
	Duplicates int

	Payload PayloadState
	// KeyID names the encryption key that wraps the vault; empty means none.
	KeyID      string
	Deliveries []Delivery

	// Vault is stored apart from the rest, so that it can be destroyed.
	Vault Vault `cbor:"-"`
}

// Vault is the part of an event that erasure destroys. Without it, the payload
// and the saved responses are noise.
type Vault struct {
	_ struct{} `cbor:",toarray"`

	// Index is a hash of the external id, if there is one.
	Index []byte
	// Sealed holds the event's own key and its external id.
	Sealed []byte
	// Extent is for a store that keeps payloads in files.
	Extent Extent `cbor:"-"`
}

// Extent is where a payload lies.
type Extent struct {
	_ struct{} `cbor:",toarray"`

	File           uint32
	Offset, Length int64
}

// Delivery is an event's way to one destination.
type Delivery struct {
	_ struct{} `cbor:",toarray"`

	Destination string
	State       State
	// Reached is true once the destination has answered 2xx, whatever came later.
	Reached bool
	// Replay is true if an operator asked for the current round.
	Replay bool
	// Turn changes whenever the delivery is scheduled anew, which tells a stale
	// queue entry or an overtaken attempt from the current one.
	Turn uint32

	// Since is the start of the current round; retry_for counts from it.
	Since Time
	// Due is the time of the next retry; zero means that the round has had no attempt.
	Due Time
	// Failures counts the round's failures, except those of an outage.
	Failures int

	// Tries counts all attempts ever; Attempts keeps the first and the latest few.
	Tries    int
	Attempts []Attempt
}

// Attempt is one try at a delivery.
type Attempt struct {
	_ struct{} `cbor:",toarray"`

	Number   int
	At       Time
	Duration time.Duration
	Status   int
	Error    string
	Replay   bool
	// Response is a sealed [Response], for a failed attempt.
	Response []byte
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
// keep failing never hold up new ones.
type Lane int

// The lanes.
const (
	LaneFresh   Lane = iota // not yet tried
	LaneOutage              // failed only while the destination was down
	LaneFailing             // failed on its own account
	Lanes                   // how many there are
)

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
