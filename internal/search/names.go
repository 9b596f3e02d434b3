package search

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Names are the endpoints that a config, a store or an export has, each with its destinations.
type Names map[string][]string

// Add notes an endpoint, and one of its destinations unless that is empty.
func (n Names) Add(endpoint, destination string) {
	destinations := n[endpoint]
	if destination != "" && !slices.Contains(destinations, destination) {
		destinations = append(destinations, destination)
	}
	n[endpoint] = destinations
}

// Check fails if a selection's endpoint or destination is not among them, and names the nearest that is.
func (n Names) Check(s Selection) error {
	if _, known := n[s.Endpoint]; s.Endpoint != "" && !known {
		return errors.New(human.Unknown("endpoint", s.Endpoint, slices.Collect(maps.Keys(n))))
	}
	if s.Destination == "" {
		return nil
	}
	var destinations []string
	for endpoint, own := range n {
		if s.Endpoint == "" || s.Endpoint == endpoint {
			destinations = append(destinations, own...)
		}
	}
	if slices.Contains(destinations, s.Destination) {
		return nil
	}
	message := human.Unknown("destination", s.Destination, destinations)
	if s.Endpoint != "" {
		message = fmt.Sprintf("at endpoint %q, %s", s.Endpoint, message)
	}
	return errors.New(message)
}

// ErrList is for an id that looks like a list and that no event has. It does not quote the id, which may be personal.
var ErrList = errors.New("the envelope or external id looks like a list, and no event has it as one id; give one at a time (erase takes the flag once for each)")

// ListLike returns the selection's envelope and external id, each as a selection of its own, if it
// looks like several. An id may truly have a comma, so it is a mistake only if no event has it.
func (s Selection) ListLike() (ids []Selection) {
	if strings.ContainsAny(s.Envelope, ",; \t\n") {
		ids = append(ids, Selection{Envelope: s.Envelope})
	}
	if strings.ContainsAny(s.ExternalID, ",\n") {
		ids = append(ids, Selection{ExternalID: s.ExternalID})
	}
	return ids
}
