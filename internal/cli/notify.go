package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

func notifyCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "notify", Args: cobra.NoArgs, Short: "Has the gateway send a test message to every notify URL", Example: examples("notify"),
	}
	conn.addFlags(cmd)
	return command(cmd, func(ctx context.Context, out *output, _ []string) error {
		reply, err := call[api.Notified](ctx, &conn, "notify", nil)
		if err != nil {
			return err
		}
		failures := 0
		for _, target := range reply.Targets {
			if target.Error != "" {
				failures++
				err = errors.Join(err, out.either(target, "Could not send to %s: %s", target.Name, target.Error))
			} else {
				err = errors.Join(err, out.either(target, "Sent to %s.", target.Name))
			}
		}
		if failures > 0 {
			return errors.New(human.Count(failures, "message") + " could not be sent; check the URL")
		}
		return err
	})
}

func readyCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "ready", Args: cobra.NoArgs, Short: "Exits 0 if an event could be stored now, for health checks", Example: examples("ready"),
	}
	conn.addFlags(cmd)
	return command(cmd, func(ctx context.Context, out *output, _ []string) error {
		reply, err := call[api.Ready](ctx, &conn, "ready", nil)
		if err != nil {
			return err
		}
		return out.either(reply, "Ready.")
	})
}
