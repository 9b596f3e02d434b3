package dedup

import (
	"bytes"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Write is the net effect of a batch on one event.
type Write struct {
	// Before is nil for a new event, and After for a forgotten one.
	Before, After *Event
	// Payload goes with a new vault.
	Payload []byte
}

// Event returns the latest record that the write has.
func (w *Write) Event() *Event {
	if w.After != nil {
		return w.After
	}
	return w.Before
}

// NewVault returns the vault that the write adds, with its payload; nil if it adds none.
func (w *Write) NewVault() *seal.Vault {
	if !addsVault(w.Before, w.After) {
		return nil
	}
	return &w.After.Vault
}

func addsVault(before, after *Event) bool {
	if after == nil || after.Vault.Sealed == nil {
		return false
	}
	if before == nil || !bytes.Equal(before.Vault.Sealed, after.Vault.Sealed) {
		return true
	}
	return before.Payload == PayloadDamaged && after.Payload == PayloadHeld // mended from a backup, under the same key
}

// Rescheduled calls visit for each delivery that the write puts in its queue,
// moves within it, or takes out, which it shows by a state other than [Pending].
func (w *Write) Rescheduled(visit func(*Delivery)) {
	if w.After == nil {
		return // only finished events are forgotten
	}
	for i := range w.After.Deliveries {
		after := &w.After.Deliveries[i]
		var before *Delivery
		if w.Before != nil {
			before = w.Before.Delivery(after.Destination)
		}
		if rescheduled(before, after) {
			visit(after)
		}
	}
}

// rescheduled compares two versions of a delivery. before is nil for a new one.
func rescheduled(before, after *Delivery) bool {
	if before == nil || before.State != Pending {
		return after.State == Pending
	}
	return after.State != Pending || before.Turn != after.Turn || before.Tries != after.Tries
}

// Plan runs a batch of changes in order, each seeing the effect of the earlier
// ones, and returns what a store must write. load returns a change's event as
// stored before the batch, or nil. head is the highest Seq so far, and is advanced.
func Plan(changes []*Change, head *uint64, load func(*Change) (*Event, error)) ([]*Write, error) {
	p := planner{head: head, load: load, byKey: make(map[Key]*Write, len(changes)), bySeq: make(map[uint64]*Write, len(changes))}
	for _, change := range changes {
		if change.Edit == nil || change.TicketLost {
			continue
		}
		write, err := p.writeFor(change)
		if err != nil {
			return nil, err
		}
		p.edit(write, change)
	}
	for _, write := range p.writes {
		if write.forgets() {
			write.After = nil
		}
	}
	return p.writes, nil
}

// planner is one call of [Plan].
type planner struct {
	head   *uint64
	load   func(*Change) (*Event, error)
	writes []*Write
	// These index writes. One change may name an event by key, and another by seq.
	byKey map[Key]*Write
	bySeq map[uint64]*Write
}

func (w *Write) forgets() bool { return w.After != nil && w.After.Payload == PayloadForgotten }

// writeFor returns the write that a change goes on from. It may be one that is not yet in the plan.
func (p *planner) writeFor(change *Change) (*Write, error) {
	write := p.bySeq[change.Seq]
	if change.Seq == 0 {
		write = p.byKey[change.Key]
	}
	if write == nil {
		stored, err := p.load(change)
		if err != nil {
			return nil, err
		}
		write = &Write{Before: stored, After: stored}
		if stored != nil && p.bySeq[stored.Seq] != nil {
			write = p.bySeq[stored.Seq]
		}
	}
	if write.forgets() {
		return new(Write), nil // if its id comes back, that is a new event
	}
	return write, nil
}

// edit runs a change on a write, and puts that in the plan if anything changed.
func (p *planner) edit(write *Write, change *Change) {
	current := write.After
	if change.Seq != 0 && (current == nil || current.Seq != change.Seq) {
		return
	}
	next := change.Edit(current.Clone())
	if next == nil {
		return
	}
	if current == nil {
		*p.head = max(*p.head+1, next.Seq)
		next.Seq = *p.head
	}
	if addsVault(current, next) {
		write.Payload = change.Payload
	}
	write.After = next
	if p.bySeq[next.Seq] != write {
		p.writes = append(p.writes, write)
	}
	p.bySeq[next.Seq] = write
	p.byKey[next.Key()] = write
}
