package badgerstore

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	windowTickets = 1024
	refillTickets = 256
)

// ticket is a pending delivery's key in its queue.
type ticket struct {
	lane dedup.Lane
	// due and failedAt are zero in the fresh lane.
	due, failedAt dedup.Time
	seq           uint64
}

// ticketsOf yields the tickets of an event, which may be nil.
func ticketsOf(e *dedup.Event) iter.Seq2[dedup.Queue, ticket] {
	return func(yield func(dedup.Queue, ticket) bool) {
		for i := 0; e != nil && i < len(e.Deliveries); i++ {
			d := &e.Deliveries[i]
			if d.State == dedup.Pending && !yield(dedup.Queue{Endpoint: e.Endpoint, Destination: d.Destination}, ticketOf(e, d)) {
				return
			}
		}
	}
}

func ticketOf(e *dedup.Event, d *dedup.Delivery) ticket {
	t := ticket{lane: d.Lane(), seq: e.Seq}
	if t.lane != dedup.LaneFresh && len(d.Attempts) > 0 {
		t.due, t.failedAt = d.Due, d.Attempts[len(d.Attempts)-1].At
	}
	return t
}

func (t ticket) key(queue dedup.Queue) []byte {
	key := lanePrefix(queue, t.lane)
	if t.lane != dedup.LaneFresh {
		key = binary.BigEndian.AppendUint64(key, uint64(t.due))
		key = binary.BigEndian.AppendUint64(key, uint64(t.failedAt))
	}
	return binary.BigEndian.AppendUint64(key, t.seq)
}

func parseTicket(lane dedup.Lane, afterPrefix []byte) ticket {
	t := ticket{lane: lane, seq: seqAtEnd(afterPrefix)}
	if lane != dedup.LaneFresh {
		t.due = dedup.Time(binary.BigEndian.Uint64(afterPrefix))
		t.failedAt = dedup.Time(binary.BigEndian.Uint64(afterPrefix[8:]))
	}
	return t
}

// compare orders the tickets of a lane as their keys are.
func (t ticket) compare(other ticket) int {
	return cmp.Or(cmp.Compare(t.due, other.due), cmp.Compare(t.failedAt, other.failedAt), cmp.Compare(t.seq, other.seq))
}

// wait is zero for a failure that seems to lie ahead: the clock has been set back.
func (t ticket) wait(now dedup.Time) time.Duration {
	if t.failedAt > now {
		return 0
	}
	return time.Duration(max(0, t.due-now)) * time.Microsecond
}

// window has the first tickets of a lane, in order. Commits keep it current, so
// that Badger is read only for a backlog, and never over the tombstones at its head.
type window struct {
	tickets []ticket
	// Badger has been read up to last, or to the lane's end if complete.
	last     ticket
	complete bool
}

func (w *window) add(t ticket) {
	i, found := slices.BinarySearchFunc(w.tickets, t, ticket.compare)
	if found || (!w.complete && t.compare(w.last) > 0) {
		return
	}
	w.tickets = slices.Insert(w.tickets, i, t)
	if n := len(w.tickets); n > windowTickets {
		w.tickets, w.last, w.complete = w.tickets[:n-1], w.tickets[n-2], false
	}
}

func (w *window) remove(t ticket) {
	if i, found := slices.BinarySearchFunc(w.tickets, t, ticket.compare); found {
		w.tickets = slices.Delete(w.tickets, i, i+1)
	}
}

func (w *window) refill(v view, queue dedup.Queue, lane dedup.Lane) error {
	prefix, after := lanePrefix(queue, lane), w.last
	after.lane = lane
	after.seq++
	enough := len(w.tickets) + refillTickets
	err := v.scan(prefix, after.key(queue), false, func(key, _ []byte) (bool, error) {
		w.last = parseTicket(lane, key[len(prefix):])
		w.tickets = append(w.tickets, w.last)
		return len(w.tickets) < enough, nil
	})
	w.complete = err == nil && len(w.tickets) < enough
	return err
}

// queue is what is kept in memory for one destination.
type queue struct {
	dedup.Queue
	windows [dedup.Lanes]window
	leases  map[uint64]*lease // by seq
	order   order
}

type lease struct {
	token    uint64
	envelope string
	// record spares the settling a read. It is nil once the event has changed.
	record *record
}

func newQueue(name dedup.Queue) *queue {
	return &queue{Queue: name, leases: map[uint64]*lease{}, order: newOrder()}
}

// forgetTickets has the queue read from Badger again.
func (q *queue) forgetTickets() {
	q.windows = [dedup.Lanes]window{}
	clear(q.order.lines)
	clear(q.order.woken)
}

// idle reports whether it is certain that nothing waits.
func (q *queue) idle() bool {
	waiting := 0
	for i := range q.windows {
		if !q.windows[i].complete {
			return false
		}
		waiting += len(q.windows[i].tickets)
	}
	return waiting == 0 && len(q.order.woken) == 0
}
