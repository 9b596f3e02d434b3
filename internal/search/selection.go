// Package search chooses events, by their records and their payloads, in a store or in an export.
package search

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Selection chooses events. Every field that is set must hold; within a list, any entry may.
type Selection struct {
	IDs        []string
	Seqs       []uint64
	Endpoint   string
	Types      event.Patterns
	States     []dedup.State
	Envelope   string
	ExternalID string
	// Destination chooses events with a delivery to it. States and Status are then of that delivery, and else of any.
	Destination string
	// Status is the last attempt's answer.
	Status dedup.Answers
	Mode   event.Mode
	// Where and Contains are of the payload, and must all hold. Contains ignores letter case and JSON's escapes.
	Where    []Condition
	Contains string
	// SignedBy chooses events that verified under this fingerprint and no other.
	SignedBy string
	// Since and Until bound the time of receipt; Until is exclusive.
	Since, Until time.Time
	// Limit keeps the newest so many; zero keeps all.
	Limit int

	// After and Before bound Seq, for paging and for acting on just what a preview showed. They are not parameters.
	After, Before uint64
	// Previewed, unless empty, takes the place of Seqs: it is the events that a preview of this selection found.
	Previewed []uint64
	// Forward makes Limit keep the oldest.
	Forward bool
}

// Parameters are the names that [ParseSelection] reads.
var Parameters = []string{
	"id", "seq", "endpoint", "destination", "type", "state", "status", "mode", "envelope", "external_id",
	"where", "contains", "signed_by", "since", "until", "limit",
}

// Repeatable reports whether one of [Parameters] takes several values.
func Repeatable(name string) bool {
	return slices.Contains([]string{"id", "seq", "type", "state", "where"}, name)
}

// ParseSelection reads a selection from flags or a query. Dates are in now's zone.
func ParseSelection(values url.Values, now time.Time) (s Selection, err error) {
	for _, name := range Parameters {
		if len(values[name]) > 1 && !Repeatable(name) {
			return s, fmt.Errorf("%s is given twice, and takes one value", name)
		}
	}
	one := func(name string) string { return human.Pasted(values.Get(name)) }
	list := func(name string) []string {
		return strings.Fields(strings.ReplaceAll(strings.Join(values[name], " "), ",", " "))
	}
	s = Selection{
		Endpoint: one("endpoint"), Types: list("type"), Envelope: one("envelope"),
		Destination: one("destination"), Mode: event.Mode(strings.ToLower(one("mode"))), Contains: one("contains"),
		ExternalID: values.Get("external_id"), SignedBy: strings.ToLower(one("signed_by")),
	}
	for _, id := range values["id"] {
		s.IDs = append(s.IDs, human.Pasted(id))
	}
	for _, text := range list("seq") {
		seq, err := strconv.ParseUint(text, 10, 62)
		if err != nil {
			return s, fmt.Errorf("seq %q is not the number of an event", text)
		}
		s.Seqs = append(s.Seqs, seq)
	}
	for _, text := range values["where"] {
		if strings.TrimSpace(text) == "" {
			continue
		}
		condition, err := parseCondition(human.Pasted(text))
		if err != nil {
			return s, err
		}
		s.Where = append(s.Where, condition)
	}
	if s.Status, err = dedup.ParseAnswers(one("status")); err != nil {
		return s, err
	}
	if s.Mode != event.Either && s.Mode != event.Live && s.Mode != event.Test {
		return s, fmt.Errorf("mode %q is neither live nor test", s.Mode)
	}
	for _, name := range list("state") {
		state := dedup.State(strings.ToLower(name))
		if !slices.Contains(dedup.States, state) {
			return s, fmt.Errorf("%q is not a state; the states are %v", name, dedup.States)
		}
		s.States = append(s.States, state)
	}
	if limit := one("limit"); limit != "" {
		if s.Limit, err = strconv.Atoi(limit); err != nil || s.Limit <= 0 {
			return s, fmt.Errorf("limit %q is not a number above zero", limit)
		}
	}
	if s.Since, err = parseTime(one("since"), now, 0); err != nil {
		return s, fmt.Errorf("since: %w", err)
	}
	if s.Until, err = parseTime(one("until"), now, 1); err != nil {
		return s, fmt.Errorf("until: %w", err)
	}
	if !s.Until.IsZero() && s.Since.After(s.Until) {
		return s, fmt.Errorf("since (%s) is after until (%s)", s.Since.Format(time.RFC3339), s.Until.Format(time.RFC3339))
	}
	return s, s.Types.Validate()
}

// parseTime moves a bare date on by days, so that "until" includes the day that it names.
func parseTime(text string, now time.Time, days int) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := human.ParseDuration(text); text == "now" || (err == nil && ago >= 0) {
		return now.Add(-ago), nil
	}
	if date, err := time.ParseInLocation(time.DateOnly, text, now.Location()); err == nil {
		return date.AddDate(0, 0, days), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write 2h, 7d, 2027-01-31 or 2027-01-31T12:00:00Z", text)
}

// Values is the inverse of [ParseSelection].
func (s Selection) Values() url.Values {
	values := url.Values{}
	add := func(name string, texts ...string) {
		for _, text := range texts {
			if text != "" || name == "id" { // an empty id must select nothing, and not everything
				values.Add(name, text)
			}
		}
	}
	add("id", s.IDs...)
	add("endpoint", s.Endpoint)
	add("type", s.Types...)
	add("envelope", s.Envelope)
	add("external_id", s.ExternalID)
	add("signed_by", s.SignedBy)
	add("destination", s.Destination)
	add("status", string(s.Status))
	add("mode", string(s.Mode))
	add("contains", s.Contains)
	for _, condition := range s.Where {
		add("where", condition.String())
	}
	for _, seq := range s.Seqs {
		add("seq", strconv.FormatUint(seq, 10))
	}
	for _, state := range s.States {
		add("state", string(state))
	}
	for name, at := range map[string]time.Time{"since": s.Since, "until": s.Until} {
		if !at.IsZero() {
			add(name, at.UTC().Format(time.RFC3339Nano))
		}
	}
	if s.Limit > 0 {
		add("limit", strconv.Itoa(s.Limit))
	}
	return values
}

// unrecorded has signed_by since a secret is easily given for its fingerprint.
var unrecorded = []string{"id", "seq", "envelope", "external_id", "where", "contains", "signed_by"}

// nameLike takes names, patterns and times, but not an email address or a full name that went to the wrong flag.
var nameLike = regexp.MustCompile(`^[\pL\pN_.,:/*?-]+$`)

// Impersonal describes the selection without the text that a person typed freely,
// which may be about someone, and which erasure could not reach where this goes.
func (s Selection) Impersonal() string {
	var terms []string
	values := s.Values()
	for _, name := range Parameters {
		switch {
		case !values.Has(name):
		case slices.Contains(unrecorded, name), !nameLike.MatchString(strings.Join(values[name], ",")):
			terms = append(terms, name+"=…")
		default:
			terms = append(terms, name+"="+strings.Join(values[name], ","))
		}
	}
	return cmp.Or(strings.Join(terms, " "), "all")
}

// Everything reports whether the selection leaves nothing out.
func (s Selection) Everything() bool { return len(s.Values()) == 0 }

// query leaves out the external id, the payload and the limit.
func (s Selection) query() dedup.Query {
	if len(s.Previewed) > 0 {
		s.Seqs = s.Previewed
	}
	return dedup.Query{
		IDs: s.IDs, Endpoint: s.Endpoint, Types: s.Types, States: s.States, Envelope: s.Envelope, SoleSigner: s.SignedBy,
		Seqs: s.Seqs, Destination: s.Destination, Answers: s.Status, Mode: s.Mode, After: s.After, Before: s.Before,
		Since: dedup.At(s.Since), Until: dedup.At(s.Until),
	}
}

// Filter returns the store's query for the selection, leaving out its limit and what it asks of the payload.
func (s Selection) Filter(ledger *dedup.Ledger) dedup.Query {
	query := s.query()
	if s.ExternalID != "" {
		query.Indexes = ledger.Indexes(s.ExternalID)
	}
	return query
}

// Apply returns the records of a source that are selected. With a limit, it holds that many in memory.
func (s Selection) Apply(source export.Source) export.Source {
	return func(yield func(*export.Record, error) bool) {
		var newest []*export.Record
		unseen := slices.Clone(s.IDs)
		for r, err := range source {
			if err == nil {
				unseen = slices.DeleteFunc(unseen, func(id string) bool { return id == r.ID })
			}
			switch {
			case err == nil && !s.matches(r):
			case err == nil && s.Limit > 0:
				newest = append(newest[max(0, len(newest)+1-s.Limit):], r)
			case !yield(r, err):
				return
			}
		}
		for _, r := range newest {
			if !yield(r, nil) {
				return
			}
		}
		if len(unseen) > 0 {
			yield(nil, fmt.Errorf("the file has no event with id %q", unseen[0]))
		}
	}
}

func (s Selection) matches(e *export.Record) bool {
	if s.ByPayload() && (e.Request == nil || !s.MatchesBody(e.Request.Body())) {
		return false
	}
	query := s.query()
	return query.Matches(e.Outline()) && (s.ExternalID == "" || e.ExternalID == event.Clip(s.ExternalID, seal.MaxExternalIDBytes))
}

// Blank reports whether a parameter's value says nothing, and so would select more than was meant.
func Blank(value string) bool { return strings.Trim(human.Pasted(value), " \t\r\n,") == "" }
