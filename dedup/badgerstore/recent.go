package badgerstore

import "github.com/bonafide-webhooks/caddy-bonafide/dedup"

const (
	recentEvents       = 1024
	recentPayloadBytes = 16 << 10
)

// recent has the pending events that were last written or leased, as they are
// on disk. A destination that keeps up is served from here without a single read.
type recent [recentEvents]remembered

type remembered struct {
	event   *dedup.Event
	payload []byte // nil if it must be read
}

func (r *recent) get(seq uint64) remembered {
	if slot := r[seq%recentEvents]; slot.event != nil && slot.event.Seq == seq {
		return slot
	}
	return remembered{}
}

func (r *recent) put(e *dedup.Event, payload []byte) {
	if len(payload) > recentPayloadBytes {
		payload = nil
	}
	r[e.Seq%recentEvents] = remembered{e, payload}
}

// follow keeps the cache true to a durable write.
func (r *recent) follow(write *dedup.Write) {
	seq := write.Event().Seq
	known := r.get(seq)
	switch added := write.NewVault(); {
	case write.After == nil || write.After.State() != dedup.Pending:
		if known.event != nil {
			r[seq%recentEvents] = remembered{}
		}
	case added != nil:
		r.put(write.After, write.Payload)
	case known.event != nil:
		r.put(write.After, known.payload)
	}
}
