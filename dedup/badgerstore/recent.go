package badgerstore

import "github.com/bonafide-webhooks/caddy-bonafide/dedup"

const recentEvents = 8192

// recent has the pending events that were last written or leased, as they are
// on disk. A destination that keeps up is served from here, without Badger.
type recent [recentEvents]*dedup.Event

func (r *recent) get(seq uint64) *dedup.Event {
	if e := r[seq%recentEvents]; e != nil && e.Seq == seq {
		return e
	}
	return nil
}

func (r *recent) put(e *dedup.Event) { r[e.Seq%recentEvents] = e }

// follow keeps the cache true to a durable write of e, which is nil if it was forgotten.
func (r *recent) follow(seq uint64, e *dedup.Event) {
	if e != nil && e.State() == dedup.Pending {
		r.put(e)
	} else if r.get(seq) != nil {
		r[seq%recentEvents] = nil
	}
}
