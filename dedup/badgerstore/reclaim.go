package badgerstore

import (
	"context"
	"errors"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

// Reclaim implements [dedup.Store]. It reads every record, so it waits until
// another eighth of the payload files is dead.
func (s *Store) Reclaim(ctx context.Context) (err error) {
	defer recoverDamage(&err)
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	if s.closed {
		return batch.ErrClosed
	}
	if err := s.failure(); err != nil {
		return err
	}
	total, dead, err := s.payloadBytes()
	if err != nil || s.salvage != nil || dead-s.keptDead <= max(1<<20, total/8) {
		return err
	}
	if err := s.reclaimPayloads(ctx); err != nil {
		return err
	}
	if _, s.keptDead, err = s.payloadBytes(); err != nil {
		return err
	}
	return s.reclaimTree()
}

// payloadBytes returns the size of the payload files, and how much of that no event has.
func (s *Store) payloadBytes() (total, dead int64, err error) {
	s.journaling.Lock()
	defer s.journaling.Unlock()
	sizes, err := s.payloads.sizes()
	for _, size := range sizes {
		total += size
	}
	return total, total - s.current.mark.PayloadBytes, err
}

// reclaimPayloads deletes each file that is mostly dead, once the rest of it is in a new one.
func (s *Store) reclaimPayloads(ctx context.Context) error {
	s.journaling.Lock()
	sizes, err := s.payloads.sizes()
	s.payloads.roll() // so no event gains a payload in those files
	s.journaling.Unlock()
	if err != nil {
		return err
	}
	live, seqs := map[uint32]int64{}, map[uint32][]uint64{}
	err = (&dedup.Ledger{Store: s}).Each(ctx, dedup.Query{}, func(e *dedup.Event) error {
		if at := e.Vault.Extent; at.Length > 0 {
			live[at.File] += at.Length
			seqs[at.File] = append(seqs[at.File], e.Seq)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for file, size := range sizes {
		if 2*live[file] > size {
			continue
		}
		for some := range slices.Chunk(seqs[file], 1024) {
			if err := errors.Join(ctx.Err(), s.movePayloads(some)); err != nil {
				return err
			}
		}
		if err := s.removePayloadFile(file); err != nil {
			return err
		}
	}
	return nil
}

// movePayloads writes the payloads of some events again, in the newest file.
func (s *Store) movePayloads(seqs []uint64) error {
	s.journaling.Lock()
	defer s.journaling.Unlock()
	var writes []*dedup.Write
	err := s.read(func(r reader) error {
		for _, seq := range seqs {
			e, err := r.shared(seq)
			var payload []byte
			if e != nil {
				payload, err = s.payloads.read(e.Vault.Extent)
			}
			if err != nil {
				return err
			}
			if payload != nil {
				writes = append(writes, &dedup.Write{Before: e, After: e.Clone(), Payload: payload})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	entries, err := s.record(writes)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(entries)
	return err
}

func (s *Store) removePayloadFile(number uint32) error {
	if err := s.flush(); err != nil { // or a recovery would write to the file again
		return err
	}
	// A reader that began before a move still looks there.
	s.open.Lock()
	defer s.open.Unlock()
	return s.payloads.remove(number)
}
