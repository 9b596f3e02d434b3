package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/account"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

const endpointsPath = "webhook-endpoints"

func accountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "account <command>", Short: "Calls Bona Fide's management API",
		Long: `Calls Bona Fide's management API with BONA_FIDE_API_KEY, at BONA_FIDE_API_URL if that
is set. Replies are printed as received, with secrets hidden.`,
		Example: examples("account create --url https://app.example.com/hooks/bona-fide --secret-file secrets.txt",
			"account rotate ENDPOINT_ID --secret-file secrets.txt"),
	}
	group(cmd)
	cmd.AddCommand(createCommand(), updateCommand(), testCommand(), deliveriesCommand(), redeliverCommand(), rotateCommand(), reconcileCommand())
	return cmd
}

// service is a client of Bona Fide, with the fields that the user added by --data.
type service struct {
	*account.Client
	data []byte // a JSON object, or nil
}

type serviceAction func(ctx context.Context, out *output, s service, args []string) error

func serviceCommand(cmd *cobra.Command, do serviceAction) *cobra.Command {
	data := cmd.Flags().StringArrayP("data", "d", nil, "extra request fields, as `name=value` or a JSON object; repeatable")
	return command(cmd, func(ctx context.Context, out *output, args []string) (err error) {
		var s service
		for _, item := range *data {
			if s.data, err = addData(s.data, item); err != nil {
				return err
			}
		}
		if s.Client, err = account.NewClient(os.Getenv("BONA_FIDE_API_KEY"), os.Getenv("BONA_FIDE_API_URL")); err != nil {
			return err
		}
		return do(ctx, out, s, args)
	})
}

func addData(body []byte, item string) ([]byte, error) {
	if !strings.HasPrefix(strings.TrimSpace(item), "{") {
		return setFields(body, []string{item}, "--data")
	}
	fields := map[string]json.RawMessage{}
	_ = json.Unmarshal(body, &fields) // it is nil, or was made here
	if err := json.Unmarshal([]byte(item), &fields); err != nil {
		return nil, fmt.Errorf("--data is not a JSON object: %w", err)
	}
	return json.Marshal(fields)
}

// endpointFields is the flags of the fields that create and update share.
type endpointFields struct {
	cmd              *cobra.Command
	url, description string
	events           []string
}

func (f *endpointFields) addFlags(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().StringVar(&f.url, "url", "", "the public https:// `URL` to deliver to")
	cmd.Flags().StringVar(&f.description, "description", "", "a description for Bona Fide's dashboard")
	cmd.Flags().StringSliceVar(&f.events, "events", nil, "the `types` to send, separated by commas; empty means all")
	complete(cmd, "events", event.Types...)
}

// set adds the fields that were given to body.
func (f *endpointFields) set(body []byte) []byte {
	// Setting a plain name on an object cannot fail.
	if f.cmd.Flags().Changed("url") {
		body, _ = sjson.SetBytes(body, "url", f.url)
	}
	if f.cmd.Flags().Changed("description") {
		body, _ = sjson.SetBytes(body, "description", f.description)
	}
	if f.cmd.Flags().Changed("events") {
		body, _ = sjson.SetBytes(body, "events", append([]string{}, strings.Fields(strings.Join(f.events, " "))...))
	}
	return body
}

func printReply(out *output, reply []byte, err error) error {
	if err == nil {
		printAsReceived(out, account.HideSecrets(reply))
	}
	return err
}

func printAsReceived(out *output, reply []byte) {
	if out.json && gjson.ValidBytes(reply) {
		reply = []byte(gjson.GetBytes(reply, "@ugly").Raw)
	}
	if text := strings.TrimSpace(string(reply)); text != "" {
		out.verbatim([]byte(text + "\n"))
	}
}

func updateCommand() *cobra.Command {
	var fields endpointFields
	cmd := &cobra.Command{
		Use: "update ENDPOINT_ID", Args: cobra.ExactArgs(1), Short: "Changes, pauses or resumes an endpoint at Bona Fide",
		Example: examples("account update ENDPOINT_ID --events envelope.completed,envelope.sealed", "account update ENDPOINT_ID --enabled=false"),
	}
	fields.addFlags(cmd)
	enabled := cmd.Flags().Bool("enabled", false, "--enabled=false pauses deliveries, and --enabled resumes them")
	return serviceCommand(cmd, func(ctx context.Context, out *output, s service, args []string) error {
		body := fields.set(s.data)
		if cmd.Flags().Changed("enabled") {
			body, _ = sjson.SetBytes(body, "enabled", *enabled)
		}
		if body == nil {
			return errors.New("say what to change: --url, --events, --description, --enabled or --data")
		}
		reply, err := s.Call(ctx, http.MethodPatch, body, nil, endpointsPath, args[0])
		return printReply(out, reply, err)
	})
}

func testCommand() *cobra.Command {
	return serviceCommand(&cobra.Command{
		Use: "test ENDPOINT_ID", Args: cobra.ExactArgs(1), Short: "Has Bona Fide send a webhook.test ping",
		Example: examples("account test ENDPOINT_ID"),
	}, func(ctx context.Context, out *output, s service, args []string) error {
		reply, err := s.Call(ctx, http.MethodPost, s.data, nil, endpointsPath, args[0], "test")
		return printReply(out, reply, err)
	})
}

func deliveriesCommand() *cobra.Command {
	return serviceCommand(&cobra.Command{
		Use: "deliveries ENDPOINT_ID", Args: cobra.ExactArgs(1), Short: "Lists Bona Fide's recent attempts",
		Long:    "Lists Bona Fide's recent attempts. Its paging is undocumented; --data fields go in the query.",
		Example: examples("account deliveries ENDPOINT_ID"),
	}, func(ctx context.Context, out *output, s service, args []string) error {
		reply, err := s.deliveries(ctx, args[0])
		return printReply(out, reply, err)
	})
}

func (s service) deliveries(ctx context.Context, endpointID string) ([]byte, error) {
	query := url.Values{}
	for name, value := range gjson.ParseBytes(s.data).Map() {
		query.Set(name, value.String())
	}
	return s.Call(ctx, http.MethodGet, nil, query, endpointsPath, endpointID, "deliveries")
}
