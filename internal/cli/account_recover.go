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

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/account"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// held returns those of ids that the gateway has, and that need no new copy.
func (c *connection) held(ctx context.Context, endpoint string, ids []string) (map[string]*replay.Summary, error) {
	held := map[string]*replay.Summary{}
	return held, c.with(func(client *api.Client) error {
		for some := range slices.Chunk(ids, 500) {
			form := replay.Selection{IDs: some, Endpoint: endpoint}.Values()
			form.Set("skip_missing", "true")
			for e, err := range api.Decode[replay.Summary](client.Stream(ctx, "events", form)) {
				if err != nil {
					return err
				}
				if e.Payload != dedup.PayloadDamaged.String() {
					held[e.ID] = e
				}
			}
		}
		return nil
	})
}

func reconcileCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "reconcile ENDPOINT_ID", Args: cobra.ExactArgs(1), Short: "Lists events that Bona Fide attempted and the gateway does not hold",
		Long:    "Lists, one id a line, the events among Bona Fide's recent attempts that this gateway\ndoes not hold. It sees one page of attempts, as their paging is undocumented.",
		Example: examples("account reconcile ENDPOINT_ID | caddy bonafide account redeliver -"),
	}
	conn.addFlags(cmd)
	endpoint := cmd.Flags().String("endpoint", "", "the gateway's `name` for it, if there are several")
	return serviceCommand(cmd, func(ctx context.Context, out *output, s service, args []string) error {
		status, err := conn.status(ctx)
		if err != nil {
			return err
		}
		if err := checkEndpoint(status, *endpoint); err != nil {
			return err
		}
		reply, err := s.deliveries(ctx, args[0])
		if err != nil {
			return err
		}
		ids := account.EventIDs(reply)
		held, err := conn.held(ctx, *endpoint, ids)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if held[id] == nil {
				_ = out.either(map[string]string{"id": id}, "%s", id) // the last flush reports an error
			}
		}
		out.hint("Bona Fide lists %s; the gateway lacks %d.", human.Count(len(ids), "event"), len(ids)-len(held))
		return nil
	})
}

// checkEndpoint refuses to guess, since another endpoint's copy of an event would hide a missing one.
func checkEndpoint(status *gateway.Status, name string) error {
	var names []string
	for _, endpoint := range status.Endpoints {
		if len(endpoint.Secrets) > 0 || endpoint.Name == name {
			names = append(names, endpoint.Name)
		}
	}
	if (name == "" && len(names) > 1) || (name != "" && !slices.Contains(names, name)) {
		return fmt.Errorf("say with --endpoint which of the gateway's endpoints this is: %s", strings.Join(names, ", "))
	}
	return nil
}

func redeliverCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "redeliver EVENT_ID...", Short: "Has Bona Fide send events again",
		Long:    "Has Bona Fide send events again. With -, or with no id in a pipe, it reads ids from stdin.",
		Example: examples("account redeliver evt_123", "account reconcile ENDPOINT_ID | caddy bonafide account redeliver -"),
	}
	conn.addFlags(cmd)
	endpoint := cmd.Flags().String("endpoint", "", "the gateway's `name` for the endpoint, if there are several")
	return serviceCommand(cmd, func(ctx context.Context, out *output, s service, args []string) error {
		ids, err := eventIDs(ctx, args)
		if err != nil {
			return err
		}
		held, _ := conn.held(ctx, *endpoint, ids) // only for advice; this works without a gateway
		failed := 0
		for _, id := range ids {
			reply, err := s.Call(ctx, http.MethodPost, s.data, nil, "events", id, "redeliver")
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err := printReply(out, reply, err); err != nil {
				out.hint("%s: %v", id, err)
				failed++
			} else if e := held[id]; e != nil && e.State == dedup.Delivered {
				out.hint("%s is already delivered, so the gateway will treat it as a duplicate. To give it to the app again: caddy bonafide replay %s", id, id)
			} else if e != nil && e.State == dedup.Erased {
				out.hint("%s was erased, so the gateway will treat it as a duplicate, and it cannot be replayed.", id)
			}
		}
		if out.hint("Asked for %s.", human.Count(len(ids)-failed, "event")); failed > 0 {
			return fmt.Errorf("%s could not be asked for", human.Count(failed, "event"))
		}
		return nil
	})
}

func eventIDs(ctx context.Context, args []string) ([]string, error) {
	if len(args) == 0 && isTerminal(os.Stdin) {
		return nil, errors.New("name the events to redeliver, or pipe in their ids")
	}
	if len(args) > 0 && !slices.Equal(args, []string{"-"}) {
		return args, nil
	}
	text, err := readInput(ctx, "-", 16<<20)
	if err == nil {
		text, err = io.ReadAll(human.Text(bytes.NewReader(text)))
	}
	if quoted := account.EventIDs(text); len(quoted) > 0 { // reconcile --json
		return quoted, err
	}
	return strings.Fields(string(text)), err
}
