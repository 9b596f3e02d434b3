package badgerstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/format2"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

const (
	formatVersion = 3
	// formatFile is empty, so that no flipped bit can change the version.
	formatFile = "FORMAT-%d"
	lockFile   = "OWNER"
	logDir     = "log"
	indexDir   = "index"
)

var errInUse = errors.New("another process has it open; stop that one, or use another directory (a command reaches a running gateway without --store)")

// Exists reports whether dir has a store.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, logDir))
	return err == nil || format2.Exists(dir)
}

// Owner describes a file that belongs to the user of the store in dir, or else dir itself, which may be a volume's root.
func Owner(dir string) (fs.FileInfo, error) {
	if info, err := os.Stat(filepath.Join(dir, lockFile)); err == nil {
		return info, nil
	}
	return os.Stat(dir)
}

// lockDirectory creates and locks the store's directory. It leaves the mode of
// one that exists, which may be a volume's root: the data is in private folders below.
func (s *Store) lockDirectory() error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	s.lock = flock.New(s.path(lockFile))
	locked, err := s.lock.TryLock()
	if err != nil {
		return err
	}
	if !locked {
		return errInUse
	}
	version, err := s.storedVersion()
	if err != nil {
		return err
	}
	if err := codec.CheckFormat("it", version, formatVersion); err != nil {
		return err
	}
	if _, err := os.Stat(s.path(logDir)); version != 0 && errors.Is(err, fs.ErrNotExist) {
		s.damage.report(lostEvents)
	}
	if err := os.MkdirAll(s.path(logDir), 0o700); err != nil {
		return err
	}
	_ = s.disk.SyncDir(filepath.Dir(s.Dir)) // the directory may be new, and its parent not ours to read
	return s.disk.SyncDir(s.Dir)
}

func (s *Store) path(names ...string) string { return filepath.Join(slices.Insert(names, 0, s.Dir)...) }

// storedVersion is zero for a new store, and for one that is not yet upgraded.
func (s *Store) storedVersion() (newest int, err error) {
	entries, err := os.ReadDir(s.Dir)
	for _, entry := range entries {
		var version int
		_, _ = fmt.Sscanf(entry.Name(), formatFile, &version)
		newest = max(newest, version)
	}
	return newest, err
}

func (s *Store) markVersion() error {
	if err := os.WriteFile(s.path(fmt.Sprintf(formatFile, formatVersion)), nil, 0o600); err != nil {
		return err
	}
	return s.disk.SyncDir(s.Dir)
}

// size is the space that the store's files take.
func (s *Store) size() (total int64) {
	_ = filepath.WalkDir(s.Dir+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // files come and go
		}
		if info, err := entry.Info(); err == nil {
			total += allocated(info)
		}
		return nil
	})
	return total
}
