package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

func eraseCommand() *cobra.Command {
	var (
		conn      connection
		selection replay.Selection
	)
	cmd := &cobra.Command{
		Use: "erase --envelope ID | --external-id ID", Args: cobra.NoArgs, Short: "Destroys what is stored about an envelope or a customer",
		Long: `Destroys the payloads, saved responses and external id of an envelope's or a
customer's events, and cancels their waiting deliveries. The ids are kept, so that
a retry cannot bring the data back. It shows a preview, asks, and prints a receipt.`,
		Example: examples("erase --envelope env_123", "erase --external-id customer_1042 --yes --json > receipt.json"),
	}
	conn.addFlagsWithStore(cmd)
	flags := cmd.Flags()
	flags.StringVar(&selection.Envelope, "envelope", "", "erase the events of the envelope with this `id`")
	flags.StringVar(&selection.ExternalID, "external-id", "", "erase the events of every envelope with this external `id`")
	flags.StringVar(&selection.Endpoint, "endpoint", "", "erase only within the endpoint of this `name`")
	yes := flags.BoolP("yes", "y", false, "do not ask")
	dryRun := flags.Bool("dry-run", false, "only show the preview")
	cmd.MarkFlagsOneRequired("envelope", "external-id")
	cmd.MarkFlagsMutuallyExclusive("envelope", "external-id")
	return command(cmd, func(ctx context.Context, out *output, _ []string) error {
		return conn.with(func(client *api.Client) error {
			form := selection.Values()
			form.Set("dry_run", "true")
			preview, err := api.Call[gateway.Receipt](ctx, client, "erase", form)
			if err != nil {
				return err
			}
			if len(preview.Events) == 0 {
				if *yes && !*dryRun { // this finishes an earlier erasure that was cut short
					_, err = api.Call[gateway.Receipt](ctx, client, "erase", selection.Values())
				}
				return cmp.Or(err, errors.New("no stored event matches, so nothing was erased; an external id is forgotten when its events are erased or pruned"))
			}
			if *dryRun || !*yes {
				if err := printReceipt(out, preview); err != nil || *dryRun {
					return err
				}
				if !confirm(ctx, out) {
					return errors.New("nothing was erased; add --yes to erase these events")
				}
			}
			receipt, err := api.Call[gateway.Receipt](ctx, client, "erase", selection.Values())
			if err != nil {
				return err
			}
			return printReceipt(out, receipt)
		})
	})
}

func confirm(ctx context.Context, out *output) bool {
	if !isTerminal(os.Stdin) {
		return false
	}
	_ = out.flush()
	fmt.Fprint(os.Stderr, `This cannot be undone. Type "yes" to erase: `)
	input, _ := openInput(ctx, "-") // stdin always opens
	answer, _ := bufio.NewReader(input).ReadString('\n')
	return strings.EqualFold(strings.TrimSpace(answer), "yes")
}

func printReceipt(out *output, r *gateway.Receipt) error {
	if out.json {
		return out.object(r)
	}
	events, cancelled := human.Count(len(r.Events), "event"), human.Count(r.Cancelled, "waiting delivery")
	if r.ErasedAt.IsZero() {
		out.line("This would erase %s and cancel %s.", events, cancelled)
	} else {
		out.line("Erased %s and cancelled %s at %s.", events, cancelled, r.ErasedAt.Format(time.RFC3339))
	}
	facts := out.table("  ")
	facts.row("Store", r.Store.String())
	facts.row("Envelopes", strings.Join(r.Envelopes, " "))
	facts.row("Events", strings.Join(r.Events, " "))
	if !r.ErasedAt.IsZero() {
		facts.row("Scope", r.Scope)
	}
	facts.print()
	return nil
}
