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
	windowKeys = 1024
	refillKeys = 256
)

// queueKey is a pending delivery's key in its queue.
type queueKey struct {
	lane dedup.Lane
	// due and failedAt are zero in the fresh lane.
	due, failedAt dedup.Time
	seq           uint64
}

// queueKeysOf yields the key of each pending delivery of an event, which may be nil.
func queueKeysOf(e *dedup.Event) iter.Seq2[dedup.Queue, queueKey] {
	return func(yield func(dedup.Queue, queueKey) bool) {
		for i := 0; e != nil && i < len(e.Deliveries); i++ {
			d := &e.Deliveries[i]
			if d.State == dedup.Pending && !yield(dedup.Queue{Endpoint: e.Endpoint, Destination: d.Destination}, queueKeyOf(e, d)) {
				return
			}
		}
	}
}

func queueKeyOf(e *dedup.Event, d *dedup.Delivery) queueKey {
	k := queueKey{lane: d.Lane(), seq: e.Seq}
	if last := d.LastAttempt(); k.lane != dedup.LaneFresh && last != nil {
		k.due = d.Due
		k.failedAt = last.At
	}
	return k
}

func (k queueKey) encode(queue dedup.Queue) []byte {
	key := lanePrefix(queue, k.lane)
	if k.lane != dedup.LaneFresh {
		key = binary.BigEndian.AppendUint64(key, uint64(k.due))
		key = binary.BigEndian.AppendUint64(key, uint64(k.failedAt))
	}
	return binary.BigEndian.AppendUint64(key, k.seq)
}

func parseQueueKey(lane dedup.Lane, afterPrefix []byte) queueKey {
	k := queueKey{lane: lane, seq: seqAtEnd(afterPrefix)}
	if lane != dedup.LaneFresh {
		k.due = dedup.Time(binary.BigEndian.Uint64(afterPrefix))
		k.failedAt = dedup.Time(binary.BigEndian.Uint64(afterPrefix[8:]))
	}
	return k
}

// compare orders the keys of a lane as Badger does.
func (k queueKey) compare(other queueKey) int {
	return cmp.Or(cmp.Compare(k.due, other.due), cmp.Compare(k.failedAt, other.failedAt), cmp.Compare(k.seq, other.seq))
}

// wait is zero for a failure that seems to lie ahead: the clock has been set back.
func (k queueKey) wait(now dedup.Time) time.Duration {
	if k.failedAt > now {
		return 0
	}
	return time.Duration(max(0, k.due-now)) * time.Microsecond
}

// window has the first keys of a lane, in order. Commits keep it current, so
// that Badger is read only for a backlog, and never over the tombstones at its head.
type window struct {
	keys []queueKey
	// Badger has been read up to last, or to the lane's end if complete.
	last     queueKey
	complete bool
}

func (w *window) add(k queueKey) {
	i, found := slices.BinarySearchFunc(w.keys, k, queueKey.compare)
	if found || (!w.complete && k.compare(w.last) > 0) {
		return
	}
	w.keys = slices.Insert(w.keys, i, k)
	if n := len(w.keys); n > windowKeys {
		w.keys = w.keys[:n-1]
		w.last = w.keys[n-2]
		w.complete = false
	}
}

func (w *window) remove(k queueKey) {
	if i, found := slices.BinarySearchFunc(w.keys, k, queueKey.compare); found {
		w.keys = slices.Delete(w.keys, i, i+1)
	}
}

func (w *window) refill(v view, queue dedup.Queue, lane dedup.Lane) error {
	prefix, after := lanePrefix(queue, lane), w.last
	after.lane = lane
	after.seq++
	enough := len(w.keys) + refillKeys
	err := v.scan(prefix, after.encode(queue), false, func(key, _ []byte) (bool, error) {
		w.last = parseQueueKey(lane, key[len(prefix):])
		w.keys = append(w.keys, w.last)
		return len(w.keys) < enough, nil
	})
	w.complete = err == nil && len(w.keys) < enough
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

// forgetKeys has the queue read from Badger again.
func (q *queue) forgetKeys() {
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
		waiting += len(q.windows[i].keys)
	}
	return waiting == 0 && len(q.order.woken) == 0
}
