package badgerstore

import (
	"context"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// dispatcher hands out claims and leases. They are in memory, since they end with the process that has them.
type dispatcher struct {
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
	ticket, taken := s.dispatcher.claim(key)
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
		s.dispatcher.release(&dedup.Change{Key: key, Ticket: ticket})
		return dedup.Ticket{}, nil, err
	}
	return ticket, r.event(), nil
}

func (p *dispatcher) claim(key dedup.Key) (ticket dedup.Ticket, taken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.claims[key] != 0 {
		return ticket, false
	}
	p.claims[key] = p.newToken()
	return dedup.Ticket{Token: p.claims[key]}, true
}

// newToken needs p.mu.
func (p *dispatcher) newToken() uint64 {
	p.token++
	return p.token
}

func (p *dispatcher) queueOf(change *dedup.Change) *queue {
	return p.queues[dedup.Queue{Endpoint: change.Key.Endpoint, Destination: change.Ticket.Destination}]
}

// current reports whether a change's ticket is still good. It needs p.mu.
func (p *dispatcher) current(change *dedup.Change) bool {
	if !change.Ticket.IsLease() {
		return p.claims[change.Key] == change.Ticket.Token
	}
	q := p.queueOf(change)
	return q != nil && q.leases[change.Seq] != nil && q.leases[change.Seq].token == change.Ticket.Token
}

// check marks the changes whose tickets have been lost, and returns the records that the leases still have, by seq.
func (p *dispatcher) check(changes []*dedup.Change) map[uint64]*record {
	p.mu.Lock()
	defer p.mu.Unlock()
	records := make(map[uint64]*record, len(changes))
	for _, change := range changes {
		change.TicketLost = change.Ticket.Token != 0 && !p.current(change)
		if change.Ticket.IsLease() && !change.TicketLost {
			records[change.Seq] = p.queueOf(change).leases[change.Seq].record
		}
	}
	return records
}

func (p *dispatcher) release(change *dedup.Change) { p.update(nil, []*dedup.Change{change}) }

// update brings the queues up to date with a commit, and releases its tickets.
func (p *dispatcher) update(steps []step, changes []*dedup.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range steps {
		p.eachQueue(s.before.event(), (*queue).leave)
		p.eachQueue(s.after.event(), (*queue).enter)
	}
	for _, change := range changes {
		switch {
		case change.Ticket.Token == 0 || !p.current(change):
		case change.Ticket.IsClaim():
			delete(p.claims, change.Key)
		default:
			p.queueOf(change).release(change.Seq)
		}
	}
}

func (p *dispatcher) eachQueue(e *dedup.Event, visit func(*queue, *dedup.Event, *dedup.Delivery)) {
	for i := 0; e != nil && i < len(e.Deliveries); i++ {
		d := &e.Deliveries[i]
		if q := p.queues[dedup.Queue{Endpoint: e.Endpoint, Destination: d.Destination}]; q != nil {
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
	q.windows[d.Lane()].remove(queueKeyOf(e, d))
	if l := q.order.lines[e.Envelope]; l != nil {
		l.remove(e)
	}
	q.wake(e.Envelope)
}

func (q *queue) enter(e *dedup.Event, d *dedup.Delivery) {
	if d.State == dedup.Pending {
		q.windows[d.Lane()].add(queueKeyOf(e, d))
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

func (p *dispatcher) forgetKeys() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.queues {
		q.forgetKeys()
		for _, lease := range q.leases {
			lease.record = nil
		}
	}
}
