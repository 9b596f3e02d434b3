package event

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Types are the event types that Bona Fide documents.
var Types = []string{
	"envelope.created", "envelope.ready",
	"recipient.sent", "recipient.viewed", "recipient.signed", "recipient.declined",
	"envelope.completed", "envelope.sealed", "envelope.declined", "envelope.voided", "envelope.expired",
	"signing_link.used", "webhook.test", "acceptance.created",
}

// Patterns select event types: "envelope.completed", "envelope.*". None means all.
// "=name" selects just that name, and is never taken for a slip.
type Patterns []string

// Validate refuses a pattern that is malformed, or is really a list, a negation or a placeholder.
func (p Patterns) Validate() error {
	for i, pattern := range p {
		if len(pattern) > 1 && pattern[0] == '=' {
			continue
		}
		_, err := path.Match(pattern, "")
		if err != nil || !plainPattern.MatchString(pattern) {
			return fmt.Errorf("type pattern %d is malformed; write patterns like envelope.completed or envelope.*, with no brackets or quotes around them, and nothing negated", i+1)
		}
	}
	return nil
}

var plainPattern = regexp.MustCompile(`^[^!=,;|{}'"\pZ\pC][^,;|{}'"\pZ\pC]*$`)

// CheckSpelling refuses a pattern that selects no documented type and nearly does.
// It would load, and then every event that it was meant for would be ignored.
func (p Patterns) CheckSpelling() error {
	for _, pattern := range p {
		if meant, found := meantBy(pattern); found {
			return fmt.Errorf("%q selects no documented type; did you mean %q? If your sender has a type of that very name, put = before the name", pattern, meant)
		}
	}
	return nil
}

func meantBy(pattern string) (string, bool) {
	lower := strings.ToLower(pattern)
	switch {
	case strings.HasPrefix(pattern, "="), slices.ContainsFunc(Types, Patterns{pattern}.Match):
		return "", false
	case slices.ContainsFunc(Types, Patterns{lower}.Match):
		return lower, true
	case lower == "all", lower == "any", lower == ".*":
		return "*", true
	}
	known := slices.Clone(Types)
	for _, name := range Types {
		subject, verb, _ := strings.Cut(name, ".")
		if lower == subject || lower == subject+"s" {
			return subject + ".*", true
		}
		if strings.HasPrefix(pattern, "*") {
			known = append(known, "*."+verb)
		}
		if strings.HasSuffix(pattern, "*") {
			for end := len(subject) + 1; end <= len(name); end++ {
				known = append(known, name[:end]+"*")
			}
		}
	}
	return human.Nearest(pattern, known)
}

// Match reports whether eventType is selected.
func (p Patterns) Match(eventType string) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(pattern string) bool {
		if name, exact := strings.CutPrefix(pattern, "="); exact {
			return name == eventType
		}
		matched, _ := path.Match(hideSlashes(pattern), hideSlashes(eventType))
		return matched || pattern == "*"
	})
}

// hideSlashes lets "orders*" select Shopify's "orders/create": the wildcards of [path.Match] stop at a slash.
func hideSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }

// Excludes reports whether it is certain that no type is selected by both p and other.
func (p Patterns) Excludes(other Patterns) bool {
	for _, a := range p {
		for _, b := range other {
			if mayOverlap(a, b) {
				return false
			}
		}
	}
	return len(p) > 0 && len(other) > 0
}

func mayOverlap(a, b string) bool {
	startA, wholeA := literalStart(a)
	startB, wholeB := literalStart(b)
	switch {
	case wholeA:
		return Patterns{b}.Match(startA)
	case wholeB:
		return Patterns{a}.Match(startB)
	default:
		return strings.HasPrefix(startA, startB) || strings.HasPrefix(startB, startA)
	}
}

// literalStart returns what precedes a pattern's first wildcard, and whether it has none.
func literalStart(pattern string) (start string, whole bool) {
	if name, exact := strings.CutPrefix(pattern, "="); exact {
		return name, true
	}
	if i := strings.IndexAny(pattern, `*?[\`); i >= 0 {
		return pattern[:i], false
	}
	return pattern, true
}
