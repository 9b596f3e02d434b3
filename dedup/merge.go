package dedup

import "context"

// Copy is an event as another store had it.
type Copy struct {
	Event *Event
	// Payload is sealed, and goes with the event's vault.
	Payload []byte
	// Erase says to store the event as erased, whatever its record says.
	Erase bool
}

// Merge adds the events that the store lacks, and returns how many it already had.
func (l *Ledger) Merge(ctx context.Context, copies []Copy) (present int, err error) {
	found := make([]bool, len(copies))
	changes := make([]*Change, len(copies))
	for i, c := range copies {
		changes[i] = &Change{Key: c.Event.Key(), Payload: c.Payload, Edit: func(stored *Event) *Event {
			found[i] = stored != nil
			saved := c.Event.Clone()
			if c.Erase {
				saved.erase()
			}
			return merged(stored, saved)
		}}
	}
	if err := l.store.Apply(ctx, changes...); err != nil {
		return 0, err
	}
	for _, had := range found {
		if had {
			present++
		}
	}
	return present, nil
}

// merged returns what to store for an event of a backup, or nil. The store's
// record wins, except that an erasure always does, and a sound payload mends a damaged one.
func merged(stored, saved *Event) *Event {
	switch {
	case stored == nil:
		return saved
	case saved.Payload == PayloadErased && stored.Payload != PayloadErased:
		stored.erase()
		return stored
	case saved.Payload == PayloadHeld && stored.Payload == PayloadDamaged:
		stored.setPayload(saved.Vault, saved.KeyID)
		return stored
	default:
		return nil
	}
}
