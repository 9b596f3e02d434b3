package badgerstore

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// purgeBatch bounds the events of one pass, since Badger compares every key that
// it rewrites with every prefix, and writes wait meanwhile.
const purgeBatch = 256

// Purge implements [dedup.Store]. A deleted value stays in Badger's tables
// until a compaction happens to meet it; only DropPrefix rewrites them all.
func (s *Store) Purge(ctx context.Context) error {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	if err := s.failure(); err != nil {
		return err
	}
	if err := s.flush(); err != nil { // the journal has had their keys too
		return err
	}
	for ctx.Err() == nil {
		var keys [][]byte
		err := s.read(func(r reader) error {
			return r.scan([]byte{tableToPurge}, func(key, _ []byte) error {
				if len(key) != len(numberKey(tableToPurge, 0)) {
					return nil // left by an interrupted destroy, and dropped with its marker
				}
				if keys = append(keys, bytes.Clone(key), numberKey(tableVault, lastNumber(key))); len(keys) == 2*purgeBatch {
					return errStop
				}
				return nil
			})
		})
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := s.destroy(keys); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// destroy removes every version of some keys from every file: all of them or, after a crash, none. It needs s.upkeep.
func (s *Store) destroy(keys [][]byte) error {
	if s.salvage != nil {
		return s.salvage
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	// DropPrefix skips a prefix that has no live key.
	err := s.writeLocked(func(w *writer) {
		for _, key := range keys {
			w.set(append(slices.Clip(key), 0xff), nil)
		}
	}, func() {})
	if err != nil {
		return err
	}
	all, upper, _ := s.treeSize()
	return s.rewrite(2*upper+min(all, int64(len(keys))*tableBytes), keys, func() error { return s.drop(keys) })
}

func (s *Store) drop(keys [][]byte) error {
	// A reader would keep the old files on disk.
	s.open.Lock()
	defer s.open.Unlock()
	if err := s.db.DropPrefix(keys...); err != nil {
		return err
	}
	// DropPrefix reports success even if its last compaction failed.
	txn := s.db.NewTransactionAt(s.version, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{AllVersions: true})
	defer it.Close()
	for _, key := range keys {
		if it.Seek(key); it.ValidForPrefix(key) {
			return fmt.Errorf("badger left a key of table %q in place", key[0])
		}
	}
	return nil
}
