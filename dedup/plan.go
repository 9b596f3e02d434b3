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
	switch {
	case w.After == nil || w.After.Vault.Sealed == nil:
		return nil
	case w.Before == nil || !bytes.Equal(w.Before.Vault.Sealed, w.After.Vault.Sealed):
	case w.Before.Payload == PayloadDamaged && w.After.Payload == PayloadHeld: // mended from a backup, under the same key
	default:
		return nil
	}
	return &w.After.Vault
}

// Rescheduled calls visit for each delivery that the write puts in its queue,
// moves within it, or takes out, which it shows by a state other than [Pending].
func (w *Write) Rescheduled(visit func(*Delivery)) {
	if w.After == nil {
		return // only finished events are forgotten
	}
	for i := range w.After.Deliveries {
		after, before := &w.After.Deliveries[i], &Delivery{}
		if w.Before != nil && w.Before.Delivery(after.Destination) != nil {
			before = w.Before.Delivery(after.Destination)
		}
		was, is := before.State == Pending, after.State == Pending
		if was != is || (is && (before.Turn != after.Turn || before.Tries != after.Tries)) {
			visit(after)
		}
	}
}

// Plan runs a batch of changes in order, each seeing the effect of the earlier
// ones, and returns what a store must write. load returns a change's event as
// stored before the batch, or nil. head is the highest Seq so far, and is advanced.
func Plan(changes []*Change, head *uint64, load func(*Change) (*Event, error)) ([]*Write, error) {
	// One change may name an event by key, and another by seq.
	byKey, bySeq := make(map[Key]*Write, len(changes)), make(map[uint64]*Write, len(changes))
	writes := make([]*Write, 0, len(changes))
	for _, change := range changes {
		if change.Edit == nil || change.TicketLost {
			continue
		}
		write := bySeq[change.Seq]
		if change.Seq == 0 {
			write = byKey[change.Key]
		}
		written := write != nil
		if !written {
			stored, err := load(change)
			if err != nil {
				return nil, err
			}
			if stored != nil {
				write, written = bySeq[stored.Seq]
			}
			if !written {
				write = &Write{Before: stored, After: stored}
			}
		}
		if write.After != nil && write.After.Payload == PayloadForgotten {
			write, written = new(Write), false
		}
		current := write.After
		if change.Seq != 0 && (current == nil || current.Seq != change.Seq) {
			continue
		}
		next := change.Edit(current.Clone())
		if next == nil {
			continue
		}
		if current == nil {
			*head = max(*head+1, next.Seq)
			next.Seq = *head
		}
		if (&Write{Before: current, After: next}).NewVault() != nil {
			write.Payload = change.Payload
		}
		write.After = next
		bySeq[next.Seq] = write
		byKey[next.Key()] = write
		if !written {
			writes = append(writes, write)
		}
	}
	for _, write := range writes {
		if write.After.Payload == PayloadForgotten {
			write.After = nil
		}
	}
	return writes, nil
}
