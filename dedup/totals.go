package dedup

// Totals count all that a store has. No count is zero.
type Totals struct {
	Events     map[EventGroup]int
	Deliveries map[DeliveryGroup]int
}

// EventGroup is what events are counted by. Its fields take few values, whatever senders send.
type EventGroup struct {
	Endpoint string
	State    State
	Payload  PayloadState
	KeyID    string
}

// DeliveryGroup is what deliveries are counted by.
type DeliveryGroup struct {
	Queue Queue
	State State
}

// NewTotals returns the totals of an empty store.
func NewTotals() Totals {
	return Totals{Events: map[EventGroup]int{}, Deliveries: map[DeliveryGroup]int{}}
}

// Count adds an event and its deliveries n times; -1 takes them away. e may be nil.
func (t Totals) Count(e *Event, n int) {
	if e == nil {
		return
	}
	addTo(t.Events, EventGroup{Endpoint: e.Endpoint, State: e.State(), Payload: e.Payload, KeyID: e.KeyID}, n)
	for i := range e.Deliveries {
		d := &e.Deliveries[i]
		addTo(t.Deliveries, DeliveryGroup{Queue: Queue{Endpoint: e.Endpoint, Destination: d.Destination}, State: d.State}, n)
	}
}

// Add adds other's counts, which may be negative.
func (t Totals) Add(other Totals) {
	for group, n := range other.Events {
		addTo(t.Events, group, n)
	}
	for group, n := range other.Deliveries {
		addTo(t.Deliveries, group, n)
	}
}

func addTo[Group comparable](counts map[Group]int, group Group, n int) {
	counts[group] += n
	if counts[group] == 0 {
		delete(counts, group)
	}
}
