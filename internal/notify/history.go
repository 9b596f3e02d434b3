package notify

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

const (
	reminderEvery = 24 * time.Hour
	// flapMemory is how long a problem that cleared counts as flapping if it comes back, and the longest wait to call it cleared.
	flapMemory   = time.Hour
	longestRetry = 5 * time.Minute
)

// Observation is the problems that one node sees at one moment.
type Observation struct {
	Problems []problem.Problem
	// Partial is true if the store is away, so that a problem may be there unseen.
	Partial bool
}

// pace is the times that follow from a target's After.
type pace struct{ after time.Duration }

// recordEvery is how often a node records that a problem is still there.
func (p pace) recordEvery() time.Duration { return min(max(p.after/4, time.Second/2), 15*time.Second) }

// maxGap is the longest that a lasting problem goes unrecorded, and allows for a slow status.
func (p pace) maxGap() time.Duration {
	return p.recordEvery() + min(max(p.after, 2*time.Second), 10*time.Second)
}

// clearAfter is how long a problem must stay away to have cleared. It doubles each time that it comes back.
func (p pace) clearAfter(flaps int) time.Duration {
	return max(p.maxGap(), min(max(p.after, p.maxGap())<<min(flaps, 10), flapMemory))
}

// history is what a target has been told, and is yet to be. All nodes share it through the store.
type history struct {
	Incidents map[string]*incident `cbor:"1,keyasint,omitempty"`
	// QuietUntil delays the next message: while a node sends one, and for a while after.
	QuietUntil dedup.Time `cbor:"2,keyasint,omitempty"`
	// Failures counts the sends that have failed in a row.
	Failures int `cbor:"3,keyasint,omitempty"`
}

type incident struct {
	Problem problem.Problem `cbor:"1,keyasint"`
	SeenAt  dedup.Time      `cbor:"2,keyasint"`
	// Lasted leaves out the time that it was away.
	Lasted time.Duration `cbor:"3,keyasint,omitempty"`
	// ToldAt is zero until the target knows of it, and again once it knows that it has cleared.
	ToldAt    dedup.Time `cbor:"4,keyasint,omitempty"`
	ClearedAt dedup.Time `cbor:"5,keyasint,omitempty"`
	Flaps     int        `cbor:"6,keyasint,omitempty"`
	// Missed is true if a message about it failed. The target then hears of it even once it has cleared.
	Missed bool `cbor:"7,keyasint,omitempty"`
}

// owesEnd reports whether the target is to hear when it clears.
func (i *incident) owesEnd() bool { return i.ToldAt != 0 || i.Missed }

func since(t dedup.Time, now time.Time) time.Duration { return now.Sub(t.Time()) }

func (h *history) observe(problems []problem.Problem, p pace, now time.Time) {
	if h.Incidents == nil {
		h.Incidents = map[string]*incident{}
	}
	for _, seen := range problems {
		i := cmp.Or(h.Incidents[seen.Key()], new(incident))
		if i.ClearedAt != 0 {
			*i = incident{Flaps: i.Flaps + 1}
		}
		elapsed := max(0, since(i.SeenAt, now))
		if elapsed <= p.maxGap() || (!seen.Since.IsZero() && seen.Since.Before(i.SeenAt.Time())) {
			i.Lasted += elapsed
		}
		i.Problem = seen
		i.SeenAt = dedup.At(now)
		h.Incidents[seen.Key()] = i
	}
	maps.DeleteFunc(h.Incidents, func(_ string, i *incident) bool {
		if i.ClearedAt != 0 {
			return since(i.ClearedAt, now) > flapMemory
		}
		return !i.owesEnd() && since(i.SeenAt, now) > p.clearAfter(i.Flaps)
	})
}

// due returns what to tell now, by key. Whether a problem has cleared is for a node
// that has watched with the store at hand, which this one has since watching.
func (h *history) due(p pace, now, watching time.Time) map[string]Item {
	due := map[string]Item{}
	if wait := h.QuietUntil.Time().Sub(now); wait > 0 && wait <= longestRetry {
		return due
	}
	for key, i := range h.Incidents {
		present := i.SeenAt == dedup.At(now)
		switch {
		case present && i.ToldAt == 0 && i.Lasted >= p.after:
			due[key] = Item{Began, i.Problem}
		case present && i.ToldAt != 0 && since(i.ToldAt, now) >= reminderEvery:
			due[key] = Item{Lasts, i.Problem}
		case i.owesEnd() && min(since(i.SeenAt, now), now.Sub(watching)) > p.clearAfter(i.Flaps):
			due[key] = Item{Cleared, i.Problem}
		}
	}
	return due
}

// sent records how a message fared. The quiet time after one folds what follows into the next.
func (h *history) sent(told map[string]Item, ok bool, p pace, now time.Time) {
	if !ok {
		h.Failures++
		h.QuietUntil = dedup.At(now.Add(min(p.recordEvery()<<min(h.Failures, 12), longestRetry)))
		for key := range told {
			if i := h.Incidents[key]; i != nil {
				i.Missed = true
			}
		}
		return
	}
	h.Failures = 0
	h.QuietUntil = dedup.At(now.Add(min(p.after, time.Minute)))
	for key, item := range told {
		i := h.Incidents[key]
		switch {
		case i == nil:
		case item.State == Cleared:
			i.ToldAt = 0
			i.ClearedAt = dedup.At(now)
			i.Missed = false
		default:
			i.ToldAt = dedup.At(now)
		}
	}
}

// active reports whether anything may yet have to be told.
func (h *history) active() bool {
	for _, i := range h.Incidents {
		if i.ClearedAt == 0 {
			return true
		}
	}
	return false
}

// adopt takes in what a node saw and told while the store was away.
func (h *history) adopt(unsaved *history) {
	for key, i := range unsaved.Incidents {
		stored := h.Incidents[key]
		if stored == nil || max(i.ToldAt, i.ClearedAt) > max(stored.ToldAt, stored.ClearedAt) || (i.Missed && i.SeenAt > stored.SeenAt) {
			h.Incidents[key] = new(*i)
		}
	}
}

// inOrder puts what needs acting on first.
func inOrder(items map[string]Item) []Item {
	rank := map[State]int{Began: 0, Lasts: 1, Cleared: 2}
	return slices.SortedFunc(maps.Values(items), func(a, b Item) int {
		return cmp.Or(cmp.Compare(rank[a.State], rank[b.State]), a.Since.Compare(b.Since), cmp.Compare(a.Key(), b.Key()))
	})
}
