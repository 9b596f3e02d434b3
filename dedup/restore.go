package dedup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
)

// restoringSetting holds a backup's checksum from the first write of its restore to the last.
const restoringSetting = "restoring"

// ErrNotEmpty refuses a restore into a store that has events.
var ErrNotEmpty = errors.New("the store already holds events; restore into an empty one, or add to this one with --merge")

// Restore loads a backup into an empty store or, with merge, adds what a store
// lacks. It reads the backup twice, and writes nothing unless all of it is sound
// and the ledger's keys open it. If it is interrupted, running it again completes it.
func (l *Ledger) Restore(ctx context.Context, backup io.ReaderAt, merge bool) (BackupInfo, error) {
	info, err := CheckBackup(io.NewSectionReader(backup, 0, math.MaxInt64))
	if err != nil {
		return info, err
	}
	if err := l.beginRestore(ctx, info, merge); err != nil {
		return info, err
	}
	r := &restorer{ledger: l, erasedAt: map[string]Time{}}
	if merge {
		if err := l.Each(ctx, Query{States: []State{Erased}}, r.noteErased); err != nil {
			return info, err
		}
	}
	_, err = readBackup(io.NewSectionReader(backup, 0, math.MaxInt64), func(e *entry) error { return r.add(ctx, e, merge) })
	if err == nil {
		err = r.flush(ctx)
	}
	if err != nil {
		return info, err
	}
	info.Present = r.present
	return info, l.setSetting(ctx, restoringSetting, nil)
}

// restorer writes a backup's entries in batches.
type restorer struct {
	ledger *Ledger
	// erasedAt has the envelopes that were erased in the store. It could not erase the events that it lacked.
	erasedAt map[string]Time

	changes []*Change
	weight  int
	// found has, for each change, whether the store had its event.
	found   []bool
	present int
}

func (r *restorer) noteErased(e *Event) error {
	if e.Envelope != "" {
		r.erasedAt[e.Envelope] = max(r.erasedAt[e.Envelope], e.TouchedAt)
	}
	return nil
}

func (r *restorer) add(ctx context.Context, saved *entry, merge bool) error {
	e := saved.Event
	switch {
	case e == nil:
		return r.ledger.store.EditSetting(ctx, saved.Setting, func(stored []byte) []byte {
			if merge && stored != nil {
				return stored
			}
			return saved.Value
		})
	case e.ID == "":
		return nil // a damaged record that has not even an id to keep
	}
	e.Vault = saved.Vault
	if e.ReceivedAt < r.erasedAt[e.Envelope] {
		e.erase()
	}
	i := len(r.changes)
	change := &Change{Key: e.Key(), Payload: saved.Payload, Edit: func(stored *Event) *Event {
		r.found[i] = stored != nil
		return merged(stored, e.Clone())
	}}
	r.changes = append(r.changes, change)
	r.found = append(r.found, false)
	r.weight += change.Weight()
	if r.weight < pageBytes {
		return nil
	}
	return r.flush(ctx)
}

// merged returns what to store for an event of a backup, or nil. The store's
// record wins, except that an erasure holds, and a sound payload mends a damaged one.
func merged(stored, saved *Event) *Event {
	switch {
	case stored == nil:
		return saved
	case saved.Payload == PayloadErased && stored.Payload != PayloadErased:
		stored.erase()
		return stored
	case saved.Payload == PayloadHeld && stored.Payload == PayloadDamaged:
		stored.strip(PayloadHeld)
		stored.Vault, stored.KeyID = saved.Vault, saved.KeyID
		return stored
	default:
		return nil
	}
}

func (r *restorer) flush(ctx context.Context) error {
	err := r.ledger.store.Apply(ctx, r.changes...)
	for _, found := range r.found {
		if found {
			r.present++
		}
	}
	r.changes, r.found, r.weight = nil, nil, 0
	return errors.Join(err, ctx.Err())
}

func (l *Ledger) beginRestore(ctx context.Context, info BackupInfo, merge bool) error {
	for id := range info.keyIDs {
		if _, err := l.keys.Load().find(id); err != nil {
			return err
		}
	}
	totals, err := l.store.Totals(ctx)
	if err != nil {
		return err
	}
	interrupted, err := ReadSetting[[]byte](ctx, l, restoringSetting)
	if err != nil {
		return err
	}
	if len(totals.Events) > 0 && !merge && !bytes.Equal(interrupted, info.sum) {
		return ErrNotEmpty
	}
	return l.setSetting(ctx, restoringSetting, Encode(&info.sum))
}

func (l *Ledger) setSetting(ctx context.Context, name string, value []byte) error {
	return l.store.EditSetting(ctx, name, func([]byte) []byte { return value })
}

// Restoring reports whether a restore has begun and not ended.
func (l *Ledger) Restoring(ctx context.Context) (bool, error) {
	sum, err := ReadSetting[[]byte](ctx, l, restoringSetting)
	return sum != nil, err
}
