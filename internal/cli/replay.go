package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

type replayer struct {
	conn   connection
	sel    selector
	app    recipient
	seed   seeder
	redact redaction

	cancel, file, rate                        string
	follow, dryRun, noWait, freshIDs, shuffle bool
	duplicate                                 float64
	concurrency                               int
	timeout                                   time.Duration
}

// localFlags make sense only when the command sends the events itself.
var localFlags = []string{"file", "store", "follow", "rate", "concurrency", "timeout", "fresh-ids", "shuffle", "duplicate", "seed", "secret-file", "to-header", "to-ca", "redact", "keep"}

// cancelFlags are all that go with --cancel.
var cancelFlags = []string{"cancel", "json", "address", "config", "adapter", "url", "user", "header"}

func replayCommand() *cobra.Command {
	var r replayer
	cmd := &cobra.Command{
		Use: "replay [ID...]", Short: "Delivers stored events again, in place or to any URL",
		Long: `Delivers stored events again, oldest first and freshly signed.

Without --to, the gateway delivers them to their endpoint's destinations, durably
and with retries, and the command reports each first attempt. The replay's action id
is for "activity" and --cancel. With --destination, only that one gets the events,
whatever its filters say.

With --to, the command sends them itself, signed with ` + secretVariable + ` or
--secret-file, and nothing changes in the gateway. A URL without a path gets the
path that each event arrived at.`,
		Example: examples(
			"replay --state failed",
			"replay --cancel act_abcdefgh2345",
			"replay --envelope env_123 --to localhost:3000",
			"replay --follow --redact --to localhost:3000 --url https://app.example.com/inspector",
			"replay --file week.jsonl --to localhost:3000 --shuffle --duplicate=0.3 --seed 7"),
	}
	r.conn.addFlagsWithStore(cmd)
	r.sel.addFlags(cmd)
	r.app.addFlags(cmd)
	r.seed.addFlags(cmd)
	r.redact.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&r.cancel, "cancel", "", "stop the replay with this action `id`")
	flags.BoolVar(&r.noWait, "no-wait", false, "return once the gateway has stored the replay")
	flags.BoolVar(&r.dryRun, "dry-run", false, "list what would be sent, and send nothing")
	flags.StringVar(&r.file, "file", "", "read events from an `export`, or - for stdin; needs no running Caddy")
	flags.BoolVarP(&r.follow, "follow", "f", false, "go on with new events; with no selection, send only those")
	flags.StringVar(&r.rate, "rate", "", "send at most `n/duration`, such as 50/s or 300/min")
	flags.IntVar(&r.concurrency, "concurrency", 1, "requests at once; above 1, order is not kept")
	flags.DurationVar(&r.timeout, "timeout", delivery.DefaultTimeout, "how long the app may take")
	flags.BoolVar(&r.freshIDs, "fresh-ids", false, "give each event a new id, for an app that deduplicates")
	flags.BoolVar(&r.shuffle, "shuffle", false, "send out of order")
	flags.Float64Var(&r.duplicate, "duplicate", 0, "send every event twice, or with =0.3 that `share` of them")
	flags.Lookup("duplicate").NoOptDefVal = "1"
	flags.Lookup("header").Usage = "a `\"Name: value\"` header for the inspector if there is one, and otherwise for --to"
	excludes(cmd, "to", "no-wait")
	excludes(cmd, "file", "store", "follow", "address", "config", "url", "user")
	excludes(cmd, "follow", "store", "shuffle")
	needs(cmd, "seed", "shuffle", "duplicate")
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		if r.cancel != "" {
			return r.cancelReplay(ctx, out, flags, ids)
		}
		selection, err := r.sel.parse(ids)
		if err != nil {
			return err
		}
		chosen := selection
		if !flags.Changed("to") {
			chosen.Destination = "" // it says where to send them, which is not to choose them
		}
		if r.sel.none(chosen) && r.file == "" && !r.follow {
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
		err = tally.conclude(r.inPlace(ctx, selection, tally))
		if ctx.Err() != nil && !r.dryRun {
			out.hint("The gateway goes on with what it has scheduled; see: caddy bonafide activity")
		}
		return err
	})
}

func (r *replayer) cancelReplay(ctx context.Context, out *output, flags *pflag.FlagSet, ids []string) (err error) {
	if len(ids) > 0 {
		return errors.New("--cancel takes one action id, and no event ids")
	}
	flags.Visit(func(flag *pflag.Flag) {
		if !slices.Contains(cancelFlags, flag.Name) {
			err = fmt.Errorf("--%s has no effect with --cancel; leave out one of them", flag.Name)
		}
	})
	if err != nil {
		return err
	}
	action, err := call[operator.Action](ctx, &r.conn, "cancel", url.Values{"id": {r.cancel}})
	if err != nil {
		return err
	}
	return out.either(action, "Cancelled %s: %s.", action.ID, detailOf(action))
}

func (r *replayer) inPlace(ctx context.Context, selection search.Selection, tally *tally) error {
	form := r.sel.form(selection)
	form.Set("dry_run", strconv.FormatBool(r.dryRun))
	if r.noWait {
		form.Set("wait", "0s")
	}
	return r.conn.withSearch(tally.out, func(client *api.Client) error {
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

func (r *replayer) showProgress(ctx context.Context, client *api.Client, selection search.Selection, tally *tally) {
	if !r.follow && !r.dryRun {
		tally.bar = newProgress("Replaying", counter(ctx, client, selection))
	}
}

func (r *replayer) toURL(ctx context.Context, out *output, selection search.Selection, tally *tally) error {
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
		source, err := r.redact.apply(selection.Apply(export.Read(input)))
		if err != nil {
			return err
		}
		return run.Send(ctx, r.disturb(out, source))
	}
	return r.conn.withSearch(out, func(client *api.Client) error {
		r.showProgress(ctx, client, selection, tally)
		form := r.redact.recordsForm(selection)
		source := api.Decode[export.Record](eventLines(ctx, out, client, form, r.follow, r.sel.none(selection)))
		err := run.Send(ctx, r.disturb(out, source))
		if r.follow && ctx.Err() != nil {
			return nil // Ctrl-C is how following ends
		}
		return errors.Join(err, ctx.Err())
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
	if _, err := human.ParseCount(r.rate); err == nil {
		r.rate += "/s"
	}
	run.Rate, err = delivery.ParseRate(r.rate)
	if err != nil {
		return run, fmt.Errorf("--rate: %w", err)
	}
	if r.follow {
		run.Unreachable = func(err error) { out.hint("Waiting for the app: %v", err) }
	}
	if r.dryRun {
		_, err = r.app.address()
	} else {
		r.app.format.AnyScheme = true // each event is signed as its own sender signs
		run.Target, err = r.app.target(r.concurrency, r.timeout)
	}
	return run, err
}

func (r *replayer) disturb(out *output, source export.Source) export.Source {
	if r.freshIDs {
		source = replay.FreshIDs(source)
	}
	if r.duplicate == 0 && !r.shuffle {
		return source
	}
	random := r.seed.random(out)
	source = replay.Duplicate(source, r.duplicate, random)
	if r.shuffle {
		source = replay.Shuffle(source, random)
	}
	return source
}
