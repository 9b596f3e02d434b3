package badgerstore

import (
	"context"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

const (
	// maxExamined bounds the records that one Lease reads while commits wait for it.
	maxExamined = 512
	// A payload up to this size comes with its lease.
	leasedPayloadBytes = 128 << 10
)

// leasing is one call of Lease.
type leasing struct {
	dedup.LeaseRequest
	dispatcher *dispatcher
	queue      *queue
	view       view
	now        dedup.Time

	examined int
	wait     time.Duration
	leases   []dedup.Lease
	records  []*record
}

// Lease implements [dedup.Store].
func (s *Store) Lease(_ context.Context, request dedup.LeaseRequest) ([]dedup.Lease, time.Duration, error) {
	l := &leasing{LeaseRequest: request, dispatcher: &s.dispatcher, now: dedup.At(time.Now()), wait: time.Minute}
	err := s.withReader(func(x *index) error {
		if err := l.run(x, func() error { return s.writable(x) }); err != nil {
			return err
		}
		return s.loadLeased(l)
	})
	if err != nil {
		for _, lease := range l.leases {
			s.dispatcher.release(&dedup.Change{Key: lease.Event.Key(), Seq: lease.Event.Seq, Ticket: lease.Ticket})
		}
		return nil, 0, err
	}
	return l.leases, l.wait, nil
}

// loadLeased gives the leased events their vaults, and the small ones their payloads.
func (s *Store) loadLeased(l *leasing) (err error) {
	for i, r := range l.records {
		if r.Location.PayloadBytes > leasedPayloadBytes {
			err = s.loadVault(r)
		} else {
			l.leases[i].Payload, err = s.loadPayload(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *leasing) run(x *index, writable func() error) error {
	l.dispatcher.mu.Lock()
	defer l.dispatcher.mu.Unlock()
	l.queue = l.dispatcher.queues[l.Queue]
	if l.queue == nil {
		l.queue = newQueue(l.Queue)
		l.dispatcher.queues[l.Queue] = l.queue
	}
	if l.queue.order.on != l.Ordered {
		l.queue.order.on = l.Ordered
		l.queue.forgetKeys()
	}
	if l.queue.idle() {
		return nil
	}
	// What could not be recorded must not be sent.
	if err := writable(); err != nil {
		return err
	}
	// Taken under the lock, the view is at least as new as the queue.
	return x.view(func(v view) error {
		l.view = v
		err := l.queue.readmitWoken(v)
		for lane := dedup.LaneFresh; lane < dedup.Lanes && err == nil; lane++ {
			err = l.takeFrom(lane)
		}
		return err
	})
}

func (l *leasing) hasRoom(lane dedup.Lane) bool {
	if l.examined >= maxExamined {
		l.wait = 0
		return false
	}
	return len(l.leases) < l.Limit && (lane != dedup.LaneFailing || l.FailingLimit > 0)
}

// takeFrom leases from one lane, in order, for as long as there is room.
func (l *leasing) takeFrom(lane dedup.Lane) error {
	w := &l.queue.windows[lane]
	next := 0
	allDue := true
	for l.hasRoom(lane) {
		if next == len(w.keys) {
			if w.complete || !allDue { // the keys past the window are due later still
				return nil
			}
			if err := w.refill(l.view, l.Queue, lane); err != nil {
				return err
			}
			continue
		}
		key := w.keys[next]
		if wait := key.wait(l.now); wait > 0 {
			l.wait = min(l.wait, wait)
			allDue = false
			next++
			continue
		}
		leased, err := l.take(key)
		if err != nil {
			return err
		}
		if leased {
			next++
		} else {
			w.remove(key) // a commit, or the waking of its envelope, puts it back
		}
	}
	return nil
}

// take leases a key's delivery, and reports whether it is in flight now. It is
// not if it has moved on, or must wait for another of its envelope.
func (l *leasing) take(key queueKey) (leased bool, err error) {
	if l.queue.leases[key.seq] != nil {
		return true, nil
	}
	l.examined++
	r, err := l.view.pointedTo(key.seq)
	if err != nil {
		return false, err
	}
	e := r.Event
	d := e.Delivery(l.Queue.Destination)
	if d == nil || d.State != dedup.Pending || e.Endpoint != l.Queue.Endpoint || queueKeyOf(e, d) != key {
		return false, nil
	}
	superseded := false
	if e.Envelope != "" && (l.Ordered || d.Replay) {
		line, err := l.queue.line(l.view, e.Envelope)
		if err != nil {
			return false, err
		}
		first := len(line.waiting) > 0 && line.waiting[0].seq == e.Seq
		if l.Ordered && (!first || l.queue.order.busy[e.Envelope] > 0) {
			return false, nil
		}
		superseded = line.reached > e.CreatedAt
	}
	l.grant(r, key.lane, superseded)
	return true, nil
}

func (l *leasing) grant(r *record, lane dedup.Lane, superseded bool) {
	if lane == dedup.LaneFailing {
		l.FailingLimit--
	}
	e := r.Event
	ticket := dedup.Ticket{Token: l.dispatcher.newToken(), Destination: l.Queue.Destination}
	l.queue.leases[e.Seq] = &lease{token: ticket.Token, envelope: e.Envelope, record: r}
	l.queue.order.busy[e.Envelope]++
	l.records = append(l.records, r)
	l.leases = append(l.leases, dedup.Lease{Ticket: ticket, Event: e, Superseded: superseded})
}
