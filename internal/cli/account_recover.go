package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/account"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// stored returns those of ids that the gateway has, and that need no new copy.
func (c *connection) stored(ctx context.Context, endpoint string, ids []string) (map[string]*export.Summary, error) {
	stored := map[string]*export.Summary{}
	return stored, c.with(func(client *api.Client) error {
		for some := range slices.Chunk(ids, 500) {
			form := search.Selection{IDs: some, Endpoint: endpoint}.Values()
			form.Set("skip_missing", "true")
			for e, err := range api.Decode[export.Summary](client.Stream(ctx, "events", form)) {
				if err != nil {
					return err
				}
				if e.Payload != dedup.PayloadDamaged.String() {
					stored[e.ID] = e
				}
			}
		}
		return nil
	})
}

func reconcileCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "reconcile ENDPOINT_ID", Args: cobra.ExactArgs(1), Short: "Lists events that Bona Fide attempted and the gateway lacks",
		Long:    "Lists, one id a line, the events among Bona Fide's recent attempts that this gateway\nlacks. It sees one page of attempts, as their paging is undocumented.",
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
		stored, err := conn.stored(ctx, *endpoint, ids)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if stored[id] == nil {
				_ = out.either(map[string]string{"id": id}, "%s", id) // the last flush reports an error
			}
		}
		out.hint("Bona Fide lists %s; the gateway lacks %d.", human.Count(len(ids), "event"), len(ids)-len(stored))
		return nil
	})
}

// checkEndpoint refuses to guess, since another endpoint's copy of an event would hide a missing one.
func checkEndpoint(status *health.Status, name string) error {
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
