package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/atomicfile"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

func unknownSize() int { return -1 }

func backupCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "backup FILE", Args: cobra.ExactArgs(1), Short: "Saves the whole store to a file, while serving",
		Long: `Saves every event, id, waiting delivery and attempt to FILE, or to stdout for -.
FILE is replaced only by a backup that has passed its checksum. What is encrypted
in the store is encrypted in the backup.`,
		Example: examples("backup webhooks.backup", "backup webhooks.backup --store /var/lib/caddy/.local/share/caddy/bonafide"),
	}
	conn.addFlagsWithStore(cmd)
	return command(cmd, func(ctx context.Context, out *output, args []string) error {
		if args[0] == "-" {
			if out.json {
				return errors.New("--json has no effect when the backup goes to stdout; name a file, or leave it out")
			}
			if isTerminal(os.Stdout) {
				return errors.New("a backup is binary; name a file, or redirect stdout")
			}
			_, err := download(ctx, out, &conn, out)
			return err
		}
		path, err := expandPath(args[0])
		if err != nil {
			return err
		}
		file, err := atomicfile.Create(path)
		if err != nil {
			return err
		}
		defer file.Discard()
		info, err := download(ctx, out, &conn, file)
		if err != nil {
			return err
		}
		if err := file.Commit(); err != nil {
			return err
		}
		return out.either(info, "Saved %s, %d of them pending, to %s.", human.Count(info.Events, "event"), info.Pending, path)
	})
}

func download(ctx context.Context, out *output, conn *connection, to io.Writer) (info backup.Info, err error) {
	err = conn.with(func(client *api.Client) error {
		body, err := client.Open(ctx, "backup", nil)
		if err != nil {
			return err
		}
		defer body.Close()
		bar := newProgress("Saving", unknownSize)
		defer bar.finish()
		info, err = backup.Check(io.TeeReader(body, io.MultiWriter(to, bar)))
		if err != nil {
			return fmt.Errorf("the backup did not complete; see the gateway's log (%w)", err)
		}
		return nil
	})
	if err == nil && info.Damaged > 0 {
		out.hint("The store's copy of %s is damaged, and so saved without a usable payload.", human.Count(info.Damaged, "event"))
	}
	return info, err
}

func restoreCommand() *cobra.Command {
	conn := connection{createsStore: true}
	cmd := &cobra.Command{
		Use: "restore FILE", Args: cobra.ExactArgs(1), Short: "Loads a backup into a store of either kind",
		Long: `Loads a backup, or stdin for -, into an empty store: the running gateway's, or the
one that --store names. Nothing is written unless the whole file is sound.

With --merge, the store may have events. What it has wins, and what was erased,
there or in the backup, stays erased.`,
		Example: examples("restore webhooks.backup --store ./bonafide", "restore webhooks.backup --merge", `restore webhooks.backup --store "$DATABASE_URL" --key-file keys.txt`),
	}
	conn.addFlagsWithStore(cmd)
	merge := cmd.Flags().Bool("merge", false, "add to a store that already has events")
	return command(cmd, func(ctx context.Context, out *output, args []string) error {
		input, err := openInput(ctx, args[0])
		if err != nil {
			return err
		}
		defer input.Close()
		return conn.with(func(client *api.Client) error {
			bar := newProgress("Restoring", unknownSize)
			route := "restore"
			if *merge {
				route += "?merge=true"
			}
			info, err := api.DecodeReply[backup.Info](client.Post(ctx, route, "application/octet-stream", io.TeeReader(input, bar)))
			bar.finish()
			if err != nil {
				return err
			}
			if *merge {
				return out.either(info, "Added %s; the store already had %d.", human.Count(info.Events-info.Present, "event"), info.Present)
			}
			return out.either(info, "Restored %s, %d of them pending.", human.Count(info.Events, "event"), info.Pending)
		})
	})
}
