package search

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Parameters are the names that [ParseSelection] reads.
var Parameters = []string{
	"id", "seq", "endpoint", "destination", "type", "state", "status", "mode", "envelope", "external_id",
	"where", "contains", "signed_by", "since", "until", "limit",
}

// Repeatable reports whether one of [Parameters] takes several values.
func Repeatable(name string) bool {
	return slices.Contains([]string{"id", "seq", "type", "state", "where"}, name)
}

// Blank reports whether a parameter's value says nothing, and so would select more than was meant.
func Blank(value string) bool { return len(human.List(value)) == 0 }

var fingerprint = regexp.MustCompile(`^[0-9a-f]{8}$`)

// ParseSelection reads a selection from flags or a query. Times that name no zone are in now's.
func ParseSelection(values url.Values, now time.Time) (s Selection, err error) {
	for _, name := range Parameters {
		if len(values[name]) > 1 && !Repeatable(name) {
			return s, fmt.Errorf("%s is given twice, and takes one value", name)
		}
	}
	one := func(name string) string { return human.Pasted(values.Get(name)) }
	s = Selection{
		Endpoint: one("endpoint"), Destination: one("destination"), Types: human.List(values["type"]...),
		Envelope: one("envelope"), ExternalID: values.Get("external_id"), Contains: one("contains"),
		Mode: event.Mode(human.Keyword(one("mode"))), SignedBy: human.Keyword(one("signed_by")),
	}
	for _, id := range values["id"] {
		s.IDs = append(s.IDs, human.Pasted(id))
	}
	if s.Mode != event.Either && s.Mode != event.Live && s.Mode != event.Test {
		return s, fmt.Errorf("mode %q is neither live nor test", s.Mode)
	}
	if s.SignedBy != "" && !fingerprint.MatchString(s.SignedBy) {
		// The error does not quote it, since it is likely the secret itself.
		return s, errors.New("signed_by takes one secret's fingerprint, which is 8 hex digits; caddy bonafide status lists them")
	}
	s.Status, err = dedup.ParseAnswers(one("status"))
	return s, cmp.Or(
		err,
		s.readSeqs(values["seq"]),
		s.readConditions(values["where"]),
		s.readStates(values["state"]),
		s.readLimit(one("limit")),
		s.readTimes(one("since"), one("until"), now),
		s.Types.Validate(),
		s.Types.CheckSpelling(),
	)
}

// CheckAge refuses an until that could be minutes or months, for an action that destroys what is older.
func CheckAge(values url.Values) error {
	if err := human.CheckAge(values.Get("until")); err != nil {
		return fmt.Errorf("until: %q %w", values.Get("until"), err)
	}
	return nil
}

// ParseBound reads a parameter that is one event's seq. It is zero if absent.
func ParseBound(values url.Values, name string) (uint64, error) {
	return parseSeq(name, cmp.Or(values.Get(name), "0"))
}

func parseSeq(name, text string) (uint64, error) {
	seq, err := strconv.ParseUint(human.Pasted(text), 10, 62)
	if err != nil {
		return 0, fmt.Errorf("%s must be the seq of an event, which is a number", name)
	}
	return seq, nil
}

func (s *Selection) readSeqs(texts []string) error {
	for _, text := range human.List(texts...) {
		seq, err := parseSeq("seq", text)
		if err != nil {
			return err
		}
		s.Seqs = append(s.Seqs, seq)
	}
	return nil
}

func (s *Selection) readConditions(texts []string) error {
	for _, text := range texts {
		if strings.TrimSpace(text) == "" {
			continue
		}
		condition, err := parseCondition(human.Pasted(text))
		if err != nil {
			return err
		}
		s.Where = append(s.Where, condition)
	}
	return nil
}

// StateNames returns [dedup.States] as text.
func StateNames() (names []string) {
	for _, state := range dedup.States {
		names = append(names, string(state))
	}
	return names
}

func (s *Selection) readStates(texts []string) error {
	for _, text := range human.List(texts...) {
		state := dedup.State(human.Keyword(text))
		if !slices.Contains(dedup.States, state) {
			return errors.New(human.Unknown("state", text, StateNames()))
		}
		s.States = append(s.States, state)
	}
	return nil
}

func (s *Selection) readLimit(text string) (err error) {
	if text == "" {
		return nil
	}
	s.Limit, err = human.ParseCount(text)
	if err != nil {
		return fmt.Errorf("limit %q %w", text, err)
	}
	return nil
}

// readTimes has a day count whole, at either end.
func (s *Selection) readTimes(since, until string, now time.Time) error {
	if since != "" {
		moment, err := human.ParseTime(since, now)
		if err != nil {
			return fmt.Errorf("since: %q %w", since, err)
		}
		s.Since = moment.Start
	}
	if until == "" {
		return nil
	}
	moment, err := human.ParseTime(until, now)
	if err != nil {
		return fmt.Errorf("until: %q %w", until, err)
	}
	s.Until = moment.End
	switch {
	case s.Until.Unix() <= 0: // to a query, a zero time is no bound at all
		return fmt.Errorf("until: %q is before any event; check the year", until)
	case s.Since.After(s.Until):
		return fmt.Errorf("since (%s) is after until (%s)", s.Since.Format(time.RFC3339), s.Until.Format(time.RFC3339))
	}
	return nil
}
