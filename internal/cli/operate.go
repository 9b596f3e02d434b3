package cli

import (
	"context"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

func pauseCommand(pause bool) *cobra.Command {
	var conn connection
	verb, short, report := "resume", "Lets a paused destination's backlog drain", "Resumed %s/%s."
	if pause {
		verb, short, report = "pause", "Holds a destination's deliveries, across restarts", "Paused %s/%s. Its events are still accepted, and wait."
	}
	cmd := &cobra.Command{
		Use: verb + " NAME", Args: cobra.ExactArgs(1), Short: short,
		Long:    short + ". NAME is a destination, or endpoint/destination.\nTime spent paused does not count toward retry_for.",
		Example: examples(verb+" app", verb+" billing/app"),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if status, err := conn.status(cmd.Context()); err == nil {
				for _, endpoint := range status.Endpoints {
					for _, d := range endpoint.Destinations {
						names = append(names, endpoint.Name+"/"+d.Name)
					}
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
	}
	conn.addFlags(cmd)
	endpoint := cmd.Flags().String("endpoint", "", "the endpoint's `name`, if several have this destination")
	return command(cmd, func(ctx context.Context, out *output, args []string) error {
		if *endpoint != "" {
			args[0] = *endpoint + "/" + args[0]
		}
		reply, err := call[api.Paused](ctx, &conn, verb, url.Values{"name": args})
		if err != nil {
			return err
		}
		if pause && reply.Destination == dedup.Site {
			out.hint("This endpoint is pass-through, so only its replays are held. Deliveries from the sender still go to the app.")
		}
		return out.either(reply, report, reply.Endpoint, reply.Destination)
	})
}

func discardCommand() *cobra.Command {
	var (
		conn connection
		sel  selector
	)
	cmd := &cobra.Command{
		Use: "discard [ID...]", Short: "Gives up on pending and failed deliveries",
		Long:    "Gives up on the selected events' pending and failed deliveries. The events stay stored\nuntil retention ends, and can be replayed until then.",
		Example: examples("discard evt_123", "discard --state failed --until 7d", "discard --destination old-crm"),
	}
	conn.addFlagsWithStore(cmd)
	sel.addFlags(cmd)
	destination := cmd.Flags().String("destination", "", "discard only deliveries to the destination of this `name`")
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		selection, err := sel.parse(ids)
		switch {
		case err != nil:
			return err
		case *destination == "" && sel.none(selection):
			return errNoSelection("discard")
		}
		reply, err := call[api.Count](ctx, &conn, "discard", sel.form(selection, *destination))
		if err != nil {
			return err
		}
		return out.either(reply, "Discarded the deliveries of %s.", human.Count(reply.Events, "event"))
	})
}
