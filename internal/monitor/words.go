package monitor

import (
	"regexp"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

var (
	plainType = regexp.MustCompile(`^[\w.-]{1,64}$`)
	// particular is what an error has of one connection, or quotes from an app.
	particular = regexp.MustCompile(`\S+:\d+->| ?".*"`)
)

// TypeName is an event's type as a problem may state it. A type is the sender's
// text, and a problem ends up in chat rooms, where text can ping and link.
func TypeName(eventType string) string {
	switch {
	case eventType == "":
		return "(no type)"
	case !plainType.MatchString(eventType):
		return "(an unusual type)"
	default:
		return eventType
	}
}

// AnswerName is a failed attempt's answer as a problem may state it, and alike for like failures.
func AnswerName(attempt dedup.Attempt) string {
	return event.Clip(particular.ReplaceAllString(attempt.Summary(), ""), 160)
}
