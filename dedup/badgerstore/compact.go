package badgerstore

import (
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// compactAt is the least number of new tables that sets off a compaction.
const compactAt = 8

// treeSize returns the bytes of Badger's tables, and the bytes and number of those above its last level.
func (s *Store) treeSize() (all, upper, upperTables int64) {
	levels := s.db.Levels()
	for _, level := range levels[:len(levels)-1] {
		upper, upperTables = upper+level.Size, upperTables+int64(level.NumTables)
	}
	return upper + levels[len(levels)-1].Size, upper, upperTables
}

// compactIfDue starts a compaction once a fifth of the tree is new. One rewrites
// the tree from its oldest changed event on, so that keeps the cost of a write
// constant. Badger's own compactors are off: they wake every 50 ms for ever, ask
// nobody about free space, and cannot be put under [Store.rewrite].
func (s *Store) compactIfDue() {
	all, _, tables := s.treeSize()
	// Compacting a damaged table can panic where nothing can recover.
	if s.salvage != nil || tables < max(compactAt, all/5/memTableBytes) || time.Now().Before(s.compactAfter) || !s.upkeep.TryLock() {
		return
	}
	s.background.Go(func() {
		defer s.upkeep.Unlock()
		_ = s.compact() // one that fails breaks the store, and one that cannot start only leaves reads slower
	})
}

// compact moves all of the tree into its last level. It needs s.upkeep.
func (s *Store) compact() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	// A part of the tree may be rewritten twice, while the old tables are kept.
	all, _, _ := s.treeSize()
	return s.rewrite(2*all, nil, func() error { return s.db.Flatten(1) })
}

// reclaimTree drops the old versions of records at once. Steady traffic would get to that by itself.
func (s *Store) reclaimTree() error {
	s.discardOldVersions()
	// Dropping a key is the one way to have the memtable flushed.
	if err := s.destroy([][]byte{{tableMeta, 0}}); err != nil {
		return err
	}
	if err := s.compact(); err != nil {
		return err
	}
	if err := s.db.RunValueLogGC(0.5); !errors.Is(err, badger.ErrNoRewrite) {
		return err
	}
	return nil
}
