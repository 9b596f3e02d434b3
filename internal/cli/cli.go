// Package cli is the "caddy bonafide" commands. Data goes to stdout, and
// progress and hints to stderr.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "bonafide",
		Usage: "<command>",
		Short: "Inspects, replays and operates the webhook gateway",
		Long: `Inspects, replays and operates the bonafide_webhooks gateway.

Most commands talk to the running Caddy's admin endpoint (--address), or to an
inspector from another machine (--url).`,
		CobraFunc: Build,
	})
}

// Build adds every command to root.
func Build(root *cobra.Command) {
	root.Example = examples("demo", "status", "events --envelope env_123", "replay --since 2h --to localhost:3000")
	group(root)
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"See", []*cobra.Command{statusCommand(), readyCommand(), eventsCommand(), showCommand(), failuresCommand(), activityCommand(), exportCommand()}},
		{"Act", []*cobra.Command{replayCommand(), pauseCommand(true), pauseCommand(false), discardCommand(), notifyCommand(), accountCommand()}},
		{"Develop", []*cobra.Command{demoCommand(), sendCommand(), simulateCommand(), verifyCommand()}},
		{"Care for stored data", []*cobra.Command{eraseCommand(), backupCommand(), restoreCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for _, command := range section.commands {
			command.GroupID = section.title
			root.AddCommand(command)
		}
	}
	wrapFlags(root)
}

// group makes cmd a list of subcommands, where an unknown one is an error.
func group(cmd *cobra.Command) {
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		hint := "see: " + cmd.CommandPath() + " --help"
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			hint = "did you mean " + strings.Join(near, " or ") + "?"
		}
		return fmt.Errorf("there is no command %q; %s", args[0], hint)
	}
}

func examples(lines ...string) string {
	return "  caddy bonafide " + strings.Join(lines, "\n  caddy bonafide ")
}

// action is the body of a command. ctx ends on Ctrl-C.
type action func(ctx context.Context, out *output, args []string) error

// command completes cmd with its action and the --json flag.
func command(cmd *cobra.Command, do action) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON Lines")
	if cmd.ValidArgs == nil && cmd.ValidArgsFunction == nil && !strings.Contains(cmd.Use, "FILE") {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.SilenceUsage = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkFlags(cmd.Flags()); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
		out := newOutput(*asJSON)
		err := do(ctx, out, args)
		err = cmp.Or(err, out.flush())
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return errors.New("interrupted")
		default:
			return errors.New(human.Printable(strings.ReplaceAll(err.Error(), "\n", "; ")))
		}
	}
	return cmd
}

func complete(cmd *cobra.Command, flag string, choices ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}
