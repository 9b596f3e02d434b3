package inspector

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// searchParameters hold text that may be about a person. They are only ever posted, since URLs are logged.
var searchParameters = []string{"q", "external_id", "where", "contains"}

// target is a page with the form that asks for it.
type target struct {
	Page string
	Form url.Values
}

// control is the link or button that leads to a target.
type control struct {
	target
	ID, Label string
}

// As returns the target's control.
func (t target) As(id, label string) control { return control{t, id, label} }

// Searches reports whether the form has search text, and so must be posted.
func (t target) Searches() bool { return slices.ContainsFunc(searchParameters, t.Form.Has) }

// Address is the target's URL. It has a mark in place of any search text.
func (t target) Address() string {
	query := without(t.Form, searchParameters...)
	if t.Searches() {
		query.Set("searched", "1")
	}
	return strings.TrimSuffix(t.Page+"?"+query.Encode(), "?")
}

// String is the page with its whole form, for the body of a request.
func (t target) String() string { return t.Page + "?" + t.Form.Encode() }

func without(form url.Values, names ...string) url.Values {
	rest := url.Values{}
	maps.Copy(rest, form)
	for _, name := range names {
		rest.Del(name)
	}
	return rest
}

// filledIn drops the fields that were left empty, and a zone that no time needs.
func filledIn(form url.Values) url.Values {
	filled := url.Values{}
	for name, values := range form {
		for _, value := range values {
			if !search.Blank(value) {
				filled.Add(name, value)
			}
		}
	}
	if !filled.Has("since") && !filled.Has("until") {
		filled.Del("zone")
	}
	return filled
}

// parseSelection reads a form that has only a selection, its bound and the others that are named.
// Any more is refused: a filter that is lost widens what a list shows, and what is done to it.
func parseSelection(form url.Values, others ...string) (s search.Selection, err error) {
	known := slices.Concat(search.Parameters, others, []string{"before", "zone"})
	for _, name := range slices.Sorted(maps.Keys(form)) {
		if meant, near := human.Nearest(name, known); near {
			return s, badInput(fmt.Errorf("there is no filter %q; did you mean %q?", name, meant))
		}
		if !slices.Contains(known, name) {
			return s, badInput(fmt.Errorf("there is no filter %q", name))
		}
	}
	zone, err := zoneOf(form)
	if err != nil {
		return s, badInput(err)
	}
	s, err = search.ParseSelection(form, time.Now().In(zone))
	if err != nil {
		return s, badInput(err)
	}
	s.Before, err = api.Bound(form, "before")
	return s, err
}

func zoneOf(form url.Values) (*time.Location, error) {
	zone, err := time.LoadLocation(form.Get("zone"))
	if err != nil {
		return nil, fmt.Errorf("the time zone %q is unknown here; press Clear, or write the times as 2027-01-31T12:00:00+02:00", form.Get("zone"))
	}
	return zone, nil
}

// resolveID takes q for an event's id, else an envelope's, else an external id.
func (v *visit) resolveID(s search.Selection, q string) (search.Selection, error) {
	if q == "" {
		return s, nil
	}
	if len(s.IDs) > 0 || s.Envelope != "" || s.ExternalID != "" {
		return s, badInput(errors.New("search for one id at a time"))
	}
	id := human.Pasted(q)
	// An external id may truly have invisible characters, as Persian does.
	for _, reading := range []search.Selection{{IDs: []string{id}}, {Envelope: id}, {ExternalID: q}, {ExternalID: id}} {
		s.IDs = reading.IDs
		s.Envelope = reading.Envelope
		s.ExternalID = reading.ExternalID
		page, err := v.operator.Page(v.r.Context(), reading, 1, 0)
		if err != nil || len(page.Events) > 0 {
			return s, err
		}
	}
	return s, v.operator.CheckNames(v.r.Context(), search.Selection{ExternalID: id})
}

// field is one control of the filter form.
type field struct {
	Name, Label, Hint, Value string
	// Options make it a menu.
	Options []string
	// Instant is set if Value is a fixed time, so that the page can show it in the viewer's zone.
	Instant time.Time
	// rare fields appear only when they have a value.
	rare bool
}

// IsTime reports whether the field is read in the form's zone.
func (f field) IsTime() bool { return f.Name == "since" || f.Name == "until" }

// fields returns the filter form, with a control for every value that the form has.
func (v *visit) fields(form url.Values, s search.Selection) (fields []field) {
	var endpoints, destinations []string
	for _, queue := range v.Gateway.Config().Queues() {
		endpoints = append(endpoints, queue.Endpoint)
		destinations = append(destinations, queue.Destination)
	}
	endpoints = distinct(endpoints)
	for _, blank := range []field{
		{Name: "q", Label: "Id", rare: true},
		{Name: "id", Label: "Event", rare: true},
		{Name: "seq", Label: "Number", rare: true},
		{Name: "envelope", Label: "Envelope", rare: true},
		{Name: "external_id", Label: "External id", rare: true},
		{Name: "signed_by", Label: "Signed only by", rare: true},
		{Name: "endpoint", Label: "Endpoint", Options: endpoints, rare: len(endpoints) < 2},
		{Name: "destination", Label: "Destination", Options: distinct(destinations)},
		{Name: "state", Label: "State", Options: search.StateNames(), rare: v.page == "failed"},
		{Name: "status", Label: "Last answer", Hint: "500, 5xx or error"},
		{Name: "mode", Label: "Mode", Options: []string{string(event.Live), string(event.Test)}},
		{Name: "type", Label: "Type", Hint: "envelope.*"},
		{Name: "since", Label: "Since", Hint: "2h, yesterday or a date", Instant: s.Since},
		{Name: "until", Label: "Until", Hint: "2027-01-31 12:00", Instant: s.Until},
		{Name: "contains", Label: "Payload contains", Hint: "dana@example.com"},
		{Name: "where", Label: "Payload field", Hint: "data.envelope.status=completed"},
		{Name: "limit", Label: "Only the newest", rare: true},
	} {
		if !form.Has(blank.Name) && !blank.rare {
			fields = append(fields, blank)
		}
		for _, value := range form[blank.Name] {
			fields = append(fields, blank.with(value))
		}
	}
	return fields
}

func (f field) with(value string) field {
	f.Value = value
	if f.Options != nil && !slices.Contains(f.Options, value) {
		f.Options = append(slices.Clip(f.Options), value)
	}
	if moment, _ := human.ParseTime(value, time.Now()); moment.Relative {
		f.Instant = time.Time{}
	}
	return f
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
