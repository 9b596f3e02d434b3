// Package badgerstore is the default [dedup.Store]: a directory that one process
// owns. An append-only log is the truth, and Badger is an index of it that is
// rebuilt on any doubt. docs/architecture.md explains the design.
package badgerstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/batch"
)

const (
	batchWeight = 2 << 20
	// A write that takes this long has outlasted the sender's timeout.
	stallTime = 10 * time.Second
)

var errRebuilding = errors.New("the store is rebuilding its index; it resumes by itself")

// Options configure [Open].
type Options struct {
	// Dir is created if need be.
	Dir string
	// MinFreeDisk returns the free space below which new events are refused.
	MinFreeDisk func() int64
	Log         *slog.Logger
	// Progress, if not nil, is told how far a slow Open has come.
	Progress func(notReady error)

	disk seglog.Disk
}

// Store implements [dedup.Store].
type Store struct {
	Options
	lock         *flock.Flock
	log          *seglog.Log
	damage       *damageLog
	group        *batch.Group[*dedup.Change]
	dispatcher   dispatcher
	changed      batch.Signal
	queueChanged dedup.QueueSignals

	// Take these in this order.
	maintenance sync.Mutex   // for one audit, reclaim or rebuild at a time
	writing     sync.Mutex   // for one writer at a time
	reading     sync.RWMutex // readers share it, so that what they have found stays in place
	// index changes under all three. It is nil only while notReady is set.
	index *index

	settingsMu sync.RWMutex // to change settings needs writing too
	settings   map[string][]byte

	// broken is why the store must be opened again, doubt why its index must be
	// rebuilt, and notReady how that is going.
	broken, doubt, notReady atomic.Pointer[error]

	writingSince   atomic.Pointer[time.Time] // nil between writes
	lastFailure    atomic.Pointer[writeFailure]
	freeReading    atomic.Pointer[freeReading]
	unfinished     atomic.Int64  // deliveries
	damagedSegment atomic.Uint32 // the last that a scan found so
	keptGarbage    int64         // what the last whole reclaim could not free; under maintenance
	spareBytes     int64         // the spare file's size, once it has been written; under writing

	ctx        context.Context // ends with Close
	stop       context.CancelFunc
	doubted    chan struct{}
	background sync.WaitGroup
}

var _ dedup.Store = (*Store)(nil)

// Open opens or creates a store, and upgrades one of an earlier format. If ctx
// ends a rebuild or an upgrade, the next Open goes on with it.
func Open(ctx context.Context, o Options) (*Store, error) {
	if o.disk == nil {
		o.disk = seglog.OS{}
	}
	s := &Store{Options: o, settings: map[string][]byte{}, doubted: make(chan struct{}, 1)}
	s.damage = &damageLog{path: s.path(damageFile), log: o.Log}
	s.dispatcher = dispatcher{claims: map[dedup.Key]uint64{}, queues: map[dedup.Queue]*queue{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.group = batch.NewGroup(batchWeight, (*dedup.Change).Weight, s.commit)
	if err := s.open(ctx); err != nil {
		_ = s.Close() // the first error is the one to tell
		if errors.Is(err, syscall.ENOSPC) {
			err = cmp.Or(s.requireFree(floorBytes), err)
		}
		return nil, fmt.Errorf("store %s: %w", o.Dir, err)
	}
	s.Progress = nil
	s.background.Go(s.maintain)
	s.background.Go(s.scrub)
	s.background.Go(s.watchFiles)
	return s, nil
}

func (s *Store) open(ctx context.Context) error {
	if err := s.lockDirectory(); err != nil {
		return err
	}
	log, incomplete, err := seglog.Open(s.path(logDir), s.disk)
	if err != nil {
		return err
	}
	s.log = log
	incomplete = incomplete || log.LastGap() != 0
	if incomplete {
		s.damage.report(lostEvents)
	}
	s.index, err = s.loadIndex(ctx, incomplete)
	if err != nil {
		return err
	}
	s.markDamaged(log.LastGap()) // or every start would report it again
	s.notReady.Store(nil)
	return s.upgrade(ctx)
}

// unavailable returns why the store cannot be used now, if it cannot.
func (s *Store) unavailable() error {
	if err := cmp.Or(s.broken.Load(), s.notReady.Load()); err != nil {
		return *err
	}
	return nil
}

// stalled fails while a write hangs. A sync cannot be cancelled, so all that can be done is not to queue behind it.
func (s *Store) stalled() error {
	since := s.writingSince.Load()
	if since == nil || time.Since(*since) < stallTime {
		return nil
	}
	return fmt.Errorf("a write to %s has not finished in %s; check the disk, and it resumes by itself", s.Dir, stallTime)
}

// noteError acts on what an error says of the store, and returns it.
func (s *Store) noteError(err error) error {
	switch {
	case errors.Is(err, seglog.ErrDisplaced), errors.Is(err, seglog.ErrUncertain):
		s.broken.CompareAndSwap(nil, new(fmt.Errorf("the store in %s must reopen: %w", s.Dir, err)))
	case errors.Is(err, errIndex) && s.doubt.CompareAndSwap(nil, &err):
		s.notReady.Store(&errRebuilding)
		select {
		case s.doubted <- struct{}{}:
		default:
		}
	}
	return err
}

// withReader runs read while the index, and all that it points to, stays in place.
func (s *Store) withReader(read func(*index) error) error {
	s.reading.RLock()
	defer s.reading.RUnlock()
	if err := s.unavailable(); err != nil {
		return err
	}
	return s.noteError(read(s.index))
}

// Totals implements [dedup.Store].
func (s *Store) Totals(context.Context) (dedup.Totals, error) {
	totals := dedup.NewTotals()
	return totals, s.withReader(func(x *index) error {
		x.mu.Lock()
		defer x.mu.Unlock()
		totals.Add(x.totals)
		return nil
	})
}

// Head implements [dedup.Store].
func (s *Store) Head(context.Context) (head dedup.Head, err error) {
	err = s.withReader(func(x *index) error {
		x.mu.Lock()
		defer x.mu.Unlock()
		head = dedup.Head{Last: x.state.Head, Settled: x.state.Head}
		return nil
	})
	return head, err
}

// Changed implements [dedup.Store].
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

// QueueChanged implements [dedup.Store].
func (s *Store) QueueChanged(queue dedup.Queue) <-chan struct{} { return s.queueChanged.Next(queue) }

// Shared implements [dedup.Store].
func (*Store) Shared() bool { return false }

// Health implements [dedup.Store].
func (s *Store) Health(context.Context) dedup.Health {
	_ = s.noteError(s.log.CheckInPlace()) // Refusing has it
	return dedup.Health{
		Size: s.size(), Free: s.free(), Reserve: s.reserve(),
		Refusing: s.refusing(), Broken: s.broken.Load() != nil, Damage: s.damage.list(),
	}
}

// Close implements [dedup.Store].
func (s *Store) Close() (err error) {
	s.stop()
	s.group.Close()
	s.background.Wait()
	s.maintenance.Lock()
	defer s.maintenance.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	broken := s.broken.Swap(&batch.ErrClosed)
	if broken == &batch.ErrClosed {
		return nil
	}

	displaced := broken != nil && errors.Is(*broken, seglog.ErrDisplaced)
	x := s.takeIndex()
	switch {
	case x == nil:
	case displaced || s.doubt.Load() != nil:
		x.discard()
	default:
		err = s.closeIndex(x)
	}
	if displaced {
		s.damage.report("its directory was deleted or replaced while in use, and the events that were in it are not in this one; " +
			"put them back with: caddy bonafide restore --merge, and " + findLost)
	}
	if s.log != nil {
		s.log.Close()
	}
	if s.lock != nil {
		_ = s.lock.Close()
	}
	s.changed.Fire()
	s.queueChanged.FireAll()
	return err
}

// takeIndex leaves the store without an index, once no reader has it.
func (s *Store) takeIndex() *index {
	s.reading.Lock()
	defer s.reading.Unlock()
	x := s.index
	s.index = nil
	return x
}
