// Package badgerdb opens Badger so that no state of its files can end the process.
package badgerdb

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
)

// ErrBadBlock is a table that Badger can open, though not all of it can be read.
var ErrBadBlock = errors.New("a block fails its checksum")

// Options returns small, unsynced defaults for a directory that the caller has locked.
func Options(dir string, log *slog.Logger) badger.Options {
	o := badger.DefaultOptions(dir).
		WithLogger(logger{log}).WithBypassLockGuard(true).WithDetectConflicts(false).WithMetricsEnabled(false).
		WithCompression(options.None).WithBlockCacheSize(0).WithChecksumVerificationMode(options.OnBlockRead).
		WithNumMemtables(2).WithValueLogFileSize(1 << 20)
	// Badger builds a dozen tables at once, each in a buffer of twice the table size,
	// which it triples for good if a flushed memtable overflows it. These sizes keep them at 4 MiB.
	o.MemTableSize = 5 << 20
	o.BaseTableSize = 2 << 20
	o.TableSizeMultiplier = 1
	o.ValueThreshold = o.MemTableSize / 8 // a transaction may have 15% of a memtable
	return o
}

// Open calls badger.Open or badger.OpenManaged, and returns no half-built DB: to close one panics.
func Open(open func(badger.Options) (*badger.DB, error), o badger.Options) (db *badger.DB, err error) {
	defer recoverError(&err)
	// A crash can leave an empty log file or two. Each fails one Open, which repairs it.
	for range 3 {
		db, err = open(o)
		if err == nil {
			return db, nil
		}
		if !strings.Contains(err.Error(), z.NewFile.Error()) {
			break
		}
	}
	return nil, err
}

func recoverError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%.200s", fmt.Sprint(cause))
	}
}

// CheckTables reads every table before Badger does, because Badger opens and
// compacts them on its own goroutines, where a panic ends the process.
// The error is [ErrBadBlock] only if nothing worse was found.
func CheckTables(dir string) (worst error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	manifest, err := readManifest(file)
	if err != nil {
		return fmt.Errorf("%s: %w", badger.ManifestFilename, err)
	}
	for id := range manifest.Tables {
		name := table.NewFilename(id, dir)
		err := checkTable(name)
		if err == nil {
			continue
		}
		worst = fmt.Errorf("%s: %w", filepath.Base(name), err)
		if !errors.Is(err, ErrBadBlock) {
			break
		}
	}
	return worst
}

func readManifest(file *os.File) (manifest badger.Manifest, err error) {
	defer recoverError(&err)
	manifest, _, err = badger.ReplayManifestFile(file, 0, badger.Options{})
	return manifest, err
}

func checkTable(name string) (err error) {
	defer recoverError(&err)
	mapped, err := z.OpenMmapFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() {
		// OpenTable closes the file on some failures; the mapping is then gone too.
		if mapped.Fd.Close() == nil {
			_ = z.Munmap(mapped.Data)
		}
	}()
	t, err := table.OpenTable(mapped, table.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	if verify(t) != nil {
		return ErrBadBlock
	}
	return nil
}

func verify(t *table.Table) (err error) {
	defer recoverError(&err)
	return t.VerifyChecksum()
}

// logger passes on Badger's complaints, and not its chatter.
type logger struct{ log *slog.Logger }

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l logger) Warningf(format string, args ...any) {
	l.log.Warn("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (logger) Infof(string, ...any)  {}
func (logger) Debugf(string, ...any) {}
