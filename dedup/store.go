package dedup

import (
	"context"
	"errors"
	"time"
)

// Errors that callers tell apart.
var (
	ErrBusy     = errors.New("another copy of the event is with the app")
	ErrHoldLost = errors.New("the hold on the event ran out, and another has taken over")
	ErrDamaged  = errors.New("stored data is damaged")
	ErrGone     = errors.New("the payload is no longer stored")
)

// Store keeps events. It knows how to file and find them, and nothing of what
// their states mean. Package storetest holds every store to this contract.
type Store interface {
	// Apply makes each change atomically, and returns once all are durable. No
	// reader sees a change earlier than that. After an error, any of them may or
	// may not have been made.
	Apply(ctx context.Context, changes ...*Change) error

	// Claim takes sole hold of an id, whether or not it is stored, for at least
	// ttl or until a change releases it. It returns the event if there is one,
	// and [ErrBusy] if the id is held. It fails if a new event could not be stored.
	Claim(ctx context.Context, key Key, ttl time.Duration) (Hold, *Event, error)

	// Lease takes sole hold of due deliveries, lowest lane first. Unless the
	// store changes, no more will be due for wait.
	Lease(ctx context.Context, request LeaseRequest) (leases []Lease, wait time.Duration, err error)

	// List returns matching events in order of Seq.
	List(ctx context.Context, query Query) ([]*Event, error)

	// Payloads returns the sealed payloads of events, with nil for one that is not there.
	Payloads(ctx context.Context, seqs ...uint64) ([][]byte, error)

	// Census returns the classes that have events, and the highest Seq ever given.
	Census(ctx context.Context) (counts []Count, head uint64, err error)

	// Settings returns the named values whose names start with prefix.
	Settings(ctx context.Context, prefix string) (map[string][]byte, error)

	// EditSetting replaces a named value atomically and durably. Nil is absence.
	EditSetting(ctx context.Context, name string, edit func(old []byte) []byte) error

	// Note keeps a few bytes through a crash of the process, though not of the
	// machine, and reports whether it could. Notes returns the last thousand or more.
	Note(data []byte) bool
	Notes() [][]byte

	// Changed returns a channel that is closed by the next change, on any node.
	Changed() <-chan struct{}

	// Purge destroys what is left of the vaults of erased events, as far as the store can.
	Purge(ctx context.Context) error

	// Reclaim gives back the space of removed payloads.
	Reclaim(ctx context.Context) error

	// Health reports on the store itself.
	Health(ctx context.Context) Health

	Close() error
}

// Change is one atomic step on one event.
type Change struct {
	Key Key
	// Seq, if known, spares the store a lookup, and restricts the change to that
	// record. Key may then be left out.
	Seq uint64
	// Hold, if any, is released by the change. If it is no longer held, the
	// change is not made, and HoldLost is set.
	Hold     Hold
	HoldLost bool
	// Edit gets the event, or nil, and returns what to store, or nil for no
	// change. It may alter its argument. It runs on the store's writer, so it
	// must be quick and must not call the store. A new event gets the next Seq,
	// unless it brings a higher one.
	Edit func(*Event) *Event
	// Payload is stored if Edit gives the event a new vault. The store must not keep the slice.
	Payload []byte
	// Patient says that nothing waits for the change, so it may wait to share a sync.
	Patient bool
}

// Weight estimates the bytes that the change adds to a batch.
func (c *Change) Weight() int { return len(c.Payload) + 2048 }

// Hold is a claim or a lease. Its token fences off a holder that has been replaced.
type Hold struct {
	Token uint64
	// Destination is that of a lease, and empty for a claim.
	Destination string
}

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
	Hold  Hold
	Event *Event
	// Payload is the sealed payload, if the store had it at hand.
	Payload []byte
	// Later has the classes of the envelope's later events, and is nil unless the store had them at hand.
	Later []Class
}

// Delivery returns the leased delivery, as it was when leased.
func (l Lease) Delivery() *Delivery { return l.Event.Delivery(l.Hold.Destination) }

// Query selects events. Zero fields select everything, and the rest must all hold.
type Query struct {
	Seqs     []uint64
	IDs      []string
	Envelope string
	// CreatedAfter needs Envelope.
	CreatedAfter Time
	// Indexes are hashes of an external id, any of which may match.
	Indexes [][]byte
	Class   func(*Class) bool
	// Since and Until bound ReceivedAt; Until is exclusive.
	Since, Until Time
	// After and Before bound Seq; both are exclusive.
	After, Before uint64
	// Limit must be positive.
	Limit       int
	NewestFirst bool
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
