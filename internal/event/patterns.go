package event

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Types are the event types that Bona Fide documents.
var Types = []string{
	"envelope.created", "envelope.ready",
	"recipient.sent", "recipient.viewed", "recipient.signed", "recipient.declined",
	"envelope.completed", "envelope.sealed", "envelope.declined", "envelope.voided", "envelope.expired",
	"signing_link.used", "webhook.test", "acceptance.created",
}

// Patterns select event types: "envelope.completed", "envelope.*". None means all.
type Patterns []string

// Validate refuses a pattern that is malformed or is really a list.
func (p Patterns) Validate() error {
	for i, pattern := range p {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.ContainsAny(pattern, ", ") {
			return fmt.Errorf("type pattern %d is malformed; write patterns like envelope.completed or envelope.*, with no commas", i+1)
		}
	}
	return nil
}

// Match reports whether eventType is selected.
func (p Patterns) Match(eventType string) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(pattern, eventType)
		return matched || pattern == "*"
	})
}
