package dedup

import (
	"context"
	"errors"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// Errors that callers tell apart.
var (
	ErrBusy       = errors.New("another copy of the event is with the app")
	ErrTicketLost = errors.New("the claim or lease on the event ran out, and another has taken over")
	ErrDamaged    = codec.ErrDamaged
	ErrGone       = errors.New("the payload is no longer stored")
)

// Store keeps events. It knows how to file and find them, and nothing of what
// their states mean. Package storetest tests every store against this contract.
type Store interface {
	// Apply makes each change atomically, and returns once all are durable. No
	// reader sees a change earlier than that. After an error, any of them may or
	// may not have been made. Only history need not last: a store may forget failed
	// attempts, retry times and counts of duplicates, in a crash or to save room.
	Apply(ctx context.Context, changes ...*Change) error

	// Claim takes the sole right to pass an id through, stored or not, for at least
	// ttl or until a change releases it. It returns the event if there is one,
	// and [ErrBusy] if the id is claimed. It fails if a new event could not be stored.
	Claim(ctx context.Context, key Key, ttl time.Duration) (Ticket, *Event, error)

	// Lease takes the sole right to attempt due deliveries, lowest lane first. No more
	// will be leasable for wait, unless QueueChanged says so.
	Lease(ctx context.Context, request LeaseRequest) (leases []Lease, wait time.Duration, err error)

	// List returns matching events in order of Seq.
	List(ctx context.Context, query Query) ([]*Event, error)

	// Count counts matching events. It may stop at the query's limit, if there is one.
	Count(ctx context.Context, query Query) (int, error)

	// Payloads returns the sealed payloads of events, with nil for one that is not there.
	Payloads(ctx context.Context, seqs ...uint64) ([][]byte, error)

	// Totals counts everything, quickly however much there is.
	Totals(ctx context.Context) (Totals, error)

	// Head says how far the events are numbered.
	Head(ctx context.Context) (Head, error)

	// Settings returns the named values whose names start with prefix.
	Settings(ctx context.Context, prefix string) (map[string][]byte, error)

	// Setting returns one of them, or nil.
	Setting(ctx context.Context, name string) ([]byte, error)

	// EditSetting replaces a named value atomically and durably. Nil is absence.
	EditSetting(ctx context.Context, name string, edit func(old []byte) []byte) error

	// Changed returns a channel that is closed by the next change, on any node.
	Changed() <-chan struct{}
	// QueueChanged returns a channel that is closed by the next change, on any node,
	// that can make a delivery of the queue leasable; take it before calling Lease.
	// It may be closed for no reason, but not for the traffic of other queues.
	QueueChanged(queue Queue) <-chan struct{}

	// Reclaim gives back the space of what was removed. Most events that arrived
	// before expired have been pruned; it is zero if nothing expires.
	Reclaim(ctx context.Context, expired Time) error

	// Shared is true if other processes may have the store open.
	Shared() bool

	// Health reports on the store itself.
	Health(ctx context.Context) Health

	Close() error
}

// Change is one atomic step on one event.
type Change struct {
	Key Key
	// Seq, if known, spares the store a lookup, and restricts the change to that
	// record. Key may then be left out, unless there is a Ticket.
	Seq uint64
	// Ticket, if any, is released by the change. If it has been lost, the
	// change is not made, and TicketLost is set.
	Ticket     Ticket
	TicketLost bool
	// Edit gets the event, or nil, and returns what to store, or nil for no
	// change. It may alter its argument. It runs on the store's writer, so it
	// must be quick and must not call the store. It may run again if the store has
	// to start over, and then only the last run counts. A new event gets the next Seq,
	// unless it brings a higher one. A vault that it drops is destroyed, as far as the store can.
	Edit func(*Event) *Event
	// Payload is stored if Edit gives the event a new vault. The store must not keep the slice.
	Payload []byte
}

// Weight estimates the bytes that the change adds to a batch.
func (c *Change) Weight() int { return len(c.Payload) + 2048 }

// Ticket is the proof of a claim or a lease. Its token fences off an owner that has been replaced.
type Ticket struct {
	Token uint64
	// Destination is that of a lease, and empty for a claim.
	Destination string
}

// IsClaim reports whether the ticket is that of a claim. The zero ticket is of neither kind.
func (t Ticket) IsClaim() bool { return t.Token != 0 && t.Destination == "" }

// IsLease reports whether the ticket is that of a lease.
func (t Ticket) IsLease() bool { return t.Destination != "" }

// LeaseRequest asks for deliveries to attempt.
type LeaseRequest struct {
	Queue Queue
	// Limit bounds the leases, and FailingLimit those of them in [LaneFailing].
	Limit, FailingLimit int
	// Ordered leases only an envelope's earliest waiting event, and none while
	// another of that envelope is leased.
	Ordered bool
	TTL     time.Duration
}

// Lease is the sole right to attempt one delivery.
type Lease struct {
	Ticket Ticket
	Event  *Event
	// Payload is the sealed payload, if the store had it at hand.
	Payload []byte
	// Superseded is true if the destination has answered 2xx to an event of the same
	// endpoint and envelope with a later CreatedAt. It is set only on an ordered queue or a replay.
	Superseded bool
}

// Delivery returns the leased delivery, as it was when leased.
func (l Lease) Delivery() *Delivery { return l.Event.Delivery(l.Ticket.Destination) }

// Head is how far a store's events are numbered. Where several nodes write,
// an event may become visible after one with a higher Seq.
type Head struct {
	// Last is at least the Seq of every event that has been stored, and never falls.
	Last uint64
	// Settled is the Seq up to which no more events will appear. A cursor must not pass it.
	Settled uint64
}

// Health is the condition of a store.
type Health struct {
	// Size is the bytes that the store takes. Free and Reserve are of its disk,
	// and zero if it cannot tell.
	Size, Free, Reserve int64
	// Refusing, if not nil, is why new events cannot be stored.
	Refusing error
	// Broken is true if the store must be closed and opened again.
	Broken bool
	// Damage lists what was found lost or corrupt.
	Damage []string
}
