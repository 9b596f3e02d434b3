package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// screenful is how many events a terminal gets unless more are asked for.
const screenful = 50

func eventsCommand() *cobra.Command {
	var (
		conn connection
		sel  selector
	)
	cmd := &cobra.Command{
		Use: "events [ID...]", Short: "Lists stored events",
		Long: `Lists stored events, oldest first. A terminal gets the newest 50 unless --limit or --all is given.

With --envelope or --external-id, it tells each contract's story: its events in
the order in which they happened, with duplicates, attempts and the app's answers.`,
		Example: examples("events --state failed --since 7d", "events --external-id customer_1042", "events --contains dana@example.com",
			"events --destination crm --status 5xx", "events --follow --type 'envelope.*' --since now"),
	}
	conn.addFlagsWithStore(cmd)
	sel.addFlags(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "go on with new events; with no selection, list only those")
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		selection, err := sel.parse(ids)
		if err != nil {
			return err
		}
		story := (selection.Envelope != "" || selection.ExternalID != "") && !*follow
		onlyNew := sel.none(selection)
		shortened := !out.json && !*follow && !sel.all && selection.Limit == 0 && isTerminal(os.Stdout)
		if shortened {
			selection.Limit = screenful
		}
		return conn.withSearch(out, func(client *api.Client) error {
			lines := eventLines(ctx, out, client, selection.Values(), *follow, onlyNew)
			var listed int
			switch {
			case out.json:
				_, err := copyLines(out, lines, nil)
				return err
			case story:
				listed, err = printStories(out, lines)
			default:
				listed, err = printEvents(out, lines, selection, *follow)
			}
			if err == nil && listed == 0 && !*follow {
				out.hint("No events match.")
			} else if shortened && listed == screenful {
				out.hint("These are the newest %d; use --limit or --all for more.", screenful)
			}
			return err
		})
	})
}

// eventLines streams a selection and, with follow, the events that come after it.
func eventLines(ctx context.Context, out *output, client *api.Client, form url.Values, follow, onlyNew bool) api.Lines {
	if !follow {
		return client.Stream(ctx, "events", form)
	}
	if onlyNew {
		form.Set("after", "now")
	}
	return client.Follow(ctx, form, func(err error) {
		if err == nil {
			out.hint("Connected; following new events. Ctrl-C stops.")
		} else {
			out.hint("Disconnected: %v. Trying again; no event will be missed.", err)
		}
	})
}

// copyLines writes a stream as it is, and passes each line to seen, if that is not nil.
func copyLines(out *output, lines api.Lines, seen func([]byte)) (copied int, err error) {
	for line, err := range lines {
		if err != nil {
			return copied, err
		}
		copied++
		if seen != nil {
			seen(line)
		}
		if _, err := out.Write(append(line, '\n')); err != nil { // over the line's own break
			return copied, err
		}
	}
	return copied, nil
}

func printEvents(out *output, lines api.Lines, selection search.Selection, live bool) (listed int, err error) {
	withAnswers := selection.Status != "" || selection.Destination != "" || slices.Contains(selection.States, dedup.Failed)
	heading := []string{"RECEIVED", "ID", "TYPE", "STATE", "ENVELOPE", "ENDPOINT", "EXTERNAL ID"}
	if withAnswers {
		heading = append(heading, "LAST ANSWER")
	}
	events := out.table("")
	if live {
		events.widths = []int{19, 20, 18, 9, 20}
	}
	defer events.print()
	for e, err := range api.Decode[export.Summary](lines) {
		if err != nil {
			return listed, err
		}
		listed++
		if listed == 1 {
			events.row(heading...)
		}
		cells := []string{localTime(e.ReceivedAt), e.ID, e.Type, statesOf(e), e.EnvelopeID, e.Endpoint, e.ExternalID}
		if withAnswers {
			cells = append(cells, lastAnswers(e, selection.Destination))
		}
		events.row(cells...)
		if live {
			events.print()
		}
	}
	return listed, nil
}

// statesOf names the states of all of an event's deliveries, so that a row shows why it was selected.
func statesOf(e *export.Summary) string {
	var names []string
	for _, state := range e.States() {
		names = append(names, string(state))
	}
	return strings.Join(names, ",")
}

// lastAnswers tells how each of an event's deliveries last went, or only the one to destination.
func lastAnswers(e *export.Summary, destination string) string {
	var answers []string
	for _, d := range e.Deliveries {
		if destination == "" || d.Destination == destination {
			answers = append(answers, d.Destination+": "+cmp.Or(d.LastAnswer(), whyUntried(d)))
		}
	}
	return strings.Join(answers, "; ")
}

// whyUntried describes a delivery with no attempt. One fails so only in an outage, for which earlier builds kept no reason.
func whyUntried(d export.Delivery) string {
	if d.State == dedup.Failed {
		return dedup.ExpiredUntried
	}
	return "not tried"
}

func printStories(out *output, lines api.Lines) (listed int, err error) {
	var envelopes []string
	stories := map[string][]*export.Summary{}
	for e, err := range api.Decode[export.Summary](lines) {
		if err != nil {
			return listed, err
		}
		listed++
		if stories[e.EnvelopeID] == nil {
			envelopes = append(envelopes, e.EnvelopeID)
		}
		stories[e.EnvelopeID] = append(stories[e.EnvelopeID], e)
	}
	for i, envelope := range envelopes {
		story := stories[envelope]
		slices.SortStableFunc(story, func(a, b *export.Summary) int { return a.CreatedAt.Compare(b.CreatedAt) })
		if i > 0 {
			out.line("")
		}
		heading := "Envelope " + envelope
		if externalID := story[len(story)-1].ExternalID; externalID != "" {
			heading += ", external id " + externalID
		}
		out.line("%s", heading)
		for _, e := range story {
			line := fmt.Sprintf("  %s  %-18s  %s  %s", localTime(e.CreatedAt), e.Type, e.ID, e.State)
			if e.Duplicates > 0 {
				line += ", " + human.Count(e.Duplicates, "duplicate")
			}
			out.line("%s", line)
			printAttempts(out, "      ", e.Deliveries)
		}
	}
	return listed, nil
}

func printAttempts(out *output, indent string, deliveries []export.Delivery) {
	attempts := out.table(indent)
	for _, d := range deliveries {
		for _, a := range d.Attempts {
			answer := a.Answer()
			if a.Replay {
				answer += " (replay)"
			}
			if a.Location != "" {
				answer += " → " + a.Location
			}
			if a.Response != "" {
				answer += fmt.Sprintf(": %.200s", strings.TrimSpace(a.Response))
			}
			attempts.row(d.Destination, "#"+strconv.Itoa(a.Number), localTime(a.At), human.Duration(a.Duration()), answer)
		}
		if !d.NextAttempt.IsZero() {
			attempts.row(d.Destination, "#"+strconv.Itoa(d.AttemptCount+1), localTime(d.NextAttempt), "", "due")
		} else if len(d.Attempts) == 0 {
			attempts.row(d.Destination, string(d.State)+", "+whyUntried(d))
		}
	}
	attempts.print()
}
