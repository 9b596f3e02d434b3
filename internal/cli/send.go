package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/simulate"
)

func sendCommand() *cobra.Command {
	var app recipient
	cmd := &cobra.Command{
		Use: "send TYPE", Args: cobra.MaximumNArgs(1), ValidArgs: event.Types, Short: "Sends one made-up, signed event to an app or a gateway",
		Long: "Sends one made-up event. With --sender, it has an id and any type, is signed as that sender signs,\n" +
			"and a URL without a path gets /hooks/SENDER.\n\nOtherwise it is signed as Bona Fide would sign it, with testMode true.\nA URL without a path gets " + simulate.Path +
			". The types are:\n\n  " + strings.Join(event.Types, "\n  "),
		Example: examples(
			"send envelope.completed --to localhost:3000",
			"send recipient.signed --to localhost:8080 --set data.envelope.externalId=user_7 --set testMode=false",
			"send --body event.json --to localhost:3000",
			"send invoice.paid --sender stripe --to localhost:3000/hooks/stripe"),
	}
	app.addFlags(cmd)
	flags := cmd.Flags()
	sets := flags.StringArray("set", nil, "set a field, as `path=value`; repeatable")
	bodyFile := flags.String("body", "", "send the exact bytes of this `file`, or - for stdin")
	id := flags.String("id", "", "the webhook-id (default the body's id)")
	senderName := flags.String("sender", "", "sign as this `sender` does: "+strings.Join(sender.Names(), ", "))
	dryRun := flags.Bool("dry-run", false, "print the body, and send nothing")
	return command(cmd, func(ctx context.Context, out *output, args []string) error {
		from, err := sender.Named(*senderName)
		if err != nil {
			return err
		}
		app.format.Scheme = from.Scheme
		e, err := composeEvent(ctx, from, args, *bodyFile, *sets, *id)
		if err != nil {
			return err
		}
		if *dryRun {
			out.verbatim(e.Body)
			return nil
		}
		target, err := app.target(1, simulate.Timeout)
		if err != nil {
			return err
		}
		try := simulate.Try{Event: e, Answer: simulate.Send(ctx, target, e), Number: 1}
		printTry(out, try)
		if !try.Answer.Delivered() {
			return fmt.Errorf("the event was not taken: %s", describe(try.Answer))
		}
		return nil
	})
}

func composeEvent(ctx context.Context, from sender.Sender, types []string, bodyFile string, sets []string, id string) (simulate.Event, error) {
	_, typeInHeader := from.Fields.Type.Header()
	switch {
	case len(types) == 0 && typeInHeader:
		return simulate.Event{}, fmt.Errorf("name a type, which %s sends in a header", from.Name)
	case len(types) == 0 && bodyFile == "" && from.Name != sender.Standard.Name:
		return simulate.Event{}, fmt.Errorf("name one of %s's event types, or give --body FILE", from.Name)
	case len(types) == 0 && bodyFile == "":
		return simulate.Event{}, errors.New("name a type, such as envelope.completed, or give --body FILE")
	case len(types) > 0 && bodyFile != "" && !typeInHeader:
		return simulate.Event{}, fmt.Errorf("a type has no effect with --body; leave it out, or change the body's with --set %s=%s", from.Fields.Type, types[0])
	case id != "" && bodyFile != "" && from.IDPath != "":
		return simulate.Event{}, fmt.Errorf("--id has no effect, as %s's ids are in the body; use --set %s=%s", from.Name, from.IDPath, id)
	}
	e, err := simulate.Maker{Random: freshRandom()}.EventOf(from, append(types, "webhook.test")[0], id, time.Now())
	if bodyFile != "" {
		e.Body, err = readInput(ctx, bodyFile, dedup.MaxBodyBytes)
	}
	if err == nil && len(sets) > 0 && !gjson.ValidBytes(bytes.TrimPrefix(e.Body, []byte("\ufeff"))) {
		err = errors.New("--set needs a body that is plain JSON, and would replace this one")
	}
	if err == nil {
		e.Body, err = setFields(e.Body, sets, "--set")
	}
	if err != nil {
		return e, err
	}
	facts := from.Fields.Read(e.Header, e.Body)
	e.Type = facts.Type
	e.Envelope = facts.Envelope
	e.Announce(from)
	if from.Scheme.IsStandard() {
		e.ID = cmp.Or(id, gjson.GetBytes(event.Plain(e.Body), "id").Str, e.ID)
	} else if from.IDPath != "" {
		e.ID = from.ID(signature.Stamp{}, e.Body)
	}
	return e, signature.CheckID(e.ID)
}

// setFields applies path=value settings to a JSON object. A value is JSON if it
// parses as that, unless it is a bare number or word for a field that holds text.
func setFields(body []byte, settings []string, flag string) (_ []byte, err error) {
	for _, setting := range settings {
		path, value, found := strings.Cut(setting, "=")
		if !found || path == "" {
			return nil, fmt.Errorf("%s %q is not path=value", flag, setting)
		}
		kind := gjson.Parse(value).Type
		keepsText := gjson.GetBytes(body, path).Type == gjson.String && (kind == gjson.Number || kind == gjson.True || kind == gjson.False)
		if gjson.Valid(value) && !keepsText {
			body, err = sjson.SetRawBytes(body, path, []byte(value))
		} else {
			body, err = sjson.SetBytes(body, path, value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", flag, path, err)
		}
	}
	return body, nil
}

func describe(answer delivery.Answer) string {
	text := answer.String()
	if outcome := answer.Header.Get(ingress.HeaderOutcome); outcome != "" {
		text += " (" + outcome + ")"
	}
	return text + answer.Complaint()
}

func printTry(out *output, try simulate.Try) {
	answer := describe(try.Answer)
	line := fmt.Sprintf("%s  %-18s  %s", try.Event.ID, try.Event.Type, answer)
	if try.Duplicate {
		line += "; a duplicate"
	} else if try.Number > 1 {
		line += fmt.Sprintf("; attempt %d", try.Number)
	}
	if try.RetryIn > 0 {
		line += fmt.Sprintf("; Bona Fide would retry in %s", try.RetryIn)
	}
	_ = out.either(struct { // the last flush reports an error
		ID        string `json:"id"`
		Type      string `json:"type"`
		Envelope  string `json:"envelope_id"`
		Attempt   int    `json:"attempt"`
		Duplicate bool   `json:"duplicate"`
		Delivered bool   `json:"delivered"`
		Status    int    `json:"status,omitempty"`
		Detail    string `json:"detail"`
	}{try.Event.ID, try.Event.Type, try.Event.Envelope, try.Number, try.Duplicate, try.Answer.Delivered(), try.Answer.Status, answer}, "%s", line)
}
