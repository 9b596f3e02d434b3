package badgerstore

import (
	"cmp"
	"container/heap"
	"context"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// maxExamined bounds the records that one Lease reads while it holds the lock.
const maxExamined = 512

const readAheadSeqs = 128

// queue schedules one destination. Its backlog is the catalog itself, past a
// cursor, so untried events cost no memory and a restart has nothing to load.
// Only deliveries that the cursor has passed get a ticket.
type queue struct {
	dedup.Queue
	waiting filter
	cursor  uint64
	lanes   [dedup.Lanes]tickets
	leased  map[uint64]lease
	// busy counts the leases of each envelope.
	busy map[string]int
	// parked has the deliveries that wait for another of their envelope, in order.
	parked map[string][]place
}

// ticket is a reminder to look at a delivery. It is void if the delivery's turn has changed.
type ticket struct {
	seq  uint64
	due  time.Duration // on the monotonic clock, which a change of the date does not move
	turn uint32
}

// anyTurn marks a ticket that is valid whatever the turn.
const anyTurn = ^uint32(0)

type lease struct {
	token    uint64
	envelope string
}

// place is where an event stands in its envelope.
type place struct {
	createdAt dedup.Time
	seq       uint64
}

func (a place) compare(b place) int {
	return cmp.Or(cmp.Compare(a.createdAt, b.createdAt), cmp.Compare(a.seq, b.seq))
}

var epoch = time.Now()

// Lease implements [dedup.Store].
func (s *Store) Lease(_ context.Context, request dedup.LeaseRequest) (leases []dedup.Lease, wait time.Duration, err error) {
	// What could not be recorded must not be sent.
	if err := s.writable(freeMaxAge); err != nil {
		return nil, 0, err
	}
	err = s.view(true, func(r reader) error {
		q := s.queue(request.Queue)
		if !request.Ordered {
			for envelope := range q.parked {
				for len(q.parked[envelope]) > 0 {
					q.unpark(envelope)
				}
			}
		}
		for examined := 0; len(leases) < request.Limit && examined < maxExamined; examined++ {
			var t ticket
			if t, wait = q.next(&s.catalog, request.FailingLimit > 0); t.seq == 0 {
				break
			}
			e, err := q.examine(r, t, request)
			if err != nil {
				heap.Push(&q.lanes[dedup.LaneOutage], t)
				return err
			}
			if e == nil {
				continue
			}
			if e.Delivery(q.Destination).Lane() == dedup.LaneFailing {
				request.FailingLimit--
			}
			s.token++
			q.leased[e.Seq] = lease{token: s.token, envelope: e.Envelope}
			q.busy[e.Envelope]++
			leases = append(leases, dedup.Lease{Hold: dedup.Hold{Token: s.token, Destination: q.Destination}, Event: e})
		}
		return nil
	})
	if len(leases) > 0 {
		err = nil // they are held now; the error will come again
	}
	return leases, wait, err
}

func (s *Store) queue(name dedup.Queue) *queue {
	q := s.queues[name]
	if q == nil {
		q = &queue{Queue: name, waiting: filter{class: name.Waiting}, leased: map[uint64]lease{}, busy: map[string]int{}, parked: map[string][]place{}}
		s.queues[name] = q
	}
	return q
}

// next takes the next due ticket. If there is none, it says how long until there is.
func (q *queue) next(c *catalog, failing bool) (_ ticket, wait time.Duration) {
	now, wait := time.Since(epoch), time.Minute
	for lane := range dedup.Lanes {
		if tickets := &q.lanes[lane]; len(*tickets) > 0 && (failing || lane != dedup.LaneFailing) {
			if (*tickets)[0].due <= now {
				return heap.Pop(tickets).(ticket), 0
			}
			wait = min(wait, (*tickets)[0].due-now)
		}
		if lane == dedup.LaneFresh {
			if seq := c.next(&q.waiting, q.cursor+1, c.head, false); seq != 0 {
				q.cursor = seq
				return ticket{seq: seq, turn: anyTurn}, 0
			}
			q.cursor = c.head
		}
	}
	return ticket{}, wait
}

// examine returns the ticket's event if it may be leased now. Otherwise it sees
// to it that the delivery comes up again when it may.
func (q *queue) examine(r reader, t ticket, request dedup.LeaseRequest) (*dedup.Event, error) {
	if _, leased := q.leased[t.seq]; leased || !r.store.catalog.admits(&q.waiting, r.store.catalog.classOf(t.seq)) {
		return nil, nil
	}
	e := r.store.recent.get(t.seq)
	if e == nil {
		if err := q.readAhead(r, t.seq); err != nil {
			return nil, err
		}
		if e = r.store.recent.get(t.seq); e == nil {
			return nil, nil
		}
	}
	d := e.Delivery(q.Destination)
	if d == nil || (t.turn != anyTurn && t.turn != d.Turn) {
		return nil, nil
	}
	if t.turn == anyTurn && d.Lane() != dedup.LaneFresh {
		q.issue(e.Seq, d)
		return nil, nil
	}
	if !request.Ordered || e.Envelope == "" {
		return e, nil
	}
	blocked, err := q.blocked(r, e)
	if err != nil || !blocked {
		return e, err
	}
	line, own := q.parked[e.Envelope], place{e.CreatedAt, e.Seq}
	if i, found := slices.BinarySearchFunc(line, own, place.compare); !found {
		q.parked[e.Envelope] = slices.Insert(line, i, own)
	}
	return nil, nil
}

// readAhead brings an event into the cache. If the cursor is at it, the next of the backlog come too.
func (q *queue) readAhead(r reader, seq uint64) error {
	c, seqs := &r.store.catalog, []uint64{seq}
	for end := min(c.head, seq+readAheadSeqs); seqs[0] == q.cursor; {
		if seq = c.next(&q.waiting, seq+1, end, false); seq == 0 {
			break
		}
		seqs = append(seqs, seq)
	}
	defer r.walk(len(seqs))()
	for _, seq := range seqs {
		e, err := r.shared(seq)
		if err != nil {
			return err
		}
		if e != nil {
			r.store.recent.put(e)
		}
	}
	return nil
}

// blocked reports whether another event of e's envelope is leased, or waits ahead of it.
func (q *queue) blocked(r reader, e *dedup.Event) (bool, error) {
	if q.busy[e.Envelope] > 0 {
		return true, nil
	}
	c, own := &r.store.catalog, place{e.CreatedAt, e.Seq}
	for _, p := range r.named(byEnvelope, e.Envelope) {
		if p.compare(own) >= 0 || !c.admits(&q.waiting, c.classOf(p.seq)) {
			continue
		}
		if ahead, err := r.shared(p.seq); err != nil || (ahead != nil && ahead.Envelope == e.Envelope) {
			return err == nil, err
		}
	}
	return false, nil
}

func (q *queue) issue(seq uint64, d *dedup.Delivery) {
	t := ticket{seq: seq, turn: d.Turn}
	if d.Lane() != dedup.LaneFresh {
		t.due = time.Since(epoch) + d.Wait(time.Now())
	}
	heap.Push(&q.lanes[d.Lane()], t)
}

// unpark lets the first parked delivery of an envelope be examined again.
func (q *queue) unpark(envelope string) {
	if line := q.parked[envelope]; len(line) > 0 {
		heap.Push(&q.lanes[dedup.LaneFresh], ticket{seq: line[0].seq, turn: anyTurn})
		q.setParked(envelope, line[1:])
	}
}

func (q *queue) setParked(envelope string, line []place) {
	if q.parked[envelope] = line; len(line) == 0 {
		delete(q.parked, envelope)
	}
}

// release ends a lease. The new ticket costs nothing if the delivery is finished.
func (q *queue) release(seq uint64) {
	envelope := q.leased[seq].envelope
	delete(q.leased, seq)
	if q.busy[envelope]--; q.busy[envelope] == 0 {
		delete(q.busy, envelope)
	}
	heap.Push(&q.lanes[dedup.LaneFresh], ticket{seq: seq, turn: anyTurn})
	q.unpark(envelope)
}

// reschedule follows a delivery that entered the queue, moved in it or left it.
func (q *queue) reschedule(e *dedup.Event, d *dedup.Delivery) {
	line := q.parked[e.Envelope]
	if i, found := slices.BinarySearchFunc(line, place{e.CreatedAt, e.Seq}, place.compare); found {
		q.setParked(e.Envelope, slices.Delete(line, i, i+1))
	}
	if d.State != dedup.Pending {
		q.unpark(e.Envelope)
	} else if e.Seq <= q.cursor {
		q.issue(e.Seq, d)
	}
}

// tickets is a heap, earliest first.
type tickets []ticket

func (t tickets) Len() int { return len(t) }
func (t tickets) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(t[i].due, t[j].due), cmp.Compare(t[i].seq, t[j].seq)) < 0
}
func (t tickets) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t *tickets) Push(x any)   { *t = append(*t, x.(ticket)) }
func (t *tickets) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}
