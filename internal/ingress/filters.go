package ingress

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// Filter is the options by which an endpoint, or one of its destinations, ignores events.
type Filter struct {
	// Destination is empty for the endpoint's own.
	Destination string
	// Options names those that are set.
	Options string
	// Name changes with their values, so that a corrected filter starts afresh.
	Name string

	events event.Patterns
}

// Filters returns the endpoint's filter and its destinations', where there are any.
func (e *Endpoint) Filters() []Filter {
	e.listFilters.Do(func() {
		e.addFilter("", e.Events, "mode", string(e.Mode))
		for _, d := range e.Destinations {
			e.addFilter(d.Queue.Destination, d.Events, "when", d.WhenText)
		}
	})
	return e.filters
}

func (e *Endpoint) addFilter(destination string, events event.Patterns, otherOption, otherValue string) {
	var options []string
	if len(events) > 0 {
		options = append(options, "events")
	}
	if otherValue != "" {
		options = append(options, otherOption)
	}
	if options != nil {
		name := fmt.Sprintf("%s/%s/%x", e.Name, destination, xxhash.Sum64String(fmt.Sprint(events, otherValue)))
		e.filters = append(e.filters, Filter{Destination: destination, Options: strings.Join(options, " and "), Name: name, events: events})
	}
}

// watchFilters tells the monitor what each filter that saw an event made of it.
func (rc *Receiver) watchFilters(e *Endpoint, facts event.Facts, routing dedup.Routing) {
	for _, filter := range e.Filters() {
		matched := e.admits(facts)
		if filter.Destination != "" {
			if !matched {
				return
			}
			matched = slices.Contains(routing.Names(), filter.Destination)
		}
		if matched {
			rc.monitor.End(monitor.Unmatched, filter.Name)
		} else {
			rc.monitor.Extend(monitor.Unmatched, filter.Name, "", monitor.TypeName(facts.Type))
		}
		if facts.Type != "" {
			rc.monitor.End(monitor.Untyped, filter.Name)
		} else if !filter.events.Match("") {
			rc.monitor.Extend(monitor.Untyped, filter.Name, "", "")
		}
	}
}
