package badgerstore

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// As the disk fills, the store gives up history first, then new events, and last
// its index files. What it has acknowledged it can always finish.
const (
	// MinReserve is the least free space that new events need, whatever is configured.
	MinReserve = 128 << 20
	// floorBytes is the room that Badger needs for its flushes and compactions. It
	// writes through memory maps, so for it a full disk is not an error but a SIGBUS.
	floorBytes = 96 << 20
	// owedBytes is set aside for each unfinished delivery: its outcome, and its pruning.
	owedBytes = 512
	// Under the floor, the index of a log up to this size moves into memory.
	memoryIndexLogBytes = 2 << 30
)

// freeAge is how long a reading of the free space serves. No disk fills by much in that time.
const freeAge = 5 * time.Millisecond

type freeReading struct {
	bytes int64
	at    time.Time
}

func (s *Store) free() int64 {
	reading := s.freeReading.Load()
	if reading == nil || time.Since(reading.at) > freeAge {
		reading = &freeReading{bytes: diskFree(s.Dir), at: time.Now()}
		s.freeReading.Store(reading)
	}
	return reading.bytes
}

// reserve is the free space that new events must leave.
func (s *Store) reserve() int64 {
	return max(s.MinFreeDisk(), MinReserve) + s.unfinished.Load()*owedBytes
}

func unfinished(totals dedup.Totals) (deliveries int64) {
	for group, n := range totals.Deliveries {
		if !group.State.Finished() {
			deliveries += int64(n)
		}
	}
	return deliveries
}

// requireFree fails unless the disk has needed bytes free.
func (s *Store) requireFree(needed int64) error {
	free := s.free()
	if free >= needed {
		return nil
	}
	return fmt.Errorf("the disk of %s has %s free, under the reserve of %s (min_free_disk, and room to finish the backlog); "+
		"free some space or shorten the retention, and it resumes by itself", s.Dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(max(needed, s.reserve()))))
}

// admit returns why a new event of some bytes cannot be stored, if it cannot.
func (s *Store) admit(bytes int) error {
	if err := cmp.Or(s.unavailable(), s.stalled()); err != nil {
		return err
	}
	return s.requireFree(s.reserve() + int64(bytes))
}

// writable returns why nothing at all may be written to x, if that is so.
func (s *Store) writable(x *index) error {
	if x.inMemory {
		return nil
	}
	return s.requireFree(floorBytes)
}

// indexBelongsInMemory reports whether to do without the index files. To come
// back, it asks for room to spare, so that it does not go back and forth.
func (s *Store) indexBelongsInMemory(isInMemory bool) bool {
	if isInMemory {
		return s.free() < MinReserve+s.log.Size()/4
	}
	return s.free() < floorBytes && s.log.Size() < memoryIndexLogBytes
}

// historyBytes is how much of attempts and saved responses a record may have.
// Each attempt writes the record again, so it must stay small.
func (s *Store) historyBytes() int {
	if s.free() < 2*s.reserve() {
		return 0
	}
	return 32 << 10
}

// trimmed returns e with its history cut to about limit bytes: first the older
// responses go, and then all but the bare last attempt of each delivery.
func trimmed(e *dedup.Event, limit int) *dedup.Event {
	if historySize(e) <= limit {
		return e
	}
	e = e.Clone()
	for i := range e.Deliveries {
		d := &e.Deliveries[i]
		d.Attempts = slices.Clone(d.Attempts)
		for j := range len(d.Attempts) - 1 {
			d.Attempts[j].Response = nil
		}
	}
	if historySize(e) <= limit {
		return e
	}
	for i := range e.Deliveries {
		e.Deliveries[i] = withoutHistory(e.Deliveries[i])
	}
	return e
}

func historySize(e *dedup.Event) (size int) {
	for i := range e.Deliveries {
		for _, attempt := range e.Deliveries[i].Attempts {
			size += 32 + len(attempt.Error) + len(attempt.Response)
		}
	}
	return size
}

func withoutHistory(d dedup.Delivery) dedup.Delivery {
	if len(d.Attempts) > 0 {
		last := d.Attempts[len(d.Attempts)-1]
		last.Response = nil
		d.Attempts = []dedup.Attempt{last}
	}
	return d
}
