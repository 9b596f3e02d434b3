package badgerstore

import (
	"context"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// holds are the claims and leases. They are in memory, since they end with the process that has them.
type holds struct {
	mu     sync.Mutex
	token  uint64
	claims map[dedup.Key]uint64
	queues map[dedup.Queue]*queue
}

// Claim implements [dedup.Store].
func (s *Store) Claim(_ context.Context, key dedup.Key, _ time.Duration) (dedup.Ticket, *dedup.Event, error) {
	if err := s.admit(0); err != nil {
		return dedup.Ticket{}, nil, err
	}
	hold, taken := s.holds.claim(key)
	if !taken {
		return dedup.Ticket{}, nil, dedup.ErrBusy
	}
	var r *record
	err := s.withReader(func(x *index) error {
		return x.view(func(v view) (err error) {
			r, err = v.find(key)
			if r != nil {
				err = s.loadVault(r)
			}
			return err
		})
	})
	if err != nil {
		s.holds.release(&dedup.Change{Key: key, Ticket: hold})
		return dedup.Ticket{}, nil, err
	}
	return hold, r.event(), nil
}

func (h *holds) claim(key dedup.Key) (hold dedup.Ticket, taken bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.claims[key] != 0 {
		return hold, false
	}
	h.token++
	h.claims[key] = h.token
	return dedup.Ticket{Token: h.token}, true
}

func (h *holds) queueOf(change *dedup.Change) *queue {
	return h.queues[dedup.Queue{Endpoint: change.Key.Endpoint, Destination: change.Ticket.Destination}]
}

// current needs h.mu.
func (h *holds) current(change *dedup.Change) bool {
	if change.Ticket.Destination == "" {
		return h.claims[change.Key] == change.Ticket.Token
	}
	q := h.queueOf(change)
	return q != nil && q.leases[change.Seq] != nil && q.leases[change.Seq].token == change.Ticket.Token
}

// check marks the changes whose holds have ended, and returns the records that the leases still have, by seq.
func (h *holds) check(changes []*dedup.Change) map[uint64]*record {
	h.mu.Lock()
	defer h.mu.Unlock()
	records := make(map[uint64]*record, len(changes))
	for _, change := range changes {
		change.TicketLost = change.Ticket.Token != 0 && !h.current(change)
		if change.Ticket.Destination != "" && !change.TicketLost {
			records[change.Seq] = h.queueOf(change).leases[change.Seq].record
		}
	}
	return records
}

func (h *holds) release(change *dedup.Change) { h.follow(nil, []*dedup.Change{change}) }

// follow brings the queues up to date with a commit, and releases its holds.
func (h *holds) follow(steps []step, changes []*dedup.Change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range steps {
		h.eachQueue(s.before.event(), (*queue).leave)
		h.eachQueue(s.after.event(), (*queue).enter)
	}
	for _, change := range changes {
		switch {
		case change.Ticket.Token == 0 || !h.current(change):
		case change.Ticket.Destination == "":
			delete(h.claims, change.Key)
		default:
			h.queueOf(change).release(change.Seq)
		}
	}
}

func (h *holds) eachQueue(e *dedup.Event, visit func(*queue, *dedup.Event, *dedup.Delivery)) {
	for i := 0; e != nil && i < len(e.Deliveries); i++ {
		d := &e.Deliveries[i]
		if q := h.queues[dedup.Queue{Endpoint: e.Endpoint, Destination: d.Destination}]; q != nil {
			visit(q, e, d)
		}
	}
}

func (q *queue) leave(e *dedup.Event, d *dedup.Delivery) {
	if lease := q.leases[e.Seq]; lease != nil {
		lease.record = nil
	}
	if d.State != dedup.Pending {
		return
	}
	q.windows[d.Lane()].remove(ticketOf(e, d))
	if l := q.order.lines[e.Envelope]; l != nil {
		l.remove(e)
	}
	q.wake(e.Envelope)
}

func (q *queue) enter(e *dedup.Event, d *dedup.Delivery) {
	if d.State == dedup.Pending {
		q.windows[d.Lane()].add(ticketOf(e, d))
	}
	if l := q.order.lines[e.Envelope]; l != nil {
		l.add(e, d)
	}
}

func (q *queue) release(seq uint64) {
	envelope := q.leases[seq].envelope
	delete(q.leases, seq)
	q.order.busy[envelope]--
	if q.order.busy[envelope] == 0 {
		delete(q.order.busy, envelope)
	}
	q.wake(envelope)
}

func (h *holds) forgetTickets() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.queues {
		q.forgetTickets()
		for _, lease := range q.leases {
			lease.record = nil
		}
	}
}
