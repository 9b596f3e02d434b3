// Package badgerstore is the default [dedup.Store]: a Badger directory that one
// process holds. Claims and leases live in memory, since they end with the
// process that had them.
package badgerstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

const (
	// Badger pools eight buffers for building tables, each of twice tableBytes, and
	// triples any that overflows. They hold a flushed memtable, and a table of the
	// catalog's blocks as long as each of those fits in one of Badger's.
	memTableBytes   = 5 << 19
	tableBytes      = 2 << 20
	tableBlockBytes = 8 << 10
	// Values from this size up go to the value log. Only the record of an event
	// that has failed at many destinations is that large.
	valueThreshold = 64 << 10
	valueLogBytes  = 8 << 20
	batchWeight    = 2 << 20
)

// Options configure [Open].
type Options struct {
	// Dir is created if need be.
	Dir string
	// MinFreeDisk returns the free space below which new events are refused.
	MinFreeDisk func() int64
	Log         *slog.Logger
}

// Store implements [dedup.Store].
type Store struct {
	db       *badger.DB
	dir      *directory
	journal  *journal
	payloads *payloadFiles
	resident resident
	damage   *damageLog
	group    *batch.Group[*dedup.Change]
	changed  batch.Signal
	// salvage, if set, is the damage that keeps the store from taking new events.
	salvage      error
	compactAfter time.Time
	broken       atomic.Pointer[error]

	// Take locks in this order.
	upkeep     sync.Mutex   // one purge, reclaim or compaction at a time
	keptDead   int64        // bytes of the payload files that the last reclaim left dead
	journaling sync.Mutex   // one batch at a time; its holder may read catalog and current without mu
	joined     bytes.Buffer // its buffer for payloads
	writing    sync.Mutex   // one Badger transaction at a time; its holder may read version and settings without mu
	open       sync.RWMutex // read-held for the life of each read transaction
	oldTree    *oldTree     // not nil until a rewrite is confirmed
	closed     bool
	mu         sync.Mutex // guards what follows

	// version is that of the last durable commit. Badger's own timestamps would
	// make each new reader wait for the fsync in progress.
	version uint64
	// current is being journaled, and frozen, if not nil, is going into Badger.
	current, frozen *generation
	catalog         catalog
	settings        map[string][]byte
	claims          map[dedup.Key]uint64
	queues          map[dedup.Queue]*queue
	token           uint64
	recent          recent

	used       chan struct{}
	stop       context.CancelFunc
	background sync.WaitGroup
}

var _ dedup.Store = (*Store)(nil)

// unclosed has, by directory, each Badger that a full disk kept from closing. It still holds the lock.
var unclosed sync.Map

// Exists reports whether dir holds a store.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, badger.ManifestFilename))
	return err == nil
}

// Open opens or creates a store.
func Open(o Options) (*Store, error) {
	s, err := open(o)
	if err != nil {
		if strings.Contains(err.Error(), "Cannot acquire directory lock") {
			err = errInUse
		}
		return nil, fmt.Errorf("store %s: %w", o.Dir, err)
	}
	return s, nil
}

func open(o Options) (_ *Store, err error) {
	if _, err := os.Stat(filepath.Join(o.Dir, "JOURNAL-0")); err == nil {
		return nil, errors.New("a build from before the first release wrote it; run backup with that build, and restore into a new directory with this one")
	}
	dir, err := openDirectory(o.Dir, o.MinFreeDisk)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dir: dir, damage: &damageLog{path: filepath.Join(o.Dir, damageFile), log: o.Log}, catalog: newCatalog(),
		payloads: newPayloadFiles(dir), resident: resident{dir: o.Dir},
		settings: map[string][]byte{}, claims: map[dedup.Key]uint64{}, queues: map[dedup.Queue]*queue{},
		used: make(chan struct{}, 1),
	}
	defer func() {
		if err != nil {
			if s.db != nil {
				_ = s.db.Close()
			}
			s.closeFiles()
		}
	}()
	defer recoverDamage(&err)
	if undone, err := dir.undoRewrite(); err != nil {
		return nil, err
	} else if undone {
		s.compactAfter = time.Now().Add(time.Minute) // its cause may last
	}
	if err := dir.require(floorBytes, 0); err != nil {
		return nil, err
	}
	if db, found := unclosed.LoadAndDelete(o.Dir); found {
		_ = db.(*badger.DB).Close() // there is room now, and its log has everything
	}
	if s.journal, err = openJournal(o.Dir); err != nil {
		return nil, err
	}

	config := badger.DefaultOptions(o.Dir).
		WithSyncWrites(true).WithVerifyValueChecksum(true).WithDetectConflicts(false).WithMetricsEnabled(false).
		WithLogger(logger{o.Log, s}).
		WithMemTableSize(memTableBytes).WithNumMemtables(2).WithNumCompactors(0).
		WithBaseTableSize(tableBytes).WithBlockSize(tableBlockBytes).
		WithMaxLevels(3).WithBaseLevelSize(24 << 20).WithNumLevelZeroTables(1).WithNumLevelZeroTablesStall(1 << 20).
		WithValueThreshold(valueThreshold).WithValueLogFileSize(valueLogBytes).
		WithCompression(options.None).WithBlockCacheSize(0) // sealed bytes do not compress
	config.TableSizeMultiplier = 1
	if s.salvage, err = checkTables(o.Dir); err != nil {
		return nil, err
	}
	// A crash can leave an empty log file or two. Each fails one Open, which repairs it.
	for range 3 {
		if s.db, err = badger.OpenManaged(config); err == nil || !strings.Contains(err.Error(), "Create a new file") {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	s.version = s.db.MaxVersion()
	if err := s.load(); err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	s.stop, s.group = stop, batch.NewGroup(batchWeight, (*dedup.Change).Weight, s.commit)
	s.background.Go(func() { s.tend(ctx) })
	return s, nil
}

func (s *Store) load() error {
	var (
		format, head uint64
		applied      mark
	)
	err := s.read(func(r reader) error {
		if err := get(r, formatKey, &format); err != nil {
			return err
		}
		if err := dedup.CheckFormat("it", int(format), layoutVersion); err != nil {
			return err
		}
		_ = get(r, headKey, &head)       // if damaged, the witness serves
		_ = get(r, appliedKey, &applied) // if damaged, the journal is applied again
		err := r.scan([]byte{tableSetting}, func(key, value []byte) error {
			s.settings[string(key[1:])] = append([]byte(nil), value...)
			return nil
		})
		return errors.Join(err, r.loadCatalog(&s.catalog))
	})
	if errors.Is(err, dedup.ErrDamaged) {
		s.salvage = salvageError(err)
		err = s.rebuildCatalog()
	}
	if err != nil {
		return err
	}
	s.catalog.head = max(s.catalog.head, head)
	if err := s.recover(applied); err != nil {
		return err
	}
	if witnessed := s.dir.witnessed(); witnessed > s.catalog.head {
		s.damage.report(lostEvents)
		s.catalog.head = witnessed
	}
	if s.salvage != nil {
		s.damage.log.Error("the store takes no new events", "error", s.salvage)
	}
	return s.write(func(w *writer) {
		format := uint64(layoutVersion)
		w.set(formatKey, dedup.Encode(&format))
		w.set(headKey, dedup.Encode(&s.catalog.head))
	}, func() {})
}

// Census implements [dedup.Store].
func (s *Store) Census(context.Context) (counts []dedup.Count, head uint64, err error) {
	err = s.view(true, func(r reader) error {
		for number, events := range s.catalog.counts {
			if number > 0 && events > 0 {
				counts = append(counts, dedup.Count{Class: s.catalog.classes[number], Events: events})
			}
		}
		head = r.head
		return nil
	})
	return counts, head, err
}

// Settings implements [dedup.Store].
func (s *Store) Settings(_ context.Context, prefix string) (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	settings := maps.Clone(s.settings)
	maps.DeleteFunc(settings, func(name string, _ []byte) bool { return !strings.HasPrefix(name, prefix) })
	return settings, nil
}

// Changed implements [dedup.Store].
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

// Health implements [dedup.Store].
func (s *Store) Health(context.Context) dedup.Health {
	return dedup.Health{
		Size: s.dir.size(), Free: s.dir.freeBytes(0), Reserve: s.dir.reserve(),
		Refusing: s.admit(), Broken: s.broken.Load() != nil, Damage: s.damage.list(),
	}
}

// admit returns why a new event cannot be stored, if it cannot.
func (s *Store) admit() error {
	return cmp.Or(s.writable(freeMaxAge), s.salvage, s.dir.require(s.dir.reserve(), freeMaxAge))
}

// Close implements [dedup.Store].
func (s *Store) Close() error {
	s.group.Close()
	s.stop()
	s.background.Wait()
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	_ = s.flush() // or the next open does it
	s.writing.Lock()
	defer s.writing.Unlock()
	s.open.Lock()
	defer s.open.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.changed.Fire()
	defer s.closeFiles()
	if err := s.dir.require(2*memTableBytes, 0); err != nil {
		// Closing writes a table through a memory map, which on a full disk kills
		// the process. Every commit is in the log, and the next open replays it.
		unclosed.Store(s.dir.path, s.db)
		return fmt.Errorf("left unclosed, with nothing lost: %w", err)
	}
	if s.salvage == nil && s.broken.Load() == nil {
		return s.db.Close()
	}
	// A panic over bad bytes can leave one of Badger's locks held for good, and a flush that fails is tried for ever.
	closed := make(chan error, 1)
	go func() { closed <- s.db.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(3 * time.Second):
		return errors.New("the store did not close, and nothing more is lost; restart Caddy")
	}
}

func (s *Store) closeFiles() {
	s.dir.close()
	s.payloads.close()
	if s.journal != nil {
		s.journal.close()
	}
}
