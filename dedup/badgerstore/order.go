package badgerstore

import (
	"cmp"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// mostEnvelopes bounds the lines and the woken envelopes of a queue. Both can be worked out again.
const mostEnvelopes = 4096

// order keeps each envelope's events in turn. The key of one that must wait
// leaves its window, and comes back when its envelope is woken.
type order struct {
	on bool
	// busy counts the leases of each envelope.
	busy  map[string]int
	lines map[string]*line
	woken map[string]bool
}

func newOrder() order {
	return order{busy: map[string]int{}, lines: map[string]*line{}, woken: map[string]bool{}}
}

// line is how one envelope stands in a queue.
type line struct {
	waiting []place // earliest first
	// reached is the latest CreatedAt that the destination has answered 2xx to.
	reached dedup.Time
}

type place struct {
	createdAt dedup.Time
	seq       uint64
}

func (a place) compare(b place) int {
	return cmp.Or(cmp.Compare(a.createdAt, b.createdAt), cmp.Compare(a.seq, b.seq))
}

func (l *line) add(e *dedup.Event, d *dedup.Delivery) {
	own := place{e.CreatedAt, e.Seq}
	i, found := slices.BinarySearchFunc(l.waiting, own, place.compare)
	if !found && d.State == dedup.Pending {
		l.waiting = slices.Insert(l.waiting, i, own)
	}
	if d.Reached {
		l.reached = max(l.reached, e.CreatedAt)
	}
}

func (l *line) remove(e *dedup.Event) {
	if i, found := slices.BinarySearchFunc(l.waiting, place{e.CreatedAt, e.Seq}, place.compare); found {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}

func (q *queue) line(v view, envelope string) (*line, error) {
	if l := q.order.lines[envelope]; l != nil {
		return l, nil
	}
	l := new(line)
	err := v.scan(envelopePrefix(envelope), nil, false, func(key, _ []byte) (bool, error) {
		r, err := v.pointedTo(seqAtEnd(key))
		if err != nil {
			return false, err
		}
		d := r.Event.Delivery(q.Destination)
		if d != nil && r.Event.Endpoint == q.Endpoint && r.Event.Envelope == envelope {
			l.add(r.Event, d)
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	if len(q.order.lines) >= mostEnvelopes {
		clear(q.order.lines)
	}
	q.order.lines[envelope] = l
	return l, nil
}

// wake has the next lease look at an envelope's first event again.
func (q *queue) wake(envelope string) {
	l := q.order.lines[envelope]
	switch {
	case !q.order.on || envelope == "" || (l != nil && len(l.waiting) == 0):
	case len(q.order.woken) >= mostEnvelopes:
		q.forgetKeys()
	default:
		q.order.woken[envelope] = true
	}
}

func (q *queue) readmitWoken(v view) error {
	for envelope := range q.order.woken {
		l, err := q.line(v, envelope)
		if err != nil {
			return err
		}
		delete(q.order.woken, envelope)
		if len(l.waiting) == 0 {
			continue
		}
		first, err := v.pointedTo(l.waiting[0].seq)
		if err != nil {
			return err
		}
		for name, k := range queueKeysOf(first.Event) {
			if name == q.Queue {
				q.windows[k.lane].add(k)
			}
		}
	}
	return nil
}
