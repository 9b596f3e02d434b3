package dedup

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// The promises that the state machine keeps, whatever happens in whatever order.
func TestPromisesAreKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		t.Repeat(rapid.StateMachineActions(&life{event: new(Event), inFlight: map[string]uint32{}}))
	})
}

// life is one event, with an action for each thing that can happen to it.
type life struct {
	event *Event
	// inFlight has the turn on which each attempt began, by destination.
	inFlight map[string]uint32
	steps    int
}

const always = Time(1)

var (
	aDestination     = rapid.SampledFrom([]string{"a", "b", Site})
	someDestinations = rapid.SliceOfNDistinct(aDestination, 0, 3, rapid.ID)
)

// arrive routes a copy from the sender, which must not repeat what a destination
// has had. Only a replay that failed is begun again, since an operator asked for that.
func (l *life) arrive(t *rapid.T, routing Routing) (done bool) {
	e, before := l.event, l.event.Clone()
	if e.DoneFor(routing.Names()) {
		return true
	}
	e.route(routing.Destinations, always)
	e.failUndecided(routing, always)
	for i, d := range before.Deliveries {
		settled := d.State == Pending || (d.Reached && d.State != Failed)
		if settled && e.Deliveries[i].Turn != d.Turn {
			t.Fatalf("%s gets the event again, unasked", d.Destination)
		}
	}
	return false
}

func (l *life) Arrive(t *rapid.T) {
	destinations := someDestinations.Draw(t, "destinations")
	if l.arrive(t, Routing{Destinations: destinations}) {
		return
	}
	for _, name := range destinations {
		if d := l.event.Delivery(name); d.State != Pending && !d.Reached {
			t.Fatalf("after a 202, %s neither has the event nor will get it", name)
		}
	}
}

func (l *life) ArriveUndecided(t *rapid.T) {
	name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "destination")
	before := l.event.Delivery(name)
	waited := before != nil && before.State == Pending
	if l.arrive(t, Routing{Undecided: []Undecided{{Destination: name, Reason: "no such overload"}}}) {
		return
	}
	if d := l.event.Delivery(name); (d.State == Pending) != waited || (d.State.Finished() && !d.Reached) {
		t.Fatalf("an undecided delivery is %s", d.State)
	}
}

func (l *life) Lease(*rapid.T) {
	for _, d := range l.event.Deliveries {
		if _, flying := l.inFlight[d.Destination]; d.State == Pending && !flying {
			l.inFlight[d.Destination] = d.Turn
		}
	}
}

func (l *life) Settle(t *rapid.T) {
	for i, before := range l.event.Deliveries {
		turn, flying := l.inFlight[before.Destination]
		if !flying {
			continue
		}
		delete(l.inFlight, before.Destination)
		attempt := Attempt{Status: rapid.SampledFrom([]int{204, 500}).Draw(t, "status")}
		d := &l.event.Deliveries[i]
		d.settle(turn, Result{Attempt: attempt, RetryAt: Time(rapid.IntRange(0, 1).Draw(t, "retry"))})
		switch {
		case turn != before.Turn && d.State != before.State:
			t.Fatalf("an attempt of an earlier round made %s %s", d.Destination, d.State)
		case turn == before.Turn && attempt.Succeeded() && d.State != Delivered:
			t.Fatalf("%s is %s after a 2xx", d.Destination, d.State)
		}
	}
}

func (l *life) Replay(t *rapid.T) {
	name := aDestination.Draw(t, "destination")
	began := l.event.replay(Routing{Destinations: []string{name}}, always)
	d := l.event.Delivery(name)
	if began && (d.State != Pending || !d.Replay || d.Turn == l.inFlight[name]) {
		t.Fatalf("a replay began no round of its own: %+v", d)
	}
}

func (l *life) Discard(*rapid.T) { l.event.discard(&Query{}) }

func (l *life) Erase(t *rapid.T) {
	if l.steps < 25 {
		t.Skip("little can happen after it")
	}
	l.event.erase()
}

func (l *life) Check(t *rapid.T) {
	l.steps++
	e := l.event
	for _, d := range e.Deliveries {
		kept := len(d.Attempts)
		switch {
		case d.State == Delivered && !d.Reached:
			t.Fatalf("%s is delivered without a 2xx", d.Destination)
		case e.Payload == PayloadErased && !d.State.Finished():
			t.Fatal("an erased event is still owed")
		case kept != min(d.Tries, keptAttempts) || (kept > 0 && (d.Attempts[0].Number != 1 || d.Attempts[kept-1].Number != d.Tries)):
			t.Fatalf("kept the wrong attempts: %+v", d.Attempts)
		}
	}
	var decoded Event
	if err := codec.Decode(codec.Encode(e), &decoded); err != nil || !reflect.DeepEqual(&decoded, e) {
		t.Fatalf("the record does not survive storage: %v", err)
	}
}
