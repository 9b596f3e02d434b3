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

// Add counts one more mishap. cause and eventType may be empty.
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
			part.Count, part.Since = 1, part.LastAt // all that is sure to have come after the end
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
	Outstanding Topic = "outstanding" // a problem; its first sighting; its clearing
)

// Streaks are by topic and name.
type Streaks struct {
	ByKey map[string]*Streak `cbor:"1,keyasint"`
}

func streakKey(topic Topic, name string) string { return string(topic) + " " + name }

// Of returns the zero value for a streak that is not known.
func (s *Streaks) Of(topic Topic, name string) Streak {
	return *cmp.Or(s.ByKey[streakKey(topic, name)], &Streak{})
}

// Running returns the names of a topic's streaks that have not ended.
func (s *Streaks) Running(topic Topic) (names []string) {
	for key, streak := range s.ByKey {
		if name, found := strings.CutPrefix(key, streakKey(topic, "")); found && streak.Count > 0 {
			names = append(names, name)
		}
	}
	return names
}

func (s *Streaks) edit(key string) *Streak {
	if s.ByKey == nil {
		s.ByKey = map[string]*Streak{}
	}
	if s.ByKey[key] == nil {
		s.ByKey[key] = new(Streak)
	}
	return s.ByKey[key]
}

func (s *Streaks) merge(other *Streaks) {
	for key, streak := range other.ByKey {
		s.edit(key).merge(streak)
	}
	now := time.Now()
	maps.DeleteFunc(s.ByKey, func(key string, streak *Streak) bool {
		life := streakLife
		if streak.Count == 0 && strings.HasPrefix(key, string(Outstanding)) {
			life = time.Hour // long enough for every node to learn that it ended
		}
		return now.Sub(max(streak.EndedAt, streak.LastAt).Time()) > life
	})
}

// Extend adds a mishap to a streak. cause and eventType may be empty.
func (m *Monitor) Extend(topic Topic, name, cause, eventType string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streaks.edit().edit(streakKey(topic, name)).Add(dedup.At(time.Now()), cause, eventType)
	m.streaks.hurry()
}

// End ends a streak: the thing has gone right.
func (m *Monitor) End(topic Topic, name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := streakKey(topic, name)
	news, stored := m.streaks.edit().edit(key), m.streaks.stored.ByKey[key]
	if stored == nil || stored.Count > 0 || topic == Unverified { // the last is what expect_every goes by
		m.streaks.hurry()
	}
	*news = Streak{EndedAt: dedup.At(time.Now())}
}

// Streaks returns what all nodes have seen.
func (m *Monitor) Streaks() *Streaks {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.streaks.view()
}
