package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

const shownRefusals = 5

func statusCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "status", Args: cobra.NoArgs,
		Short:   "Shows the build, endpoints, backlogs, secrets, disk, refusals and problems",
		Example: examples("status", "status --endpoint billing", "status --json | jq .problems", "status --url https://app.example.com/inspector --user admin:PASSWORD"),
	}
	conn.addFlags(cmd)
	check := cmd.Flags().Bool("check", false, "exit non-zero if there is any problem")
	endpoint := cmd.Flags().String("endpoint", "", "show only the endpoint of this `name`, and the problems that concern it")
	return command(cmd, func(ctx context.Context, out *output, _ []string) error {
		status, err := call[health.Status](ctx, &conn, "status", search.Selection{Endpoint: *endpoint}.Values())
		if err != nil {
			return err
		}
		if out.json {
			err = out.object(status)
		} else {
			printStatus(out, status)
			printMainFailures(ctx, out, &conn, status, *endpoint)
		}
		if *check && len(status.Problems) > 0 {
			return errors.New(human.Count(len(status.Problems), "problem"))
		}
		return err
	})
}

func printStatus(out *output, status *health.Status) {
	printStore(out, status.Store)
	if status.Build.Go != "" { // an older gateway does not say
		out.line("Build: %s; binary of %s", status.Build, localTime(status.Build.FileTime))
	}
	for _, endpoint := range status.Endpoints {
		printEndpoint(out, endpoint)
	}
	if len(status.Refusals) > 0 {
		out.line("")
		out.line("Recent refusals")
		refusals := out.table("  ", "LAST", "FIRST", "COUNT", "ENDPOINT", "LAST FROM", "STATUS", "CAUSE")
		for _, r := range status.Refusals[:min(len(status.Refusals), shownRefusals)] {
			refusals.row(ago(r.At), ago(r.FirstAt), humanize.Comma(int64(r.Count)), r.Endpoint, r.Remote, strconv.Itoa(r.Status), r.Reason)
		}
		refusals.print()
	}
	if len(status.Problems) > 0 {
		out.line("")
		out.line("Problems")
	}
	for _, p := range status.Problems {
		out.line("  ! %s", p)
		out.line("    %s, began %s", p.Kind, ago(p.Since))
	}
}

func printStore(out *output, store health.StoreStatus) {
	out.line("Store: %s", store.StoreName)
	facts := []string{human.Count(store.Events, "event"), humanize.IBytes(uint64(store.SizeBytes))}
	if store.ReserveBytes > 0 {
		facts = append(facts, humanize.IBytes(uint64(store.FreeBytes))+" free on disk")
	}
	if !store.Encrypted {
		facts = append(facts, "not encrypted")
	}
	if store.Unknown {
		facts = []string{"unavailable"}
	}
	out.line("  %s", strings.Join(facts, ", "))
	for _, id := range slices.Sorted(maps.Keys(store.Keys)) {
		if store.Encrypted {
			out.line("  encryption key %s: %s", id, human.Count(store.Keys[id], "payload"))
		}
	}
}

func printEndpoint(out *output, endpoint *health.EndpointStatus) {
	out.line("")
	out.line("%s", strings.TrimSpace(fmt.Sprintf("Endpoint %s (%s) %s", endpoint.Name, endpoint.Form, strings.Join(endpoint.Places, " "))))
	var counts []string
	for _, state := range dedup.States {
		if n := endpoint.Events[state]; n > 0 {
			counts = append(counts, humanize.Comma(int64(n))+" "+string(state))
		}
	}
	if len(counts) > 0 {
		out.line("  Events: %s", strings.Join(counts, ", "))
	}
	if len(endpoint.Destinations) > 0 {
		destinations := out.table("  ", "DESTINATION", "CONDITION", "BACKLOG", "OLDEST", "FAILED", "SUCCESS (1H)", "ADDRESS")
		for _, d := range endpoint.Destinations {
			if d.Unknown {
				destinations.row(d.Name, d.Condition, "?", "?", "?", "?", d.Address)
				continue
			}
			destinations.row(d.Name, d.Condition, strconv.Itoa(d.Pending), ago(d.OldestWaiting), strconv.Itoa(d.Failed),
				human.Percent(d.Successes, d.Attempts), d.Address)
		}
		destinations.print()
	}
	if len(endpoint.Secrets) > 0 {
		secrets := out.table("  ", "SECRET", "CONDITION", "UNTIL", "LAST MATCHED", "MATCHES", "SOURCE")
		for _, s := range endpoint.Secrets {
			secrets.row(s.Fingerprint, s.Condition(), localTime(s.Until), ago(s.LastMatched), strconv.Itoa(s.Matches), s.Source)
		}
		secrets.print()
	}
}
