package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

func pauseCommand(pause bool) *cobra.Command {
	var conn connection
	verb := "resume"
	short := "Lets a paused destination's backlog drain"
	report := "Resumed %s/%s."
	if pause {
		verb = "pause"
		short = "Stops a destination's deliveries, across restarts"
		report = "Paused %s/%s. Its events are still accepted, and wait."
	}
	cmd := &cobra.Command{
		Use: verb + " NAME | --all", Args: cobra.MaximumNArgs(1), Short: short,
		Long:    short + ". NAME is a destination, or endpoint/destination.\nTime spent paused does not count toward retry_for.",
		Example: examples(verb+" app", verb+" billing/app", verb+" --all", verb+" --all --endpoint billing"),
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
	endpoint := cmd.Flags().String("endpoint", "", "the endpoint's `name`, for --all or if several have this destination")
	all := cmd.Flags().Bool("all", false, verb+" every destination, or every one of --endpoint")
	return command(cmd, func(ctx context.Context, out *output, args []string) error {
		if *all == (len(args) == 1) {
			return fmt.Errorf("say what to %s: either a destination's name, or --all", verb)
		}
		changed, err := setPaused(ctx, &conn, verb, *endpoint, args)
		for _, reply := range changed {
			err = cmp.Or(err, out.either(reply, report, reply.Endpoint, reply.Destination))
		}
		if pause && slices.ContainsFunc(changed, func(p api.Paused) bool { return p.Destination == dedup.Site }) {
			out.hint("Where an endpoint is pass-through, only its replays wait. Deliveries from the sender still go to the app.")
		}
		return err
	})
}

// setPaused acts on the one destination in names, or else on all.
func setPaused(ctx context.Context, conn *connection, verb, endpoint string, names []string) ([]api.Paused, error) {
	if len(names) == 0 {
		form := search.Selection{Endpoint: endpoint}.Values()
		form.Set("all", "true")
		reply, err := call[api.AllPaused](ctx, conn, verb, form)
		if err != nil {
			return nil, err
		}
		return reply.Destinations, nil
	}
	name := names[0]
	if endpoint != "" {
		name = endpoint + "/" + name
	}
	reply, err := call[api.Paused](ctx, conn, verb, url.Values{"name": {name}})
	if err != nil {
		return nil, err
	}
	return []api.Paused{*reply}, nil
}

func discardCommand() *cobra.Command {
	var conn connection
	var sel selector
	cmd := &cobra.Command{
		Use: "discard [ID...]", Short: "Gives up on pending and failed deliveries",
		Long:    "Gives up on the selected events' pending and failed deliveries. The events stay stored\nuntil retention ends, and can be replayed until then.",
		Example: examples("discard evt_123", "discard --state failed --until 7d", "discard --destination old-crm"),
	}
	conn.addFlagsWithStore(cmd)
	sel.addFlags(cmd)
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		selection, err := sel.parse(ids)
		switch {
		case err != nil:
			return err
		case sel.none(selection):
			return errNoSelection("discard")
		}
		return conn.withSearch(out, func(client *api.Client) error {
			reply, err := api.Call[api.Count](ctx, client, "discard", sel.form(selection))
			if err != nil {
				return err
			}
			return out.either(reply, "Discarded the deliveries of %s.", human.Count(reply.Events, "event"))
		})
	})
}
