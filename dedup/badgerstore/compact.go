package badgerstore

import (
	"errors"

	"github.com/dgraph-io/badger/v4"
)

// compactAt is how many flushed memtables set off a compaction.
const compactAt = 8

// compactIfDue starts a compaction if enough has been written. Badger's own
// compactors are off: they wake every 50 ms for ever, and ask nobody about free space.
func (s *Store) compactIfDue() {
	if s.salvage != nil || s.db.Levels()[0].NumTables < compactAt || !s.compacting.TryLock() {
		return // compacting a damaged table can panic where nothing can recover
	}
	s.background.Go(func() {
		defer s.compacting.Unlock()
		if s.writable(0) != nil {
			return
		}
		if err := s.compact(); err != nil {
			_ = s.fail(err)
		}
	})
}

// compact moves all of the tree into its last level. That rewrites little but
// what is new, as keys are written in order. It needs s.compacting.
func (s *Store) compact() error {
	defer s.touch()
	return s.db.Flatten(1)
}

// reclaimTree drops the old versions of records at once. Steady traffic would get to that by itself.
func (s *Store) reclaimTree() error {
	s.discardOldVersions()
	// Dropping a key is the one way to have the memtable flushed.
	if err := s.destroy([][]byte{{tableMeta, 0}}); err != nil {
		return err
	}
	s.compacting.Lock()
	defer s.compacting.Unlock()
	if err := s.compact(); err != nil {
		return err
	}
	if err := s.db.RunValueLogGC(0.5); !errors.Is(err, badger.ErrNoRewrite) {
		return err
	}
	return nil
}
