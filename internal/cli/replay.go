package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

type replayer struct {
	conn connection
	sel  selector
	app  recipient
	seed seeder

	destination, file, rate                   string
	follow, dryRun, noWait, freshIDs, shuffle bool
	duplicate                                 float64
	concurrency                               int
	timeout                                   time.Duration
}

// localFlags make sense only when the command sends the events itself.
var localFlags = []string{"file", "store", "follow", "rate", "concurrency", "timeout", "fresh-ids", "shuffle", "duplicate", "seed", "secret-file", "to-header"}

func replayCommand() *cobra.Command {
	var r replayer
	cmd := &cobra.Command{
		Use: "replay [ID...]", Short: "Delivers stored events again, in place or to any URL",
		Long: `Delivers stored events again, oldest first and freshly signed.

Without --to, the gateway delivers them to their endpoint's destinations, durably
and with retries, and the command reports each first attempt.

With --to, the command sends them itself, signed with ` + secretVariable + ` or
--secret-file, and nothing changes in the gateway. A URL without a path gets the
path that each event arrived at.`,
		Example: examples(
			"replay --state failed",
			"replay --envelope env_123 --to localhost:3000",
			"replay --follow --to localhost:3000 --url https://app.example.com/inspector",
			"replay --file week.jsonl --to localhost:3000 --shuffle --duplicate=0.3 --seed 7"),
	}
	r.conn.addFlagsWithStore(cmd)
	r.sel.addFlags(cmd)
	r.app.addFlags(cmd)
	r.seed.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&r.destination, "destination", "", "deliver only to the destination of this `name`, whatever its filters say")
	flags.BoolVar(&r.noWait, "no-wait", false, "return once the gateway has stored the replay")
	flags.BoolVar(&r.dryRun, "dry-run", false, "list what would be sent, and send nothing")
	flags.StringVar(&r.file, "file", "", "read events from an `export`, or - for stdin; needs no running Caddy")
	flags.BoolVarP(&r.follow, "follow", "f", false, "go on with new events; with no selection, send only those")
	flags.StringVar(&r.rate, "rate", "", "send at most `n/duration`, such as 50/1s")
	flags.IntVar(&r.concurrency, "concurrency", 1, "requests at once; above 1, order is not kept")
	flags.DurationVar(&r.timeout, "timeout", delivery.DefaultTimeout, "how long the app may take")
	flags.BoolVar(&r.freshIDs, "fresh-ids", false, "give each event a new id, for an app that deduplicates")
	flags.BoolVar(&r.shuffle, "shuffle", false, "send out of order")
	flags.Float64Var(&r.duplicate, "duplicate", 0, "send every event twice, or with =0.3 that `share` of them")
	flags.Lookup("duplicate").NoOptDefVal = "1"
	flags.Lookup("header").Usage = "a `\"Name: value\"` header for the inspector if there is one, and otherwise for --to"
	excludes(cmd, "to", "destination", "no-wait")
	excludes(cmd, "file", "store", "follow", "address", "config", "url", "user")
	excludes(cmd, "follow", "store", "shuffle")
	needs(cmd, "seed", "shuffle", "duplicate")
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		selection, err := r.sel.parse(ids)
		if err != nil {
			return err
		}
		if r.sel.none(selection) && r.file == "" && !r.follow {
			return errNoSelection("replay")
		}
		tally := &tally{out: out, outcomes: map[string]int{}, strict: len(ids) > 0, rows: out.table("")}
		if flags.Changed("to") {
			return tally.conclude(r.toURL(ctx, out, selection, tally))
		}
		for _, name := range localFlags {
			if flags.Changed(name) {
				return fmt.Errorf("--%s needs --to URL; without that, the gateway replays to its own destinations", name)
			}
		}
		return tally.conclude(r.inPlace(ctx, selection, tally))
	})
}

func (r *replayer) inPlace(ctx context.Context, selection replay.Selection, tally *tally) error {
	form := r.sel.form(selection, r.destination)
	if form.Set("dry_run", strconv.FormatBool(r.dryRun)); r.noWait {
		form.Set("wait", "0s")
	}
	return r.conn.with(func(client *api.Client) error {
		r.showProgress(ctx, client, selection, tally)
		for result, err := range api.Decode[replay.Result](client.Stream(ctx, "replay", form)) {
			if err != nil {
				return err
			}
			tally.add(*result)
		}
		return nil
	})
}

func (r *replayer) showProgress(ctx context.Context, client *api.Client, selection replay.Selection, tally *tally) {
	if !r.follow && !r.dryRun {
		tally.bar = newProgress("Replaying", counter(ctx, client, selection))
	}
}

func (r *replayer) toURL(ctx context.Context, out *output, selection replay.Selection, tally *tally) error {
	r.assignHeaders(out)
	run, err := r.newRun(out, tally)
	if err != nil {
		return err
	}
	if r.file != "" {
		input, err := openInput(ctx, r.file)
		if err != nil {
			return err
		}
		defer input.Close()
		return run.Send(ctx, r.disturb(out, selection.Apply(replay.Read(input))))
	}
	return r.conn.with(func(client *api.Client) error {
		r.showProgress(ctx, client, selection, tally)
		form := selection.Values()
		form.Set("bodies", "true")
		source := api.Decode[replay.Record](eventLines(ctx, out, client, form, r.follow, r.sel.none(selection)))
		if err := run.Send(ctx, r.disturb(out, source)); !r.follow || ctx.Err() == nil {
			return errors.Join(err, ctx.Err())
		}
		return nil // Ctrl-C is how following ends
	})
}

// assignHeaders gives --header to the app, unless the events come from an
// inspector: it is then that one's login, which the app must not see.
func (r *replayer) assignHeaders(out *output) {
	if r.file != "" || r.conn.inspectorURL() == "" {
		r.app.headers = append(r.app.headers, r.conn.headers...)
		r.conn.headers = nil
	} else if len(r.conn.headers) > 0 && len(r.app.headers) == 0 {
		out.hint("--header goes to the inspector; for the app, use --to-header.")
	}
}

func (r *replayer) newRun(out *output, tally *tally) (run replay.Run, err error) {
	if r.concurrency < 1 || r.concurrency > 1000 || r.timeout <= 0 || r.duplicate < 0 || r.duplicate > 1 {
		return run, errors.New("--concurrency must be 1 to 1000, --timeout above zero, and --duplicate 0 to 1")
	}
	run = replay.Run{Concurrency: r.concurrency, DryRun: r.dryRun, Report: tally.add}
	if r.rate != "" && !strings.Contains(r.rate, "/") {
		r.rate += "/1s"
	}
	if run.Rate, err = delivery.ParseRate(r.rate); err != nil {
		return run, fmt.Errorf("--rate: %w", err)
	}
	if r.follow {
		run.Unreachable = func(err error) { out.hint("Waiting for the app: %v", err) }
	}
	if r.dryRun {
		_, err = r.app.address()
	} else {
		run.Target, err = r.app.target(r.concurrency, r.timeout)
	}
	return run, err
}

func (r *replayer) disturb(out *output, source replay.Source) replay.Source {
	if r.freshIDs {
		source = replay.FreshIDs(source)
	}
	if r.duplicate == 0 && !r.shuffle {
		return source
	}
	random := r.seed.random(out)
	if source = replay.Duplicate(source, r.duplicate, random); r.shuffle {
		source = replay.Shuffle(source, random)
	}
	return source
}
