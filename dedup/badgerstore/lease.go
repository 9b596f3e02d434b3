package badgerstore

import (
	"cmp"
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
	holds *holds
	queue *queue
	view  view
	now   dedup.Time

	examined int
	wait     time.Duration
	leases   []dedup.Lease
	records  []*record
}

// Lease implements [dedup.Store].
func (s *Store) Lease(_ context.Context, request dedup.LeaseRequest) ([]dedup.Lease, time.Duration, error) {
	l := &leasing{LeaseRequest: request, holds: &s.holds, now: dedup.At(time.Now()), wait: time.Minute}
	err := s.withReader(func(x *index) error {
		err := l.run(x, func() error { return s.writable(x) })
		for i, r := range l.records {
			var loadErr error
			if r.Location.PayloadBytes > leasedPayloadBytes {
				loadErr = s.loadVault(r)
			} else {
				l.leases[i].Payload, loadErr = s.loadPayload(r)
			}
			err = cmp.Or(err, loadErr)
		}
		return err
	})
	if err != nil {
		for _, lease := range l.leases {
			s.holds.release(&dedup.Change{Key: lease.Event.Key(), Seq: lease.Event.Seq, Ticket: lease.Ticket})
		}
		return nil, 0, err
	}
	return l.leases, l.wait, nil
}

func (l *leasing) run(x *index, writable func() error) error {
	l.holds.mu.Lock()
	defer l.holds.mu.Unlock()
	l.queue = l.holds.queues[l.Queue]
	if l.queue == nil {
		l.queue = newQueue(l.Queue)
		l.holds.queues[l.Queue] = l.queue
	}
	if l.queue.order.on != l.Ordered {
		l.queue.order.on = l.Ordered
		l.queue.forgetTickets()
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

func (l *leasing) takeFrom(lane dedup.Lane) error {
	w := &l.queue.windows[lane]
	allDue := true
	for i := 0; l.hasRoom(lane); {
		if i == len(w.tickets) {
			if w.complete || !allDue {
				return nil
			}
			if err := w.refill(l.view, l.Queue, lane); err != nil {
				return err
			}
			continue
		}
		t := w.tickets[i]
		if wait := t.wait(l.now); wait > 0 {
			l.wait, allDue = min(l.wait, wait), false
		} else if l.queue.leases[t.seq] == nil {
			taken, err := l.take(t)
			if err != nil {
				return err
			}
			if !taken {
				w.remove(t)
				continue
			}
		}
		i++
	}
	return nil
}

// take leases a ticket's delivery, unless that has moved on or must wait for another of its envelope.
func (l *leasing) take(t ticket) (taken bool, err error) {
	l.examined++
	r, err := l.view.pointedTo(t.seq)
	if err != nil {
		return false, err
	}
	e, d := r.Event, r.Event.Delivery(l.Queue.Destination)
	if d == nil || d.State != dedup.Pending || e.Endpoint != l.Queue.Endpoint || ticketOf(e, d) != t {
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

	if t.lane == dedup.LaneFailing {
		l.FailingLimit--
	}
	l.holds.token++
	l.queue.leases[e.Seq] = &lease{token: l.holds.token, envelope: e.Envelope, record: r}
	l.queue.order.busy[e.Envelope]++
	l.records = append(l.records, r)
	l.leases = append(l.leases, dedup.Lease{Ticket: dedup.Ticket{Token: l.holds.token, Destination: d.Destination}, Event: e, Superseded: superseded})
	return true, nil
}
