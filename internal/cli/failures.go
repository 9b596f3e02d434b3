package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// A status shows so many groups, out of the newest so many failed events.
const shownFailures, sampledFailures = 5, 10_000

func failuresCommand() *cobra.Command {
	var (
		conn      connection
		selection search.Selection
	)
	cmd := &cobra.Command{
		Use: "failures", Args: cobra.NoArgs, Short: "Groups failed deliveries by destination and reason",
		Long:    "Groups failed deliveries by destination and last answer, largest group first, with\nthe commands that replay or discard each.",
		Example: examples("failures", "failures --endpoint billing --json"),
	}
	conn.addFlagsWithStore(cmd)
	cmd.Flags().StringVar(&selection.Endpoint, "endpoint", "", "only of the endpoint of this `name`")
	cmd.Flags().StringVar(&selection.Destination, "destination", "", "only of the destination of this `name`")
	return command(cmd, func(ctx context.Context, out *output, _ []string) error {
		failures, err := call[api.Failures](ctx, &conn, "failures", selection.Values())
		if err != nil {
			return err
		}
		if len(failures.Groups) == 0 {
			out.hint("No delivery has failed.")
		}
		for _, group := range failures.Groups {
			if out.json {
				err = cmp.Or(err, out.object(group))
			} else {
				printFailure(out, "", group)
			}
		}
		return err
	})
}

// printMainFailures ends a status, which is still worth having if they cannot be read.
func printMainFailures(ctx context.Context, out *output, conn *connection, status *health.Status, endpoint string) {
	hasFailed := func(e *health.EndpointStatus) bool {
		return slices.ContainsFunc(e.Destinations, func(d *health.DestinationStatus) bool { return d.Failed > 0 })
	}
	if !slices.ContainsFunc(status.Endpoints, hasFailed) {
		return
	}
	failures, err := call[api.Failures](ctx, conn, "failures", search.Selection{Endpoint: endpoint, Limit: sampledFailures}.Values())
	if err != nil {
		out.hint("The failed deliveries could not be grouped: %v", err)
		return
	}
	out.line("")
	out.line("Failed deliveries")
	for _, group := range failures.Groups[:min(len(failures.Groups), shownFailures)] {
		printFailure(out, "  ", group)
	}
	if failures.Partial || len(failures.Groups) > shownFailures {
		out.line("  These are not all; see: caddy bonafide failures")
	}
}

func printFailure(out *output, indent string, group operator.FailureGroup) {
	out.line("%s%s to %s/%s, last %s: %s", indent, human.Count(group.Count, "delivery"), group.Endpoint, group.Destination, ago(group.LastAt), group.Reason)
	flags := fmt.Sprintf("--endpoint %s --destination %s --state failed", group.Endpoint, group.Destination)
	if group.Status == "" {
		out.line("%s  With the destination's other failed deliveries:", indent)
	} else {
		flags += " --status " + string(group.Status)
	}
	out.line("%s  caddy bonafide replay %s", indent, flags)
	out.line("%s  caddy bonafide discard %s", indent, flags)
}
