package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// shownEventIDs is how many of its events an action's row names.
const shownEventIDs = 2

func activityCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "activity [ACTION_ID]", Args: cobra.MaximumNArgs(1), Short: "Lists who did what, and how replays stand",
		Long: `Lists who replayed, discarded, paused, erased, exported, revealed, backed up or
restored which events, oldest first. A terminal gets the newest 50 unless --limit
is given. With an id, it shows that action.`,
		Example: examples("activity", "activity --json | jq 'select(.action == \"erase\")'", "activity --follow act_abcdefgh2345"),
	}
	conn.addFlagsWithStore(cmd)
	limit := cmd.Flags().Uint("limit", 0, "list only the newest `n`; 0 lists all")
	follow := cmd.Flags().BoolP("follow", "f", false, "print the action's counts until it ends, and fail unless it ends as done")
	excludes(cmd, "follow", "store")
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		limited := cmd.Flags().Changed("limit")
		switch {
		case *follow && len(ids) == 0:
			return errors.New("--follow needs the id of an action")
		case limited && len(ids) > 0:
			return errors.New("--limit has no effect with an id; leave out one of them")
		case !limited && !out.json && isTerminal(os.Stdout):
			*limit = screenful
		}
		return conn.with(func(client *api.Client) error {
			switch {
			case *follow:
				return followAction(ctx, out, client, ids[0])
			case len(ids) > 0:
				return showAction(ctx, out, client, ids[0])
			default:
				return printActivity(out, client.Stream(ctx, "activity", url.Values{"limit": {fmt.Sprint(*limit)}}))
			}
		})
	})
}

func printActivity(out *output, lines api.Lines) error {
	if out.json {
		_, err := copyLines(out, lines, nil)
		return err
	}
	rows, listed := out.table(""), 0
	defer rows.print()
	for a, err := range api.Decode[operator.Action](lines) {
		if err != nil {
			return err
		}
		if listed == 0 {
			rows.row("AT", "ID", "USER", "ACTION", "OUTCOME", "SELECTION", "EVENTS", "DETAIL")
		}
		listed++
		rows.row(localTime(a.At), a.ID, a.User, string(a.Kind), string(a.Outcome), a.Selection, eventsOf(a, shownEventIDs), detailOf(a))
	}
	if listed == 0 {
		out.hint("No action is recorded.")
	}
	return nil
}

func showAction(ctx context.Context, out *output, client *api.Client, id string) error {
	a, err := api.Call[operator.Action](ctx, client, "action", url.Values{"id": {id}})
	if err != nil {
		return err
	}
	if out.json {
		return out.object(a)
	}
	facts := out.table("")
	facts.row("Action", a.ID+", "+string(a.Kind))
	facts.row("At", localTime(a.At))
	facts.row("User", a.User)
	facts.row("Selection", a.Selection)
	facts.row("Events", eventsOf(a, len(a.EventIDs)))
	facts.row("Outcome", string(a.Outcome))
	facts.row("Detail", detailOf(a))
	facts.print()
	return nil
}

// followAction prints a line for each change.
func followAction(ctx context.Context, out *output, client *api.Client, id string) error {
	var shown string
	for {
		asked := time.Now()
		a, err := api.Call[operator.Action](ctx, client, "action", url.Values{"id": {id}})
		if err != nil {
			return err
		}
		standing := strings.TrimSuffix(string(a.Outcome)+": "+detailOf(a), ": ")
		if standing != shown {
			shown = standing
			err = out.either(a, "%s", standing)
		}
		switch {
		case err != nil || a.Outcome == operator.Done:
			return err
		case a.Outcome != operator.Unfinished:
			return fmt.Errorf("%s ended as %s", a.ID, a.Outcome)
		}
		sleep.For(ctx, time.Second/2+4*time.Since(asked)) // counting a large replay reads all of its events
	}
}

func eventsOf(a *operator.Action, most int) string {
	ids := a.EventIDs[:min(len(a.EventIDs), most)]
	switch len(ids) {
	case a.Events:
		return strings.Join(ids, " ")
	case 0:
		return strconv.Itoa(a.Events)
	default:
		return fmt.Sprintf("%s and %d more", strings.Join(ids, " "), a.Events-len(ids))
	}
}

// detailOf gives a replay's counts, and why an action failed.
func detailOf(a *operator.Action) string {
	var parts []string
	if a.KeptPaths > 0 {
		parts = append(parts, "redacted except for "+human.Count(a.KeptPaths, "path"))
	} else if a.Redacted {
		parts = append(parts, "redacted")
	}
	if a.Replay != nil && a.Events+a.Replay.Skipped > 0 {
		parts = append(parts, replayCounts(a.Replay))
	}
	if a.Error != "" {
		parts = append(parts, a.Error)
	}
	return strings.Join(parts, "; ")
}

func replayCounts(c *operator.ReplayCounts) string {
	text := fmt.Sprintf("%d delivered, %d waiting, %d refused", c.Delivered, c.Waiting, c.Refused)
	if c.Retrying > 0 {
		text += fmt.Sprintf(" (%d to be retried)", c.Retrying)
	}
	if c.Withdrawn > 0 {
		text += fmt.Sprintf(", %d withdrawn", c.Withdrawn)
	}
	if c.Skipped > 0 {
		text += ", " + human.Count(c.Skipped, "event") + " skipped"
	}
	return text
}
