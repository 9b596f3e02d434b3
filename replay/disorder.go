package replay

import (
	"crypto/rand"
	mathrand "math/rand/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
)

const (
	shuffleEvents = 1000
	shuffleBytes  = 32 << 20
)

// FreshIDs gives each event a new id, in its body too if that repeats the old one.
func FreshIDs(source export.Source) export.Source {
	return func(yield func(*export.Record, error) bool) {
		for r, err := range source {
			if err == nil && r.Request != nil {
				err = r.ChangeID("evt_" + rand.Text())
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// Duplicate repeats the given share of events.
func Duplicate(source export.Source, share float64, random *mathrand.Rand) export.Source {
	return func(yield func(*export.Record, error) bool) {
		for r, err := range source {
			if !yield(r, err) || (err == nil && random.Float64() < share && !yield(r, nil)) {
				return
			}
		}
	}
}

// Shuffle reorders events, within a window of a thousand so that memory stays constant.
func Shuffle(source export.Source, random *mathrand.Rand) export.Source {
	return func(yield func(*export.Record, error) bool) {
		var (
			window []*export.Record
			size   int
		)
		emit := func() bool {
			i, last := random.IntN(len(window)), len(window)-1
			r := window[i]
			window[i] = window[last]
			window = window[:last]
			size -= r.Size
			return yield(r, nil)
		}
		for r, err := range source {
			if err != nil {
				if !yield(nil, err) {
					return
				}
				continue
			}
			window = append(window, r)
			size += r.Size
			for len(window) > shuffleEvents || size > shuffleBytes {
				if !emit() {
					return
				}
			}
		}
		for len(window) > 0 {
			if !emit() {
				return
			}
		}
	}
}
