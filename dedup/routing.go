package dedup

import "slices"

// Routing is where an event goes under a config.
type Routing struct {
	Destinations []string
	Undecided    []Undecided
}

// Undecided is a destination whose condition could not be evaluated for an event.
// To send the event could leak it and to skip it could lose it, so it is kept as failed.
type Undecided struct {
	Destination string
	// Reason is stored unsealed and outlives erasure, so it must quote nothing of the event.
	Reason string
}

// Names returns the destinations of both kinds.
func (r Routing) Names() []string {
	names := slices.Clip(r.Destinations)
	for _, u := range r.Undecided {
		names = append(names, u.Destination)
	}
	return names
}

// Without returns the routing less the destinations for which drop is true.
func (r Routing) Without(drop func(destination string) bool) Routing {
	return Routing{
		Destinations: slices.DeleteFunc(slices.Clone(r.Destinations), drop),
		Undecided:    slices.DeleteFunc(slices.Clone(r.Undecided), func(u Undecided) bool { return drop(u.Destination) }),
	}
}
