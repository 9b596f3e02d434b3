package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// The lengths of the periods that traffic is counted by, as it ages.
const (
	HourStep = time.Minute
	DayStep  = 30 * time.Minute
	WeekStep = 3 * time.Hour
)

// Traffic is counted by the minute for an hour, then by the half hour for a day,
// then by three hours for a week. Only the last hour has tallies, which grow with the queues.
type Traffic struct {
	_ struct{} `cbor:",toarray"`

	Buckets []*Bucket // oldest first, except in what [Monitor.Traffic] returns
}

// Bucket counts the requests and attempts of one period.
type Bucket struct {
	_ struct{} `cbor:",toarray"`

	Start dedup.Time
	// Unused keeps the stored positions. The store itself says what was accepted.
	Unused                     int
	Duplicate, Refused, Failed int
	Tallies                    tallies
}

// Tally counts the attempts of one queue.
type Tally struct {
	_ struct{} `cbor:",toarray"`

	Queue               dedup.Queue
	Attempts, Successes int
}

type tallies map[dedup.Queue]Tally

func (t *tallies) add(tally Tally) {
	if *t == nil {
		*t = tallies{}
	}
	earlier := (*t)[tally.Queue]
	tally.Attempts += earlier.Attempts
	tally.Successes += earlier.Successes
	(*t)[tally.Queue] = tally
}

func (t *Traffic) entries() (count int) {
	for _, b := range t.Buckets {
		count += 1 + len(b.Tallies)
	}
	return count
}

func (t *Traffic) bucket(at time.Time) *Bucket {
	start := dedup.At(at.Truncate(HourStep))
	i, found := slices.BinarySearchFunc(t.Buckets, start, func(b *Bucket, start dedup.Time) int { return cmp.Compare(b.Start, start) })
	if !found {
		t.Buckets = slices.Insert(t.Buckets, i, &Bucket{Start: start})
	}
	return t.Buckets[i]
}

func (t *Traffic) merge(other *Traffic) {
	all := slices.Concat(t.Buckets, other.Buckets)
	t.Buckets = nil
	for _, b := range all {
		start := b.Start.Time()
		age := time.Since(start)
		switch {
		case age > 7*24*time.Hour+WeekStep || age < -25*time.Hour:
		case age > 25*time.Hour:
			t.bucket(start.Truncate(WeekStep)).addCounts(b)
		case age > 61*time.Minute:
			t.bucket(start.Truncate(DayStep)).addCounts(b)
		default:
			t.bucket(start).merge(b)
		}
	}
}

func (b *Bucket) addCounts(other *Bucket) {
	b.Duplicate += other.Duplicate
	b.Refused += other.Refused
	b.Failed += other.Failed
}

func (b *Bucket) merge(other *Bucket) {
	b.addCounts(other)
	for _, tally := range other.Tallies {
		b.Tallies.add(tally)
	}
}

// Tally returns the attempts of a queue.
func (b *Bucket) Tally(queue dedup.Queue) Tally { return b.Tallies[queue] }

// Sum adds up the buckets that start in [from, to).
func (t *Traffic) Sum(from, to time.Time) *Bucket {
	sum := &Bucket{Start: dedup.At(from)}
	for _, b := range t.Buckets {
		if b.Start >= dedup.At(from) && b.Start < dedup.At(to) {
			sum.merge(b)
		}
	}
	return sum
}

// editBucket changes the current minute's counts.
func (m *Monitor) editBucket(how urgency, change func(*Bucket)) {
	m.traffic.edit(func(news, _ *Traffic) urgency {
		change(news.bucket(time.Now()))
		return how
	})
}

// Traffic returns the last week's traffic, for [Traffic.Sum]. It must not be changed.
func (m *Monitor) Traffic() *Traffic {
	stored, unsaved := m.traffic.view()
	return &Traffic{Buckets: slices.Concat(stored.Buckets, unsaved.Buckets)}
}
