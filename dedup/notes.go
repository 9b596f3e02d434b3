package dedup

import "context"

// note says that an attempt succeeded, ahead of the commit that records it.
type note struct {
	_ struct{} `cbor:",toarray"`

	Seq uint64
	// ReceivedAt ties the note to its event, should a store's files ever be mixed with another's.
	ReceivedAt  Time
	Destination string
	Turn        uint32
	Attempt     Attempt
}

// NoteSuccess makes a successful attempt safe from a crash of the process, if
// the store can do that without waiting for its disk. If so, the attempt need not
// count as in flight while [Ledger.Settle] makes it durable.
func (l *Ledger) NoteSuccess(lease Lease, attempt Attempt) bool {
	return l.Store.Note(Encode(&note{
		Seq: lease.Event.Seq, ReceivedAt: lease.Event.ReceivedAt, Destination: lease.Hold.Destination, Turn: lease.Delivery().Turn, Attempt: attempt,
	}))
}

// settleNotes records the successes that a crash left only as notes. Most notes
// are of attempts that were settled long ago, and change nothing.
func (l *Ledger) settleNotes(ctx context.Context) error {
	var changes []*Change
	for _, data := range l.Store.Notes() {
		var n note
		if Decode(data, &n) != nil {
			continue // torn by a power cut; its event is delivered again
		}
		changes = append(changes, &Change{Seq: n.Seq, Edit: func(e *Event) *Event {
			d := e.Delivery(n.Destination)
			if e.ReceivedAt != n.ReceivedAt || d == nil || d.State != Pending || d.Turn != n.Turn {
				return nil
			}
			d.settle(n.Turn, Result{Attempt: n.Attempt})
			e.TouchedAt = n.Attempt.At
			return e
		}})
	}
	return l.Store.Apply(ctx, changes...)
}
