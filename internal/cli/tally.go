package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// tally prints the results of a replay, and decides its exit status.
type tally struct {
	out      *output
	rows     *table
	bar      *progress
	outcomes map[string]int
	total    int
	// damaged counts the failures that are of a file's lines, and not of events.
	damaged int
	// action is the id of a replay by the gateway.
	action string
	// strict makes a skipped event a failure, for events that were named one by one.
	strict bool
}

func (t *tally) add(result replay.Result) {
	t.outcomes[result.Outcome]++
	t.total++
	if result.ID == "" {
		t.damaged++
	}
	if t.total == 1 {
		t.rows.widths = []int{9, 0, 18}
	}
	if t.action != result.Action && !t.out.json {
		t.bar.clear()
		t.out.line("Action %s", result.Action)
	}
	t.action = result.Action
	t.bar.add(1)
	routine := result.Outcome == replay.OutcomeDelivered || result.Outcome == replay.OutcomeQueued
	switch {
	case t.out.json:
		_ = t.out.object(result) // the last flush reports it
	case t.bar == nil || !routine:
		t.bar.clear()
		t.rows.row(result.Outcome, result.ID, result.Type, strings.Trim(result.Destination+": "+result.Detail, ": "))
		t.rows.print()
	}
}

func (t *tally) conclude(err error) error {
	t.bar.finish()
	var parts []string
	for _, outcome := range []string{
		replay.OutcomeDelivered, replay.OutcomeQueued, replay.OutcomeRetrying, replay.OutcomeFailed, replay.OutcomeSkipped,
	} {
		if n := t.outcomes[outcome]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, outcome))
		}
	}
	if n := t.outcomes[replay.OutcomeDryRun]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d would be sent (dry run)", n))
	}
	if t.total > 0 {
		t.out.hint("%s.", strings.Join(parts, ", "))
	} else if err == nil {
		t.out.hint("No events match.")
	}
	if t.outcomes[replay.OutcomeQueued]+t.outcomes[replay.OutcomeRetrying] > 0 && t.action != "" {
		t.out.hint("To follow it: caddy bonafide activity --follow %s", t.action)
		t.out.hint("To stop it:   caddy bonafide replay --cancel %s", t.action)
	}
	skipped := t.outcomes[replay.OutcomeSkipped]
	switch {
	case err != nil:
		return err
	case t.damaged > 0 && t.damaged == t.outcomes[replay.OutcomeFailed]:
		return fmt.Errorf("%s of the file could not be read; the list above says why", human.Count(t.damaged, "line"))
	case t.outcomes[replay.OutcomeFailed] > 0:
		return fmt.Errorf("%s failed; the list above says why", human.Count(t.outcomes[replay.OutcomeFailed], "event"))
	case t.outcomes[replay.OutcomeRetrying] > 0:
		return errors.New("the app did not take every event; the gateway goes on retrying")
	case skipped > 0 && (t.strict || skipped == t.total):
		return fmt.Errorf("%s could not be replayed", human.Count(skipped, "event"))
	default:
		return nil
	}
}
