package dedup

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

// The promises that the state machine keeps, whatever happens in whatever order.
func TestPromisesHold(t *testing.T) {
	names := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", Site}), 0, 3, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		e, now := new(Event), Time(1)
		inFlight, replayed := map[string]uint32{}, map[string]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				if destinations := names.Draw(t, "destinations"); !e.DoneFor(destinations) {
					e.route(destinations, now)
					for _, name := range destinations {
						if d := e.Delivery(name); d.State != Pending && !d.Reached {
							t.Fatalf("after a 202, %s neither has the event nor will get it", name)
						}
					}
				}
			},
			"arrive undecided": func(t *rapid.T) {
				name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "destination")
				if e.DoneFor([]string{name}) {
					return
				}
				waited := e.Delivery(name) != nil && e.Delivery(name).State == Pending
				e.withhold(Routing{Undecided: []Undecided{{Destination: name, Reason: "no such overload"}}}, now)
				if d := e.Delivery(name); (d.State == Pending) != waited || (d.State.Finished() && !d.Reached) {
					t.Fatalf("an undecided delivery is %s", d.State)
				}
			},
			"lease": func(*rapid.T) {
				for _, d := range e.Deliveries {
					if _, flying := inFlight[d.Destination]; d.State == Pending && !flying {
						inFlight[d.Destination] = d.Turn
					}
				}
			},
			"settle": func(t *rapid.T) {
				for i, d := range e.Deliveries {
					if turn, flying := inFlight[d.Destination]; flying {
						status := rapid.SampledFrom([]int{204, 500}).Draw(t, "status")
						e.Deliveries[i].settle(turn, Result{Attempt: Attempt{Status: status}, RetryAt: Time(rapid.IntRange(0, 1).Draw(t, "retry"))})
						delete(inFlight, d.Destination)
						replayed[d.Destination] = replayed[d.Destination] || turn != d.Turn
					}
				}
			},
			"replay": func(t *rapid.T) {
				for _, name := range names.Draw(t, "destinations") {
					replayed[name] = e.replay(Routing{Destinations: []string{name}}, now) || replayed[name]
				}
			},
			"discard": func(*rapid.T) { e.discard(&Query{}) },
			"erase":   func(*rapid.T) { e.erase() },
			"": func(t *rapid.T) {
				for _, d := range e.Deliveries {
					switch numbers := len(d.Attempts); {
					case d.State == Pending && d.Reached && !replayed[d.Destination]:
						t.Fatalf("%s gets the event again, unasked", d.Destination)
					case d.State == Delivered && !d.Reached:
						t.Fatalf("%s is delivered without a 2xx", d.Destination)
					case e.Payload == PayloadErased && !d.State.Finished():
						t.Fatal("an erased event is still owed")
					case numbers > keptAttempts || (numbers > 0 && (d.Attempts[0].Number != 1 || d.Attempts[numbers-1].Number != d.Tries)):
						t.Fatalf("kept the wrong attempts: %+v", d.Attempts)
					}
				}
				var decoded Event
				if err := codec.Decode(codec.Encode(e), &decoded); err != nil || !slices.Equal(codec.Encode(&decoded), codec.Encode(e)) {
					t.Fatalf("the record does not survive storage: %v", err)
				}
			},
		})
	})
}
