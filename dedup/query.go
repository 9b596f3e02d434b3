package dedup

import (
	"bytes"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// Query selects events. Zero fields select everything, and the rest must all
// match; within a list, any entry may. [Query.Matches] is its definition.
type Query struct {
	Seqs     []uint64
	IDs      []string
	Endpoint string
	Types    event.Patterns
	Envelope string
	// Indexes are hashes of an external id.
	Indexes [][]byte
	// SoleSigner is a fingerprint that verified the event when no other did.
	SoleSigner string
	// Mode is test or live. An event that does not say counts as live.
	Mode event.Mode

	// Destination selects the events that have a delivery to it.
	Destination string
	// States are of that delivery or, without a Destination, as in [Event.Has].
	States []State
	// Answers asks for a delivery that [Query.Selects].
	Answers Answers
	// Finished and Unfinished are of the event as a whole.
	Finished, Unfinished bool
	Payloads             []PayloadState

	// Since and Until bound ReceivedAt; Until is exclusive.
	Since, Until Time
	// After and Before bound Seq; both are exclusive.
	After, Before uint64

	// Limit must be positive for [Store.List].
	Limit       int
	NewestFirst bool
}

// Matches reports whether the query selects e.
func (q *Query) Matches(e *Event) bool {
	return q.matchesNames(e) && q.matchesProgress(e) && q.InRange(e.Seq, e.ReceivedAt)
}

// Selects reports whether one delivery has the query's destination, state and last answer.
func (q *Query) Selects(d *Delivery) bool {
	return (q.Destination == "" || q.Destination == d.Destination) && among(q.States, d.State) && q.Answers.selects(d)
}

// Discards reports whether [Ledger.Discard] would give up on a delivery of an event that the query matches.
func (q *Query) Discards(d *Delivery) bool { return !d.State.Finished() && q.Selects(d) }

// InRange reports whether an event is within the query's bounds.
func (q *Query) InRange(seq uint64, received Time) bool {
	return seq > q.After && (q.Before == 0 || seq < q.Before) &&
		(q.Since == 0 || received >= q.Since) && (q.Until == 0 || received < q.Until)
}

func (q *Query) matchesNames(e *Event) bool {
	isIndex := func(index []byte) bool { return bytes.Equal(index, e.Vault.Index) }
	return among(q.Seqs, e.Seq) && among(q.IDs, e.ID) && q.Types.Match(e.Type) &&
		(q.Mode == event.Either || e.TestMode == (q.Mode == event.Test)) &&
		(q.Endpoint == "" || q.Endpoint == e.Endpoint) &&
		(q.Envelope == "" || q.Envelope == e.Envelope) &&
		(len(q.Indexes) == 0 || slices.ContainsFunc(q.Indexes, isIndex)) &&
		(q.SoleSigner == "" || slices.Equal(e.SignedBy, []string{q.SoleSigner}))
}

func (q *Query) matchesProgress(e *Event) bool {
	finished := e.State().Finished()
	if (q.Finished && !finished) || (q.Unfinished && finished) || !among(q.Payloads, e.Payload) {
		return false
	}
	if q.Answers != "" && !slices.ContainsFunc(e.Deliveries, func(d Delivery) bool { return q.Selects(&d) }) {
		return false
	}
	if q.Destination == "" {
		return len(q.States) == 0 || slices.ContainsFunc(q.States, e.Has)
	}
	d := e.Delivery(q.Destination)
	switch {
	case d == nil:
		return false
	case e.Payload == PayloadErased:
		return among(q.States, Erased)
	default:
		return among(q.States, d.State)
	}
}

func among[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}

// Queue names the deliveries of one endpoint to one destination.
type Queue struct {
	Endpoint    string
	Destination string
}

func (q Queue) String() string { return q.Endpoint + "/" + q.Destination }

// Waiting selects the events that wait in the queue.
func (q Queue) Waiting() Query {
	return Query{Endpoint: q.Endpoint, Destination: q.Destination, States: []State{Pending}}
}
