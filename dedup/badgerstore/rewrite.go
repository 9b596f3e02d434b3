package badgerstore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/atomicfile"
)

// undoFile is Badger's MANIFEST as it was before a rewrite that has not been confirmed.
const undoFile = "MANIFEST.undo"

// rewrite runs an operation that replaces Badger's tables, and takes it back
// unless the tree still has all that it had, less the keys under dropped. When
// Badger cannot create a table, for want of a file descriptor or for any other
// reason, it deletes the old ones all the same and reports success.
//
// It needs s.upkeep and s.writing, and room is the disk space that the operation may take.
func (s *Store) rewrite(room int64, dropped [][]byte, operation func() error) error {
	if err := cmp.Or(s.writable(0), s.dir.require(floorBytes+room, 0)); err != nil {
		return err
	}
	if err := s.dir.awaitFlushes(); err != nil {
		return err
	}
	if err := s.dir.saveManifest(); err != nil {
		return err
	}
	// Iterators keep the tables and the memtable's log from being deleted.
	txn := s.db.NewTransactionAt(s.version, false)
	before, forReaders := txn.NewIterator(badger.IteratorOptions{}), txn.NewIterator(badger.IteratorOptions{})
	s.resident.keep(s.db.Tables())
	s.readThrough(&oldTree{it: forReaders})

	err := func() (err error) {
		defer recoverDamage(&err)
		if err := s.dir.sync(); err != nil {
			return err
		}
		if err := operation(); err != nil {
			return err
		}
		after := txn.NewIterator(badger.IteratorOptions{})
		defer after.Close()
		if s.resident.keep(s.db.Tables()); !s.sameKeys(before, after, dropped) {
			return errors.New("badger lost a table that it was writing")
		}
		if err := os.Remove(filepath.Join(s.dir.path, undoFile)); err != nil {
			return err
		}
		return s.dir.sync()
	}()
	if s.resident.release(); err != nil {
		// The iterators stay open for good, so that the next open finds the old files.
		return s.fail(fmt.Errorf("a compaction will be taken back, with nothing lost: %w", err))
	}
	s.readThrough(nil)
	forReaders.Close()
	before.Close()
	txn.Discard()
	return s.dir.sync()
}

// readThrough waits out the current readers, and has later ones use old, or Badger itself if that is nil.
func (s *Store) readThrough(old *oldTree) {
	s.open.Lock()
	defer s.open.Unlock()
	s.oldTree = old
}

// sameKeys reports whether two views have the same versions of the same keys, apart from those under dropped.
func (s *Store) sameKeys(before, after *badger.Iterator, dropped [][]byte) bool {
	keys := 0
	after.Rewind()
	for before.Rewind(); before.Valid(); before.Next() {
		if keys++; keys%8192 == 0 {
			s.resident.trim(nil)
		}
		old := before.Item()
		if after.Valid() && bytes.Equal(after.Item().Key(), old.Key()) && after.Item().Version() == old.Version() {
			after.Next()
		} else if !slices.ContainsFunc(dropped, func(prefix []byte) bool { return bytes.HasPrefix(old.Key(), prefix) }) {
			return false
		}
	}
	return !after.Valid()
}

// awaitFlushes returns when one memtable is left, and so the MANIFEST and the tables stay as they are.
func (d *directory) awaitFlushes() error {
	for end := time.Now().Add(10 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if logs, _ := fs.Glob(os.DirFS(d.path), "*.mem"); len(logs) == 1 {
			return nil
		}
	}
	return errors.New("badger cannot flush a memtable; see the log")
}

func (d *directory) saveManifest() error {
	manifest, err := os.ReadFile(filepath.Join(d.path, badger.ManifestFilename))
	if err != nil {
		return err
	}
	file, err := atomicfile.Create(filepath.Join(d.path, undoFile))
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(manifest); err != nil {
		return err
	}
	return file.Commit()
}

// undoRewrite takes back a rewrite that failed or was cut short, and reports whether
// there was one. It deletes the new tables, which may be what filled the disk.
func (d *directory) undoRewrite() (undone bool, _ error) {
	err := os.Rename(filepath.Join(d.path, undoFile), filepath.Join(d.path, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := d.sync(); err != nil {
		return false, err
	}
	kept, err := readManifest(d.path)
	if err != nil {
		return false, err
	}
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if id, isTable := table.ParseFileID(entry.Name()); isTable && !slices.Contains(kept, id) {
			err = errors.Join(err, os.Remove(filepath.Join(d.path, entry.Name())))
		}
	}
	return true, err
}
