package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

func eraseCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "erase --envelope ID | --external-id ID", Args: cobra.NoArgs, Short: "Destroys what is stored about an envelope or a customer",
		Long: `Destroys the payloads, saved responses and external id of an envelope's or a
customer's events, and cancels their waiting deliveries. The ids are kept, so that
a retry cannot bring the data back. It shows a preview, asks, and prints a receipt.`,
		Example: examples("erase --envelope env_123 --envelope env_456", "erase --external-id customer_1042 --yes --json > receipt.json"),
	}
	conn.addFlagsWithStore(cmd)
	flags := cmd.Flags()
	envelopes := flags.StringArray("envelope", nil, "erase the events of the envelope with this `id`; repeatable")
	externalIDs := flags.StringArray("external-id", nil, "erase the events of every envelope with this external `id`; repeatable")
	endpoint := flags.String("endpoint", "", "erase only within the endpoint of this `name`")
	yes := flags.BoolP("yes", "y", false, "do not ask")
	dryRun := flags.Bool("dry-run", false, "only show the preview")
	cmd.MarkFlagsOneRequired("envelope", "external-id")
	cmd.MarkFlagsMutuallyExclusive("envelope", "external-id")
	return command(cmd, func(ctx context.Context, out *output, _ []string) error {
		form := replay.Selection{Endpoint: *endpoint}.Values()
		form["envelope"] = *envelopes
		form["external_id"] = *externalIDs
		ids := slices.Concat(*envelopes, *externalIDs)
		return conn.with(func(client *api.Client) error {
			erase := func(preview bool) (*operator.Receipt, error) {
				form.Set("dry_run", strconv.FormatBool(preview))
				return api.Call[operator.Receipt](ctx, client, "erase", form)
			}
			preview, err := erase(true)
			if err != nil {
				return err
			}
			if len(preview.Events) == 0 {
				if *yes && !*dryRun { // this finishes an earlier erasure that was cut short
					_, err = erase(false)
				}
				return cmp.Or(err, errors.New("no stored event matches, so nothing was erased; an external id is forgotten when its events are erased or pruned"))
			}
			if *dryRun {
				return cmp.Or(printReceipt(out, preview), unmatched(preview, ids))
			}
			if !*yes {
				if err := printReceipt(out, preview); err != nil {
					return err
				}
				if !confirm(ctx, out) {
					return errors.New("nothing was erased; add --yes to erase these events")
				}
			}
			receipt, err := erase(false)
			if err != nil {
				return err
			}
			return cmp.Or(printReceipt(out, receipt), unmatched(receipt, ids))
		})
	})
}

// unmatched fails if a receipt leaves out any of the ids that were asked for.
func unmatched(receipt *operator.Receipt, ids []string) error {
	var missing []string
	for i, id := range ids {
		if slices.Contains(receipt.Unmatched, i+1) {
			missing = append(missing, strconv.Quote(id))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("no stored event matches %s, so this covers only the others; check the spelling", strings.Join(missing, " or "))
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

func printReceipt(out *output, r *operator.Receipt) error {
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
