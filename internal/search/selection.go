// Package search chooses events, by their records and their payloads, in a store or in an export.
package search

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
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
