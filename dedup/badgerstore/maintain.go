package badgerstore

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	// A disk that is full for less than this many seconds is waited out.
	fullSeconds = 3
	// Audits and scrubs rest this many times as long as they work.
	restFactor = 30
	// fileCheckInterval is the least time between two looks at the log's files.
	fileCheckInterval = 2 * time.Second
)

// maintain keeps the index sound, and where there is room for it, until the store closes.
func (s *Store) maintain() {
	misplaced := 0
	audits := auditSchedule{tables: s.index.newestTable(), last: time.Now()} // opening was one
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.doubted:
		case <-ticker.C:
		}
		if s.noteError(s.log.CheckInPlace()) != nil || s.broken.Load() != nil {
			return
		}
		s.retryFailedWrite()
		x := s.index // only this goroutine changes it now
		misplaced++
		if x != nil && x.inMemory == s.indexBelongsInMemory(x.inMemory) {
			misplaced = 0
		}
		switch {
		case x == nil || s.doubt.Load() != nil || misplaced >= fullSeconds:
			s.replaceIndex()
		case s.maintenance.TryLock():
			audits.runIfDue(x, func() { _ = s.audit(s.ctx, func(uint64, digest) {}) }) // a failure sets the doubt
			s.maintenance.Unlock()
		}
	}
}

// auditSchedule has an audit follow each flush or compaction, as far as time allows, and else once an hour.
type auditSchedule struct {
	tables          [2]uint64
	last, notBefore time.Time
}

func (a *auditSchedule) runIfDue(x *index, audit func()) {
	tables, start := x.newestTable(), time.Now()
	if start.Before(a.notBefore) || (tables == a.tables && start.Sub(a.last) < time.Hour) {
		return
	}
	audit()
	a.tables = tables
	a.last = start
	a.notBefore = start.Add(restFactor * time.Since(start))
}

// audit checks the index as it is now, and calls visit for each event. It needs s.maintenance.
func (s *Store) audit(ctx context.Context, visit func(uint64, digest)) error {
	s.writing.Lock()
	unlock := sync.OnceFunc(s.writing.Unlock)
	defer unlock()
	if err := s.unavailable(); err != nil {
		return err
	}
	want := s.index.state
	return s.noteError(s.index.view(func(v view) error {
		unlock()
		got, err := v.audit(ctx, visit)
		if err == nil && got != want {
			err = indexError("it has lost its latest entries")
		}
		return err
	}))
}

// replaceIndex rebuilds the index. Claims and leases stay, and their owners wait, so nothing is sent twice.
func (s *Store) replaceIndex() {
	s.notReady.Store(&errRebuilding)
	s.maintenance.Lock()
	defer s.maintenance.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	if old := s.takeIndex(); old != nil {
		old.discard()
	}
	if doubt := s.doubt.Swap(nil); doubt != nil {
		s.damage.reportIndex(*doubt)
	}
	x, err := s.rebuild(s.ctx, s.indexBelongsInMemory(false))
	if err != nil {
		s.notReady.Store(new(fmt.Errorf("the store cannot rebuild its index, and will try again: %w", err)))
		return
	}
	s.dispatcher.forgetKeys()
	s.reading.Lock()
	s.index = x
	s.notReady.Store(nil)
	s.reading.Unlock()
	s.Log.Info("the store's index is rebuilt")
	s.changed.Fire()
	s.queueChanged.FireAll()
}

// watchFiles notices a job that clears out *.log files. A segment that is deleted
// can be read for as long as it is open, so its events are saved at once.
func (s *Store) watchFiles() {
	for rest := time.Duration(0); sleep.For(s.ctx, max(rest, fileCheckInterval)); {
		start := time.Now()
		harmed := s.checkFiles()
		rest = restFactor * time.Since(start)
		if harmed {
			_ = s.Reclaim(s.ctx, 0) // the next look tries again
		}
	}
}

func (s *Store) checkFiles() (harmed bool) {
	for _, segment := range s.log.Segments() {
		displaced, cut := s.log.Check(segment)
		switch {
		case !displaced && !cut:
			continue
		case s.noteError(s.log.CheckInPlace()) != nil:
			return false // the store must reopen
		case cut:
			s.damage.report(lostEvents)
		default:
			s.damage.report(deletedSegment)
		}
		s.markDamaged(segment.Number)
		harmed = true
	}
	return harmed
}

// scrub reads the whole log at the start and then daily, so that damage is found
// while the index and the sender can still make it good.
func (s *Store) scrub() {
	for {
		for _, segment := range s.log.Segments() {
			start := time.Now()
			s.scrubSegment(segment)
			if !sleep.For(s.ctx, restFactor*time.Since(start)) {
				return
			}
		}
		if !sleep.For(s.ctx, 24*time.Hour) {
			return
		}
	}
}

func (s *Store) scrubSegment(segment seglog.Segment) {
	var vaults []int64
	damaged, err := s.log.Scan(segment, func(found seglog.Entry) error {
		if s.log.VaultDamaged(found) {
			vaults = append(vaults, found.Location.At.Offset)
		}
		return nil
	})
	if err != nil {
		s.damage.report(fmt.Sprintf("its log cannot be read (%v); check the disk", err))
	}
	s.reportSegment(segment, append(damaged, vaults...))
}
