package badgerstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

const (
	// A segment is full at this size or age. The size is the room that reclaiming
	// needs, and the age is how long an expired payload can outlast its retention.
	segmentBytes = 32 << 20
	segmentTime  = 8 * time.Hour

	// claimRetryTime ends before the sender gives up, at 10 s.
	claimRetryTime = 8 * time.Second
	// restoredHistoryBytes keeps a record out of Badger's value log.
	restoredHistoryBytes = 256 << 10
)

// Apply implements [dedup.Store].
func (s *Store) Apply(_ context.Context, changes ...*dedup.Change) error {
	if len(changes) == 1 && changes[0].Ticket.IsClaim() {
		return s.applyClaimed(changes[0])
	}
	bytes := 0
	for _, change := range changes {
		bytes += len(change.Payload)
	}
	if bytes > 0 {
		if err := s.admit(bytes); err != nil {
			return err
		}
	}
	return s.group.Do(changes...)
}

// applyClaimed waits out a brief fault. The event was admitted when it was
// claimed, and the app has it by now: to fail is to have it sent again.
func (s *Store) applyClaimed(change *dedup.Change) error {
	start := time.Now()
	err := s.group.Do(change)
	for err != nil && s.broken.Load() == nil && time.Since(start) < claimRetryTime && sleep.For(s.ctx, 50*time.Millisecond) {
		err = s.group.Do(change)
	}
	if err != nil {
		s.dispatcher.release(change)
	}
	return err
}

// pendingWrite is a change to an event on its way to the log and the index.
type pendingWrite struct {
	before *record
	after  *dedup.Event
	// entry is nil if the log need not know.
	entry *entry
	// withVault is true if after's vault, and the payload, go with the entry.
	withVault bool
	payload   []byte
}

// commit makes a batch durable in the log, and only then lets anyone see it.
func (s *Store) commit(changes []*dedup.Change) error {
	return s.withWriter(func(x *index) error {
		writes, stored, err := s.plan(x, changes)
		if err != nil {
			return err
		}
		steps, err := s.write(x, s.prepare(writes, stored))
		if err != nil {
			return err
		}
		s.dispatcher.update(steps, changes)
		s.changed.Fire()
		s.queueChanged.Fire(dedup.QueuesOfBatch(changes, writes)...)
		return nil
	})
}

// withWriter runs write while nothing else changes the store.
func (s *Store) withWriter(write func(*index) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.unavailable(); err != nil {
		return err
	}
	if err := s.writable(s.index); err != nil {
		return err
	}
	s.writingSince.Store(new(time.Now()))
	defer s.writingSince.Store(nil)
	return s.noteError(write(s.index))
}

// plan runs a batch's edits. It also returns the records that they started from, by seq.
func (s *Store) plan(x *index, changes []*dedup.Change) (writes []*dedup.Write, stored map[uint64]*record, err error) {
	stored = s.dispatcher.check(changes)
	head := x.state.Head
	err = x.view(func(v view) error {
		writes, err = dedup.Plan(changes, &head, func(change *dedup.Change) (*dedup.Event, error) {
			if r := stored[change.Seq]; r != nil {
				return r.Event, nil
			}
			r, err := v.recordFor(change)
			if r == nil {
				return nil, err
			}
			stored[r.Event.Seq] = r
			return r.Event, s.loadVault(r)
		})
		return err
	})
	return writes, stored, err
}

// prepare decides what the log and the index keep of each write.
func (s *Store) prepare(writes []*dedup.Write, stored map[uint64]*record) (pending []pendingWrite) {
	historyBytes := s.historyBytes()
	for _, w := range writes {
		if w.Event() == nil {
			continue
		}
		p := pendingWrite{before: stored[w.Event().Seq], entry: entryFor(w), withVault: w.NewVault() != nil, payload: w.Payload}
		switch {
		case w.Before == nil:
			p.after = trimmed(w.After, restoredHistoryBytes)
		case w.After != nil:
			p.after = trimmed(w.After, historyBytes)
		}
		pending = append(pending, p)
	}
	return pending
}

func (v view) recordFor(change *dedup.Change) (*record, error) {
	switch {
	case change.Ticket.IsLease():
		return v.pointedTo(change.Seq) // or a success would go unrecorded
	case change.Seq != 0:
		return v.record(change.Seq)
	default:
		return v.find(change.Key)
	}
}

// write needs s.writing.
func (s *Store) write(x *index, writes []pendingWrite) ([]step, error) {
	if len(writes) == 0 {
		return nil, nil
	}
	var frames []seglog.Frame
	for _, w := range writes {
		if w.entry == nil {
			continue
		}
		frame := w.entry.frame()
		if w.withVault {
			frame.Vault = codec.Encode(&w.after.Vault)
			frame.Payload = w.payload
		}
		frames = append(frames, frame)
	}
	locations, err := s.append(x, frames...)
	if err != nil {
		return nil, err
	}
	steps := make([]step, len(writes))
	var head uint64
	for i, w := range writes {
		var at seglog.Location
		if w.entry != nil {
			at = locations[0]
			locations = locations[1:]
		}
		steps[i] = step{before: w.before, after: recordAfter(w.before, w.after, w.entry, at), deduplicated: w.before == nil}
		if w.after != nil {
			head = max(head, w.after.Seq)
		}
	}
	if err := s.updateIndex(x, steps, s.log.End(), head); err != nil {
		return nil, indexError(err) // it is behind the log now
	}
	return steps, nil
}

// updateIndex wipes the vaults that steps leave behind, and then moves the index on.
// In that order, whatever a crash interrupts is done again at the next start.
func (s *Store) updateIndex(x *index, steps []step, applied seglog.Position, head uint64, alsoWipe ...seglog.Location) error {
	wipe := alsoWipe
	for _, step := range steps {
		if step.dropsVault() {
			wipe = append(wipe, step.before.Location)
		}
	}
	if len(wipe) > 0 {
		// A reader that saw the old record and the wiped vault would take that for damage.
		s.reading.Lock()
		defer s.reading.Unlock()
		if err := s.log.Wipe(wipe); err != nil {
			return err
		}
	}
	if err := x.apply(steps, applied, head); err != nil {
		return err
	}
	s.unfinished.Store(x.unfinished)
	return nil
}

func (s step) dropsVault() bool {
	return s.before != nil && s.before.Location.VaultBytes > 0 && (s.after == nil || s.after.Location != s.before.Location)
}

// append needs s.writing.
func (s *Store) append(x *index, frames ...seglog.Frame) (locations []seglog.Location, err error) {
	if len(frames) == 0 {
		return nil, nil
	}
	err = s.readySegment(x)
	if err == nil {
		locations, err = s.appendToLog(frames)
	}
	s.noteWrite(frames, err)
	return locations, err
}

// readySegment leaves the log with a last segment that has begun, and is not full.
func (s *Store) readySegment(x *index) error {
	last := s.log.Last()
	if last.Size >= segmentBytes || time.Since(last.Started).Abs() >= segmentTime {
		if err := s.roll(x); err != nil {
			return err
		}
	}
	return s.beginSegment(x)
}

// roll leaves no empty segment behind, so that a start can tell one that has been emptied.
func (s *Store) roll(x *index) error {
	if err := s.beginSegment(x); err != nil && !errors.Is(err, seglog.ErrDeleted) {
		return err
	}
	return s.log.Roll(0)
}

// beginSegment starts an empty segment with the head and every setting, so that no older one is needed for those.
func (s *Store) beginSegment(x *index) error {
	if s.log.Last().Size > 0 {
		return nil
	}
	frames := []seglog.Frame{entry{Head: x.state.Head}.frame()}
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		frames = append(frames, entry{Setting: name, Value: s.settings[name]}.frame())
	}
	_, err := s.appendToLog(frames)
	return err
}

// Settings implements [dedup.Store].
func (s *Store) Settings(_ context.Context, prefix string) (map[string][]byte, error) {
	s.settingsMu.RLock()
	defer s.settingsMu.RUnlock()
	found := map[string][]byte{}
	for name, value := range s.settings {
		if strings.HasPrefix(name, prefix) {
			found[name] = value
		}
	}
	return found, nil
}

// Setting implements [dedup.Store].
func (s *Store) Setting(_ context.Context, name string) ([]byte, error) {
	s.settingsMu.RLock()
	defer s.settingsMu.RUnlock()
	return s.settings[name], nil
}

// EditSetting implements [dedup.Store].
func (s *Store) EditSetting(_ context.Context, name string, edit func([]byte) []byte) error {
	if err := cmp.Or(s.unavailable(), s.stalled()); err != nil {
		return err // rather than wait for a rebuild or the disk
	}
	return s.withWriter(func(x *index) error {
		logged := entry{Setting: name, Value: edit(s.settings[name])}
		if _, err := s.append(x, logged.frame()); err != nil {
			return err
		}
		s.setSetting(logged)
		s.changed.Fire()
		s.queueChanged.Fire(dedup.QueuesOfSetting(name)...)
		return nil
	})
}

func (s *Store) setSetting(logged entry) {
	s.settingsMu.Lock()
	defer s.settingsMu.Unlock()
	if logged.Value == nil {
		delete(s.settings, logged.Setting)
	} else {
		s.settings[logged.Setting] = logged.Value
	}
}
