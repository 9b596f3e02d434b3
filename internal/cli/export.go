package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

func exportCommand() *cobra.Command {
	var (
		conn   connection
		sel    selector
		redact redaction
	)
	cmd := &cobra.Command{
		Use: "export [ID...]", Short: "Writes events as JSON Lines, for replay --file",
		Long: `Writes the selected events, or all, to stdout as JSON Lines with their exact bytes.

An export holds what signers typed, unencrypted, unless --redact is given.`,
		Example: examples("export --envelope env_123 > contract.jsonl", "export --since 7d --redact --keep data.envelope.metadata > week.jsonl"),
	}
	conn.addFlagsWithStore(cmd)
	sel.addFlags(cmd)
	redact.addFlags(cmd)
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		selection, err := sel.parse(ids)
		if err != nil {
			return err
		}
		form := redact.recordsForm(selection)
		return conn.withSearch(out, func(client *api.Client) error {
			bar, payloads := newProgress("Exporting", counter(ctx, client, selection)), map[string]int{}
			exported, err := copyLines(out, client.Stream(ctx, "events", form), func(line []byte) {
				payloads[gjson.GetBytes(line, "payload").Str]++
				bar.add(1)
			})
			bar.finish()
			if err != nil {
				return fmt.Errorf("the export is incomplete: %w", err)
			}
			out.hint("Exported %s.", human.Count(exported, "event"))
			if bodiless := exported - payloads[dedup.PayloadHeld.String()]; bodiless > 0 {
				out.hint("No payload is stored any more for %d of them.", bodiless)
			}
			if damaged := payloads[dedup.PayloadDamaged.String()]; damaged > 0 {
				return fmt.Errorf("the stored payload of %s is damaged; have the sender redeliver", human.Count(damaged, "event"))
			}
			return nil
		})
	})
}

// counter returns a function that counts a selection for a progress bar.
func counter(ctx context.Context, client *api.Client, selection search.Selection) func() int {
	return func() int {
		if selection.ByPayload() {
			return 0 // counting would search it all a second time
		}
		count, err := api.Call[api.Count](ctx, client, "count", selection.Values())
		if err != nil {
			return 0 // the work itself will report it
		}
		return count.Events
	}
}
