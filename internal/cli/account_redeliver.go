package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/account"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// The limits of waiting on 429 for one event. With no Retry-After, the waits add up to 63 s.
const (
	rateLimitRetries = 6
	maxRateLimitWait = 5 * time.Minute
)

func redeliverCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "redeliver EVENT_ID...", Short: "Has Bona Fide send events again",
		Long: `Has Bona Fide send events again. With -, or with no id in a pipe, it reads ids from
stdin: a list, a table, CSV or JSON, with any headings and # comments. It waits when
Bona Fide answers 429, and ends by listing the events that it could not ask for.`,
		Example: examples("account redeliver evt_123", "account reconcile ENDPOINT_ID | caddy bonafide account redeliver -"),
	}
	conn.addFlags(cmd)
	endpoint := cmd.Flags().String("endpoint", "", "the gateway's `name` for the endpoint, if there are several")
	return serviceCommand(cmd, func(ctx context.Context, out *output, s service, args []string) error {
		ids, err := eventIDs(ctx, out, args)
		if err != nil {
			return fmt.Errorf("nothing was asked for: %w", err)
		}
		stored, err := conn.stored(ctx, *endpoint, ids) // only for advice; this works without a gateway
		if err != nil && (*endpoint != "" || !conn.noneRunning(err)) {
			out.hint("The gateway could not be asked which events it already has: %v", err)
		}
		missed := s.redeliverAll(ctx, out, ids, stored)
		out.hint("Asked for %s.", human.Count(len(ids)-len(missed), "event"))
		if len(missed) > 0 {
			out.hint("Not asked for: %s", strings.Join(missed, " "))
			return fmt.Errorf("%s could not be asked for", human.Count(len(missed), "event"))
		}
		return nil
	})
}

// redeliverAll returns the ids that Bona Fide did not agree to send again.
func (s service) redeliverAll(ctx context.Context, out *output, ids []string, stored map[string]*export.Summary) (missed []string) {
	for i, id := range ids {
		reply, err := s.redeliver(ctx, out, id)
		if err == nil {
			printAsReceived(out, account.HideSecrets(reply))
			warnOfDuplicate(out, stored[id])
			continue
		}
		out.hint("%s: %v", id, err)
		refusal, refused := errors.AsType[*account.ServiceError](err)
		appliesToAll := refused && (refusal.Code == http.StatusTooManyRequests || refusal.Code == http.StatusUnauthorized)
		if appliesToAll || ctx.Err() != nil {
			return append(missed, ids[i:]...)
		}
		missed = append(missed, id)
	}
	return missed
}

// redeliver repeats a call only after 429, which says that it had no effect.
func (s service) redeliver(ctx context.Context, out *output, id string) ([]byte, error) {
	retries := 0
	for {
		reply, err := s.Call(ctx, http.MethodPost, s.data, nil, "events", id, "redeliver")
		refusal, refused := errors.AsType[*account.ServiceError](err)
		if !refused || refusal.Code != http.StatusTooManyRequests || retries == rateLimitRetries {
			return reply, err
		}
		wait := max(refusal.RetryAfter, time.Second<<retries)
		if wait > maxRateLimitWait {
			return nil, fmt.Errorf("%w; try again in %s", err, human.Duration(wait))
		}
		out.hint("Bona Fide answered 429; waiting %s.", human.Duration(wait))
		if !sleep.For(ctx, wait) {
			return nil, ctx.Err()
		}
		retries++
	}
}

func warnOfDuplicate(out *output, e *export.Summary) {
	switch {
	case e == nil:
	case e.State == dedup.Delivered:
		out.hint("%s is already delivered, so the gateway will treat it as a duplicate. To give it to the app again: caddy bonafide replay %s", e.ID, e.ID)
	case e.State == dedup.Erased:
		out.hint("%s was erased, so the gateway will treat it as a duplicate, and it cannot be replayed.", e.ID)
	}
}

// eventIDs returns the distinct ids of the arguments, with those of stdin in place of "-".
func eventIDs(ctx context.Context, out *output, args []string) ([]string, error) {
	if len(args) == 0 {
		if isTerminal(os.Stdin) {
			return nil, errors.New("name the events to redeliver, or pipe in their ids")
		}
		args = []string{"-"}
	}
	var ids []string
	for _, arg := range args {
		if arg == "-" {
			piped, err := pipedEventIDs(ctx, out)
			if err != nil {
				return nil, err
			}
			ids = append(ids, piped...)
			continue
		}
		named := strings.Fields(strings.ReplaceAll(arg, ",", " "))
		if len(named) == 0 {
			return nil, errors.New("an id is empty; is a shell variable unset?")
		}
		ids = append(ids, named...)
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(ids, func(id string) bool {
		repeated := seen[id]
		seen[id] = true
		return repeated
	}), nil
}

func pipedEventIDs(ctx context.Context, out *output) ([]string, error) {
	data, err := readInput(ctx, "-", 16<<20)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(human.Text(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	list, err := account.ParseIDList(string(text))
	if err != nil {
		return nil, fmt.Errorf("on stdin, %w", err)
	}
	for _, number := range list.Skipped {
		out.hint("Skipped line %d, which has no event id.", number)
	}
	if list.Columns {
		out.hint("Some lines have other words too; only those that start with evt_ are taken for ids.")
	}
	return list.IDs, nil
}
