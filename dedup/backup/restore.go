package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// restoringSetting has a backup's checksum from the first write of its restore to the last.
const restoringSetting = "restoring"

// ErrNotEmpty refuses a restore into a store that has events.
var ErrNotEmpty = errors.New("the store already holds events; restore into an empty one, or add to this one with --merge")

// Restore loads a backup into an empty store or, with merge, adds what a store
// lacks. It reads the backup twice, and writes nothing unless all of it is sound
// and the ledger's keys open it. If it is interrupted, running it again completes it.
func Restore(ctx context.Context, l *dedup.Ledger, backup io.ReaderAt, merge bool) (Info, error) {
	info, err := Check(io.NewSectionReader(backup, 0, math.MaxInt64))
	if err != nil {
		return info, err
	}
	if err := beginRestore(ctx, l, info, merge); err != nil {
		return info, err
	}
	r := &restorer{ledger: l, erasedAt: map[string]dedup.Time{}}
	if merge {
		if err := l.Each(ctx, dedup.Query{States: []dedup.State{dedup.Erased}}, r.noteErased); err != nil {
			return info, err
		}
	}
	_, err = read(io.NewSectionReader(backup, 0, math.MaxInt64), func(e *entry) error { return r.add(ctx, e, merge) })
	if err == nil {
		err = r.flush(ctx)
	}
	if err != nil {
		return info, err
	}
	info.Present = r.present
	return info, l.DeleteSetting(ctx, restoringSetting)
}

const (
	batchBytes = 4 << 20
	// recordBytes is about what an event takes in a batch, without its payload.
	recordBytes = 2048
)

// restorer writes a backup's entries in batches.
type restorer struct {
	ledger *dedup.Ledger
	// erasedAt has the envelopes that were erased in the store. It could not erase the events that it lacked.
	erasedAt map[string]dedup.Time

	copies []dedup.Copy
	// bytes estimates their size.
	bytes   int
	present int
}

func (r *restorer) noteErased(e *dedup.Event) error {
	if e.Envelope != "" {
		r.erasedAt[e.Envelope] = max(r.erasedAt[e.Envelope], e.TouchedAt)
	}
	return nil
}

func (r *restorer) add(ctx context.Context, saved *entry, merge bool) error {
	e := saved.Event
	switch {
	case e == nil:
		return r.ledger.EditSetting(ctx, saved.Setting, func(stored []byte) []byte {
			if merge && stored != nil {
				return stored
			}
			return saved.Value
		})
	case e.ID == "":
		return nil // a damaged record that has not even an id to keep
	}
	e.Vault = saved.Vault
	r.copies = append(r.copies, dedup.Copy{Event: e, Payload: saved.Payload, Erase: e.ReceivedAt < r.erasedAt[e.Envelope]})
	r.bytes += len(saved.Payload) + recordBytes
	if r.bytes < batchBytes {
		return nil
	}
	return r.flush(ctx)
}

func (r *restorer) flush(ctx context.Context) error {
	present, err := r.ledger.Merge(ctx, r.copies)
	r.present += present
	r.copies = nil
	r.bytes = 0
	return errors.Join(err, ctx.Err())
}

func beginRestore(ctx context.Context, l *dedup.Ledger, info Info, merge bool) error {
	for id := range info.keyIDs {
		if err := l.Keys().Check(id); err != nil {
			return err
		}
	}
	totals, err := l.Totals(ctx)
	if err != nil {
		return err
	}
	interrupted, err := dedup.ReadSetting[[]byte](ctx, l, restoringSetting)
	if err != nil {
		return err
	}
	if len(totals.Events) > 0 && !merge && !bytes.Equal(interrupted, info.sum) {
		return ErrNotEmpty
	}
	return dedup.UpdateSetting(ctx, l, restoringSetting, func(sum *[]byte) { *sum = info.sum })
}

// Restoring reports whether a restore has begun and not ended.
func Restoring(ctx context.Context, l *dedup.Ledger) (bool, error) {
	sum, err := dedup.ReadSetting[[]byte](ctx, l, restoringSetting)
	return sum != nil, err
}
