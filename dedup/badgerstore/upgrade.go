package badgerstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/format2"
)

// upgradeBytes is about what an event takes in the log and the index, besides its payload.
const upgradeBytes = 1 << 10

// upgrade copies a store of format 2, checks the copy, and only then removes the
// old files. Until that, the earlier build can still use them, and this one can start again.
func (s *Store) upgrade(ctx context.Context) error {
	version, err := s.storedVersion()
	if err != nil {
		return err
	}
	if version == 0 && format2.Exists(s.Dir) {
		if err := s.copyFormat2(ctx); err != nil {
			return fmt.Errorf("upgrading it from format 2, whose files are kept: %w", err)
		}
		s.Log.Info("the store is upgraded to format 3")
	}
	if err := format2.ShutOut(s.Dir); err != nil {
		return err
	}
	if version == 0 {
		if err := s.markVersion(); err != nil {
			return err
		}
	}
	return format2.Remove(s.Dir)
}

func (s *Store) requireRoomToUpgrade(bytes int64) error {
	needed := MinReserve + max(0, bytes-s.log.Size()) + max(0, min(bytes, maxSpareBytes)-s.log.Size())
	if free := s.free(); free < needed {
		return fmt.Errorf("that needs %s of free disk, and there is %s; free some space and it resumes by itself, or go back to the earlier build",
			humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(free)))
	}
	return nil
}

func (s *Store) copyFormat2(ctx context.Context) error {
	if err := s.requireRoomToUpgrade(0); err != nil {
		return err
	}
	old, err := format2.Open(s.Dir, s.Log)
	if err != nil {
		return err
	}
	defer old.Close()
	if err := s.requireRoomToUpgrade(old.PayloadBytes + int64(old.Events)*upgradeBytes); err != nil {
		return err
	}

	progress := s.newProgress("being upgraded")
	verified := map[uint64]bool{}
	verify := func(batch []format2.Stored) error { return s.verifyEvents(batch, verified) }
	var events int
	for pass, work := range []func([]format2.Stored) error{s.copyEvents, verify} {
		events = 0
		err := old.Each(batchWeight, func(batch []format2.Stored) error {
			err := work(batch)
			events += len(batch)
			progress((float64(pass) + float64(events)/float64(max(events, old.Events))) / 2)
			s.notReady.Store(nil) // nobody else has the store yet
			return errors.Join(err, ctx.Err())
		})
		if err != nil {
			return err
		}
	}
	if events < old.Events || old.Incomplete {
		s.damage.report(lostEvents)
	} else if err := s.forgetAllBut(verified); err != nil {
		return err
	}
	for name, value := range old.Settings {
		if err := s.EditSetting(ctx, name, func([]byte) []byte { return value }); err != nil {
			return err
		}
	}
	return s.withWriter(func(x *index) error {
		// The newest events may have been forgotten, and their seqs must not be given again.
		if _, err := s.append(x, entry{Head: old.Head}.frame()); err != nil {
			return err
		}
		return x.apply(nil, s.log.End(), old.Head)
	})
}

// copyEvents writes those that an earlier try did not, or that the earlier build has changed since.
func (s *Store) copyEvents(batch []format2.Stored) error {
	changes := make([]*dedup.Change, len(batch))
	for i, old := range batch {
		changes[i] = &dedup.Change{Key: old.Event.Key(), Payload: old.Payload, Edit: func(copied *dedup.Event) *dedup.Event {
			e := old.Event.Clone()
			if copied != nil && reflect.DeepEqual(copied, e) {
				return nil
			}
			if copied != nil {
				e.Seq = copied.Seq
			}
			return e
		}}
	}
	return s.commit(changes)
}

// verifyEvents reads the copies back, through the index and from the log, and adds their seqs to verified.
func (s *Store) verifyEvents(batch []format2.Stored, verified map[uint64]bool) error {
	return s.index.view(func(v view) error {
		for _, old := range batch {
			r, err := v.find(old.Event.Key())
			var payload []byte
			if r != nil {
				payload, err = s.loadPayload(r)
			}
			if err != nil {
				return err
			}
			if r == nil || r.Event.State() != old.Event.State() || !bytes.Equal(r.Event.Vault.Sealed, old.Event.Vault.Sealed) || !bytes.Equal(payload, old.Payload) {
				return fmt.Errorf("the copy of event %d differs from it; check the disk, then delete %s and %s", old.Event.Seq, s.path(logDir), s.path(indexDir))
			}
			verified[r.Event.Seq] = true
		}
		return nil
	})
}

// forgetAllBut removes what an earlier try copied and the earlier build has since finished and forgotten.
func (s *Store) forgetAllBut(kept map[uint64]bool) error {
	forget := func(e *dedup.Event) *dedup.Event {
		e.Payload = dedup.PayloadForgotten
		return e
	}
	var changes []*dedup.Change
	err := s.index.view(func(v view) error {
		return v.scan([]byte{tableEvent}, nil, false, func(key, _ []byte) (bool, error) {
			if kept[seqAtEnd(key)] {
				return true, nil
			}
			r, err := v.pointedTo(seqAtEnd(key))
			if err == nil {
				changes = append(changes, &dedup.Change{Key: r.Event.Key(), Edit: forget})
			}
			return true, err
		})
	})
	for some := range slices.Chunk(changes, catchUpEvents) {
		err = cmp.Or(err, s.commit(some))
	}
	return err
}
