package monitor

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	// mostNames bounds a [Counts].
	mostNames = 8
	// streakLife is how long a streak that nothing touches is kept. It bounds expect_every.
	streakLife = 400 * 24 * time.Hour
)

// Counts tallies names, such as an app's answers. Past a few, new ones are not counted.
type Counts map[string]int

// Add counts a name n times.
func (c *Counts) Add(name string, n int) {
	if *c == nil {
		*c = Counts{}
	}
	if name != "" && (len(*c) < mostNames || (*c)[name] > 0) {
		(*c)[name] += n
	}
}

// Ranked returns the names, commonest first.
func (c Counts) Ranked() []string {
	return slices.SortedFunc(maps.Keys(c), func(a, b string) int { return cmp.Or(cmp.Compare(c[b], c[a]), cmp.Compare(a, b)) })
}

// Commonest is empty if nothing was counted.
func (c Counts) Commonest() string {
	if len(c) == 0 {
		return ""
	}
	return c.Ranked()[0]
}

// Streak is what has gone wrong with something since it last went right.
type Streak struct {
	// EndedAt is when it last went right; zero if it never has.
	EndedAt dedup.Time `cbor:"1,keyasint,omitempty"`

	Count  int        `cbor:"2,keyasint,omitempty"`
	Since  dedup.Time `cbor:"3,keyasint,omitempty"`
	LastAt dedup.Time `cbor:"4,keyasint,omitempty"`
	Causes Counts     `cbor:"5,keyasint,omitempty"`
	Types  Counts     `cbor:"6,keyasint,omitempty"`
}

// Add counts one more failure. cause and eventType may be empty.
func (s *Streak) Add(at dedup.Time, cause, eventType string) {
	s.Count++
	s.Since = min(cmp.Or(s.Since, at), at)
	s.LastAt = max(s.LastAt, at)
	s.Causes.Add(cause, 1)
	s.Types.Add(eventType, 1)
}

// merge joins what two nodes, or two periods, saw.
func (s *Streak) merge(other *Streak) {
	parts := []Streak{*s, *other}
	*s = Streak{EndedAt: max(s.EndedAt, other.EndedAt)}
	for _, part := range parts {
		if part.Count == 0 || part.LastAt < s.EndedAt {
			continue
		}
		if part.Since < s.EndedAt {
			// Only its last failure is sure to have come after the end.
			part.Count = 1
			part.Since = part.LastAt
		}
		s.Count += part.Count
		s.Since = min(cmp.Or(s.Since, part.Since), part.Since)
		s.LastAt = max(s.LastAt, part.LastAt)
		for cause, n := range part.Causes {
			s.Causes.Add(cause, n)
		}
		for eventType, n := range part.Types {
			s.Types.Add(eventType, n)
		}
	}
}

// Topic is the kind of thing that a streak is about.
type Topic string

// The topics, with what names one, what adds to its streak, and what ends that.
const (
	Attempts    Topic = "attempts"    // a queue; a failed attempt; a success
	Unverified  Topic = "unverified"  // an endpoint; a refusal for signature or clock; a verified request
	Unstored    Topic = "unstored"    // an endpoint; a 503; a verified request with another answer
	Unmatched   Topic = "unmatched"   // a filter; an event that it ignores; one that it matches
	Untyped     Topic = "untyped"     // a filter; an event ignored for want of a type; one with a type
	Unsent      Topic = "unsent"      // a notify or heartbeat URL; a failed call; a good one
	Configured  Topic = "configured"  // an endpoint; its first start
	Outstanding Topic = "outstanding" // a problem; its first appearance; its clearing
)

// streakRecord has streaks by topic and name.
type streakRecord struct {
	ByKey map[string]*Streak `cbor:"1,keyasint"`
}

func streakKey(topic Topic, name string) string { return string(topic) + " " + name }

// of adds the streak if it is missing.
func (r *streakRecord) of(key string) *Streak {
	if r.ByKey == nil {
		r.ByKey = map[string]*Streak{}
	}
	if r.ByKey[key] == nil {
		r.ByKey[key] = new(Streak)
	}
	return r.ByKey[key]
}

func (r *streakRecord) entries() int { return len(r.ByKey) }

func (r *streakRecord) merge(other *streakRecord) {
	for key, streak := range other.ByKey {
		r.of(key).merge(streak)
	}
	now := time.Now()
	maps.DeleteFunc(r.ByKey, func(key string, streak *Streak) bool { return streak.expired(key, now) })
}

func (s *Streak) expired(key string, now time.Time) bool {
	life := streakLife
	if s.Count == 0 && strings.HasPrefix(key, string(Outstanding)) {
		life = time.Hour // long enough for every node to learn that it ended
	}
	return now.Sub(max(s.EndedAt, s.LastAt).Time()) > life
}

// Streaks is what all nodes had seen at one moment.
type Streaks struct {
	stored, unsaved *streakRecord
	at              time.Time
}

// Streaks copies only what has not been saved yet.
func (m *Monitor) Streaks() *Streaks {
	stored, unsaved := m.streaks.view()
	return &Streaks{stored: stored, unsaved: unsaved, at: time.Now()}
}

// Of returns the zero value for a streak that is not known.
func (s *Streaks) Of(topic Topic, name string) (streak Streak) {
	key := streakKey(topic, name)
	for _, part := range []*Streak{s.stored.ByKey[key], s.unsaved.ByKey[key]} {
		if part != nil && !part.expired(key, s.at) {
			streak.merge(part)
		}
	}
	return streak
}

// Running returns the names of a topic's streaks that have not ended.
func (s *Streaks) Running(topic Topic) (names []string) {
	prefix := streakKey(topic, "")
	for _, record := range []*streakRecord{s.stored, s.unsaved} {
		for key := range record.ByKey {
			if name, found := strings.CutPrefix(key, prefix); found && s.Of(topic, name).Count > 0 {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Extend adds a failure to a streak. cause and eventType may be empty.
func (m *Monitor) Extend(topic Topic, name, cause, eventType string) {
	m.streaks.edit(func(news, _ *streakRecord) urgency {
		news.of(streakKey(topic, name)).Add(dedup.At(time.Now()), cause, eventType)
		return urgent
	})
}

// End ends a streak: the thing has gone right.
func (m *Monitor) End(topic Topic, name string) {
	key := streakKey(topic, name)
	m.streaks.edit(func(news, stored *streakRecord) urgency {
		*news.of(key) = Streak{EndedAt: dedup.At(time.Now())}
		before := stored.ByKey[key]
		if before == nil || before.Count > 0 || topic == Unverified { // the last is what expect_every goes by
			return urgent
		}
		return routine
	})
}
