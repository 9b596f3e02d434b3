package replay

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/rand"
	mathrand "math/rand/v2"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
)

const (
	shuffleEvents = 1000
	shuffleBytes  = 32 << 20
)

// FreshIDs gives each event a new id, in its body too if that repeats the old one.
func FreshIDs(source Source) Source {
	return func(yield func(*Record, error) bool) {
		for r, err := range source {
			if err == nil && r.Request != nil {
				err = r.changeID("evt_" + rand.Text())
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func (r *Record) changeID(id string) error {
	old := r.ID
	r.ID = id
	body := r.Request.Body()
	plain := event.Plain(body)
	scheme, _ := r.Request.scheme() // ParseRecord has checked it
	path := cmp.Or(sender.Of(scheme).IDPath, "id")
	if gjson.GetBytes(plain, path).Str != old {
		return nil
	}
	changed, err := sjson.SetBytes(plain, path, id)
	if err != nil {
		return err
	}
	if event.Gzipped(body) {
		changed = compress(changed)
	}
	r.Request.setBody(changed)
	return nil
}

func compress(plain []byte) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(plain) // a buffer takes everything
	_ = writer.Close()
	return compressed.Bytes()
}

// Duplicate repeats the given share of events.
func Duplicate(source Source, share float64, random *mathrand.Rand) Source {
	return func(yield func(*Record, error) bool) {
		for r, err := range source {
			if !yield(r, err) || (err == nil && random.Float64() < share && !yield(r, nil)) {
				return
			}
		}
	}
}

// Shuffle reorders events, within a window of a thousand so that memory stays constant.
func Shuffle(source Source, random *mathrand.Rand) Source {
	return func(yield func(*Record, error) bool) {
		var (
			window []*Record
			size   int
		)
		emit := func() bool {
			i, last := random.IntN(len(window)), len(window)-1
			r := window[i]
			window[i], window, size = window[last], window[:last], size-r.Size
			return yield(r, nil)
		}
		for r, err := range source {
			if err != nil {
				if !yield(nil, err) {
					return
				}
				continue
			}
			for window, size = append(window, r), size+r.Size; len(window) > shuffleEvents || size > shuffleBytes; {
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
