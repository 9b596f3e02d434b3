package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

func showCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "show ID", Args: cobra.ExactArgs(1), Short: "Shows one event with its attempts, or its exact bytes",
		Example: examples("show evt_123", "show evt_123 --body | jq .data.envelope"),
	}
	conn.addFlagsWithStore(cmd)
	endpoint := cmd.Flags().String("endpoint", "", "the endpoint's `name`, if several hold this id")
	body := cmd.Flags().Bool("body", false, "print the body's exact bytes")
	return command(cmd, func(ctx context.Context, out *output, ids []string) error {
		if *body && out.json {
			return errors.New("--json has no effect with --body; for the body within JSON, use: caddy bonafide export ID")
		}
		form := search.Selection{IDs: ids, Endpoint: *endpoint}.Values()
		form.Set("bodies", "true")
		var (
			record    *export.Record
			endpoints []string
		)
		err := conn.with(func(client *api.Client) error {
			for r, err := range api.Decode[export.Record](client.Stream(ctx, "events", form)) {
				if err != nil {
					return err
				}
				record = r
				endpoints = append(endpoints, r.Endpoint)
			}
			return nil
		})
		switch {
		case err != nil:
			return err
		case len(endpoints) != 1:
			return fmt.Errorf("the endpoints %v each hold this id; choose one with --endpoint", endpoints)
		case *body && record.Request == nil:
			return fmt.Errorf("the payload of %s is %s", record.ID, record.Payload)
		case *body:
			out.verbatim(record.Request.Body())
		case out.json:
			return out.object(record.Summary)
		default:
			printRecord(out, record)
		}
		return nil
	})
}

func printRecord(out *output, r *export.Record) {
	facts := out.table("")
	facts.row("Event", r.ID)
	facts.row("Type", r.Type)
	facts.row("State", string(r.State))
	facts.row("Endpoint", r.Endpoint)
	facts.row("Envelope", r.EnvelopeID)
	facts.row("External id", r.ExternalID)
	facts.row("Test mode", strconv.FormatBool(r.TestMode))
	facts.row("Created", localTime(r.CreatedAt))
	facts.row("Received", localTime(r.ReceivedAt))
	facts.row("Duplicates", strconv.Itoa(r.Duplicates))
	facts.row("Signed by", strings.Join(r.SignedBy, " "))
	if r.Request == nil {
		facts.row("Payload", r.Payload)
	} else {
		facts.row("Payload", humanize.IBytes(uint64(r.Size))+"; print it with --body")
		facts.row("Request", strings.TrimSuffix("POST "+r.Request.Host+r.Request.Path+"?"+r.Request.Query, "?"))
		for _, header := range r.Request.Message().Shown(r.ID) {
			if signature.IsHeader(header.Name) || sender.KeptByDefault(header.Name) {
				facts.row(header.Name, header.Value)
			} else {
				facts.row(header.Name, "hidden; --json has it") // it may be a credential
			}
		}
	}
	facts.print()
	for i, d := range r.Deliveries {
		out.line("")
		out.line("To %s: %s, %s", d.Destination, d.State, human.Count(d.AttemptCount, "attempt"))
		printAttempts(out, "  ", r.Deliveries[i:i+1])
	}
}
