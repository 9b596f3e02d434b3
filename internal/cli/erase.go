package cli

import (
	"bufio"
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
)

func eraseCommand() *cobra.Command {
	var conn connection
	sel := selector{lists: []string{"envelope", "external_id"}, destroys: true}
	cmd := &cobra.Command{
		Use: "erase [ID...]", Short: "Destroys what is stored about an envelope, a customer or a signer",
		Long: `Destroys the payloads, saved responses and external id of the selected events and
the other events of their envelopes, and cancels their waiting deliveries. The ids
are kept, so that a retry cannot bring the data back. It shows a preview, asks,
erases just what it showed, and prints a receipt.`,
		Example: examples("erase --envelope env_123 --envelope env_456", "erase --contains dana@example.com",
			"erase --external-id customer_1042 --yes --json > receipt.json"),
	}
	conn.addFlagsWithStore(cmd)
	sel.addFlags(cmd)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	dryRun := cmd.Flags().Bool("dry-run", false, "only show the preview")
	cmd.MarkFlagsMutuallyExclusive("envelope", "external-id")
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		selection, err := sel.parse(ids)
		if err != nil {
			return err
		}
		if sel.none(selection) {
			return errors.New("say which events to erase: ids, or a selection such as --envelope ID, --external-id ID or --contains TEXT")
		}
		form := sel.form(selection)
		return conn.withSearch(out, func(client *api.Client) error {
			erase := func(preview bool) (*operator.Receipt, error) {
				form.Set("dry_run", strconv.FormatBool(preview))
				receipt, err := api.Call[operator.Receipt](ctx, client, "erase", form)
				if err != nil {
					return nil, err
				}
				if len(receipt.Events) == 0 {
					return nil, errNothingToErase
				}
				return receipt, printReceipt(out, receipt)
			}
			if !*yes && !*dryRun {
				preview, err := erase(true)
				if err != nil {
					return err
				}
				if !confirm(ctx, out) {
					return errors.New("nothing was erased; add --yes to erase these events")
				}
				form.Set("before", strconv.FormatUint(preview.Before, 10))
				form.Set("digest", preview.Digest)
			}
			receipt, err := erase(*dryRun)
			if err != nil {
				return err
			}
			return unmatched(receipt, slices.Concat(form["envelope"], form["external_id"]))
		})
	})
}

var errNothingToErase = errors.New("no stored event matches, so nothing was erased; " +
	"an external id and a payload are forgotten when their events are erased or pruned")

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
