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
var ErrNotEmpty = errors.New("the store already holds events; restore into an empty one")

// Restore loads a backup into an empty store. It reads the backup twice, and
// writes nothing unless all of it is sound and the ledger's keys open it. If it
// is interrupted, running it again with the same backup completes it.
func (l *Ledger) Restore(ctx context.Context, backup io.ReaderAt) (BackupInfo, error) {
	info, err := CheckBackup(io.NewSectionReader(backup, 0, math.MaxInt64))
	if err != nil {
		return info, err
	}
	if err := l.beginRestore(ctx, info); err != nil {
		return info, err
	}

	var (
		changes []*Change
		weight  int
	)
	flush := func() error {
		err := l.Store.Apply(ctx, changes...)
		changes, weight = nil, 0
		return errors.Join(err, ctx.Err())
	}
	_, err = readBackup(io.NewSectionReader(backup, 0, math.MaxInt64), func(e *entry) error {
		if e.Event == nil {
			return l.setSetting(ctx, e.Setting, e.Value)
		}
		if e.Event.ID == "" {
			return nil // a damaged record that has not even an id to keep
		}
		e.Event.Vault = e.Vault
		change := &Change{Key: e.Event.Key(), Payload: e.Payload, Edit: func(stored *Event) *Event {
			if stored != nil {
				return nil
			}
			return e.Event
		}}
		if changes, weight = append(changes, change), weight+change.Weight(); weight < pageBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return info, err
	}
	return info, l.setSetting(ctx, restoringSetting, nil)
}

func (l *Ledger) beginRestore(ctx context.Context, info BackupInfo) error {
	for id := range info.keyIDs {
		if _, err := l.keys.Load().find(id); err != nil {
			return err
		}
	}
	counts, _, err := l.Store.Census(ctx)
	if err != nil {
		return err
	}
	interrupted, err := ReadSetting[[]byte](ctx, l.Store, restoringSetting)
	if err != nil {
		return err
	}
	if len(counts) > 0 && !bytes.Equal(interrupted, info.sum) {
		return ErrNotEmpty
	}
	return l.setSetting(ctx, restoringSetting, Encode(&info.sum))
}

func (l *Ledger) setSetting(ctx context.Context, name string, value []byte) error {
	return l.Store.EditSetting(ctx, name, func([]byte) []byte { return value })
}

// Restoring reports whether a restore has begun and not ended.
func (l *Ledger) Restoring(ctx context.Context) (bool, error) {
	sum, err := ReadSetting[[]byte](ctx, l.Store, restoringSetting)
	return sum != nil, err
}
