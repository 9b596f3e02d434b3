package dedup

import "slices"

// Class is everything about an event that takes few values. A store files each
// event under its class, so any filter on these fields comes down to a choice
// among a few classes, and counting is free.
type Class struct {
	_ struct{} `cbor:",toarray"`

	Endpoint string
	Type     string
	// SoleSigner is the fingerprint of the secret that verified the event, if only one did.
	SoleSigner string
	KeyID      string
	State      State
	Payload    PayloadState
	Standings  []Standing
}

// Standing is a delivery as a [Class] sees it.
type Standing struct {
	_ struct{} `cbor:",toarray"`

	Destination string
	State       State
	Reached     bool
}

// Count is how many events a class has.
type Count struct {
	Class
	Events int
}

// Class returns the event's class.
func (e *Event) Class() Class {
	class := Class{Endpoint: e.Endpoint, Type: e.Type, KeyID: e.KeyID, State: e.State(), Payload: e.Payload, SoleSigner: SoleSigner(e.SignedBy)}
	class.Standings = make([]Standing, len(e.Deliveries))
	for i := range e.Deliveries {
		d := &e.Deliveries[i]
		class.Standings[i] = Standing{Destination: d.Destination, State: d.State, Reached: d.Reached}
	}
	return class
}

// SoleSigner returns the one fingerprint in signedBy, or "" if there are more.
func SoleSigner(signedBy []string) string {
	if len(signedBy) != 1 {
		return ""
	}
	return signedBy[0]
}

// Equal reports whether two classes are the same.
func (c *Class) Equal(other *Class) bool {
	return c.Type == other.Type && c.State == other.State && c.Payload == other.Payload && c.Endpoint == other.Endpoint &&
		c.SoleSigner == other.SoleSigner && c.KeyID == other.KeyID && slices.Equal(c.Standings, other.Standings)
}

// Has reports whether a state selects the class's events: it is their own, or that
// of any of their deliveries. An erased event is only erased.
func (c *Class) Has(state State) bool {
	if c.State == state || c.State == Erased {
		return c.State == state
	}
	return slices.ContainsFunc(c.Standings, func(s Standing) bool { return s.State == state })
}

// Standing returns the class's delivery to a destination; the zero value if it has none.
func (c *Class) Standing(destination string) Standing {
	if i := slices.IndexFunc(c.Standings, func(s Standing) bool { return s.Destination == destination }); i >= 0 {
		return c.Standings[i]
	}
	return Standing{}
}

// StandIn takes the place of an event whose record cannot be read, so that the
// damage is listed and its deliveries fail like any others.
func (c *Class) StandIn(seq uint64) *Event {
	e := &Event{Seq: seq, Endpoint: c.Endpoint, Type: c.Type, Payload: PayloadDamaged}
	if c.Payload == PayloadErased {
		e.Payload = PayloadErased
	}
	for _, s := range c.Standings {
		e.Deliveries = append(e.Deliveries, Delivery{Destination: s.Destination, State: s.State, Reached: s.Reached})
	}
	return e
}

// Queue names the deliveries of one endpoint to one destination.
type Queue struct {
	Endpoint    string
	Destination string
}

func (q Queue) String() string { return q.Endpoint + "/" + q.Destination }

// Waiting reports whether the events of a class wait in q.
func (q Queue) Waiting(c *Class) bool {
	return c.Endpoint == q.Endpoint && c.Standing(q.Destination).State == Pending
}
