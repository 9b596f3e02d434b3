package inspector

import (
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// alert is a problem with what can be seen and done about it here.
type alert struct {
	problem.Problem
	// Link leads to what it counts, under Label.
	Link, Label string
	// Command is for what only a shell can do.
	Command string
	// Selection is what Replay and Discard act on.
	Selection               url.Values
	Resume, Replay, Discard bool
}

func newAlert(p problem.Problem, readOnly bool) alert {
	a := alert{Problem: p}
	events := func(page, label string, states ...dedup.State) {
		a.Selection = search.Selection{Endpoint: p.Endpoint, Destination: p.Destination, States: states}.Values()
		a.Link = page + "?" + a.Selection.Encode()
		a.Label = label
	}
	offer := func(remedy string, buttons ...*bool) {
		if readOnly {
			return
		}
		a.Remedy = remedy
		for _, button := range buttons {
			*button = true
		}
	}
	atEndpoint := url.Values{"endpoint": {p.Endpoint}}.Encode()
	switch p.Kind {
	case problem.DestinationPaused:
		events("events", "See what waits", dedup.Pending)
		offer("", &a.Resume)
	case problem.BacklogOld, problem.Throttled:
		events("events", "See what waits", dedup.Pending)
	case problem.DestinationRemoved:
		events("events", "See the backlog", dedup.Pending, dedup.Failed)
		offer("Put it back, or give up.", &a.Discard)
	case problem.DeliveriesFailed:
		events("failed", "See why", dedup.Failed)
		offer("", &a.Replay, &a.Discard)
	case problem.DestinationFailing:
		owed := []dedup.State{dedup.Pending}
		if p.Destination == dedup.Site {
			owed = append(owed, dedup.Failed) // the sender retries those
		}
		events("events", "See its answers", owed...)
		a.Remedy = "Fix the app, and they are tried again."
	case problem.FilterMatchesNone, problem.TypeUnreadable:
		if p.Destination != "" { // other destinations may have taken them, so no state selects them
			a.Link = "events?" + atEndpoint
			a.Label = "See the events"
			break
		}
		events("events", "See the events", dedup.Ignored)
		offer("Correct the filter, then replay them.", &a.Replay)
	case problem.NothingVerifies, problem.Unavailable, problem.NoSecret:
		a.Link = "refusals?" + atEndpoint
		a.Label = "See the refusals"
	case problem.StoreUnavailable:
		a.Link = "refusals"
		a.Label = "See the refusals"
	case problem.Silence:
		a.Link = "events?" + atEndpoint
		a.Label = "See the last events"
	case problem.SecretFile, problem.Rotation, problem.SecretExpiring, problem.SecretUnneeded:
		a.Link = "./?" + atEndpoint
		a.Label = "See the secrets"
	default:
	}
	if at := shellCommand.FindStringIndex(a.Remedy); at != nil {
		a.Command = a.Remedy[at[0]:]
		a.Remedy = a.Remedy[:at[0]]
	}
	return a
}

// ID names the alert's element, by which live updates know it.
func (a alert) ID() string { return strings.ReplaceAll(a.Key(), " ", "-") }

var (
	shellCommand = regexp.MustCompile(`caddy bonafide .*$`)
	timestamp    = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)
)

// phrase is some words, and the time that follows them, if any.
type phrase struct {
	Words string
	At    time.Time
}

// Phrases sets the times in the summary and remedy apart, so that they show in the viewer's zone.
func (a alert) Phrases() (phrases []phrase) {
	text := a.String()
	times := timestamp.FindAllString(text, -1)
	for i, words := range timestamp.Split(text, -1) {
		next := phrase{Words: words}
		if i < len(times) {
			next.At, _ = time.Parse(time.RFC3339, times[i]) // the gateway wrote it
		}
		phrases = append(phrases, next)
	}
	return phrases
}
