package cli

import (
	"bytes"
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
			s.data, err = addData(s.data, item)
			if err != nil {
				return err
			}
		}
		s.Client, err = account.NewClient(os.Getenv("BONA_FIDE_API_KEY"), os.Getenv("BONA_FIDE_API_URL"))
		if err != nil {
			return err
		}
		return do(ctx, out, s, args)
	})
}

// addData refuses a field that is given twice, as one of its values would be lost.
func addData(body []byte, item string) ([]byte, error) {
	if !strings.HasPrefix(strings.TrimSpace(item), "{") {
		return addSetting(body, item)
	}
	fields := map[string]json.RawMessage{}
	if err := json.Unmarshal([]byte(item), &fields); err != nil {
		return nil, fmt.Errorf("--data is not a JSON object: %w", err)
	}
	clear(fields)
	for _, object := range []string{string(body), item} {
		for name, value := range gjson.Parse(object).ForEach {
			if fields[name.Str] != nil {
				return nil, errGivenTwice(name.Str)
			}
			fields[name.Str] = json.RawMessage(value.Raw)
		}
	}
	return json.Marshal(fields)
}

func addSetting(body []byte, setting string) ([]byte, error) {
	name, _, _ := strings.Cut(setting, "=")
	if gjson.GetBytes(body, name).Exists() {
		return nil, errGivenTwice(name)
	}
	for i, r := range name {
		parent := gjson.GetBytes(body, name[:i])
		if r == '.' && parent.Exists() && parent.Type != gjson.JSON {
			return nil, errGivenTwice(name[:i])
		}
	}
	if body == nil {
		body = []byte("{}") // or a name that is a number would make an array
	}
	changed, err := setFields(body, []string{setting}, "--data")
	if err == nil && bytes.Equal(changed, body) { // as sjson does with a name that it takes for a query
		return nil, fmt.Errorf("--data cannot set %q as name=value; give it in a JSON object", name)
	}
	return changed, err
}

func errGivenTwice(name string) error {
	return fmt.Errorf("the field %q is given twice; give it once, with several values as a JSON array", name)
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
func (f *endpointFields) set(body []byte) ([]byte, error) {
	events := append([]string{}, strings.Fields(strings.Join(f.events, " "))...)
	err := errors.Join(setFlag(f.cmd, &body, "url", f.url), setFlag(f.cmd, &body, "description", f.description), setFlag(f.cmd, &body, "events", events))
	return body, err
}

// setFlag puts a flag's value in the field of the same name, if the flag was given.
func setFlag[T string | bool | []string](cmd *cobra.Command, body *[]byte, name string, value T) (err error) {
	if !cmd.Flags().Changed(name) {
		return nil
	}
	if gjson.GetBytes(*body, name).Exists() {
		return fmt.Errorf("the field %q is given twice, by --%s and in --data; give it once", name, name)
	}
	*body, err = sjson.SetBytes(*body, name, value)
	return err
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
		body, err := fields.set(s.data)
		if err != nil {
			return err
		}
		if err := setFlag(cmd, &body, "enabled", *enabled); err != nil {
			return err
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
		addToQuery(query, name, value)
	}
	return s.Call(ctx, http.MethodGet, nil, query, endpointsPath, endpointID, "deliveries")
}

// addToQuery writes a field as it was typed: a dotted name stays one, and a number keeps its digits.
func addToQuery(query url.Values, name string, value gjson.Result) {
	switch {
	case value.IsArray() && len(value.Array()) > 0:
		for _, item := range value.Array() {
			addToQuery(query, name, item)
		}
	case value.IsObject() && len(value.Map()) > 0:
		for inner, item := range value.Map() {
			addToQuery(query, name+"."+inner, item)
		}
	case value.Type == gjson.String:
		query.Add(name, value.Str)
	default:
		query.Add(name, value.Raw)
	}
}
