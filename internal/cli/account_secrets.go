package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/account"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

func addWatchedFileFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().String("secret-file", "", "the gateway's secret_file, where the new secret goes")
	_ = cmd.MarkFlagRequired("secret-file") // the flag exists
	return path
}

func createCommand() *cobra.Command {
	var fields endpointFields
	cmd := &cobra.Command{
		Use: "create --url URL --secret-file FILE", Args: cobra.NoArgs, Short: "Creates an endpoint at Bona Fide, and saves its secret",
		Example: examples("account create --url https://app.example.com/hooks/bona-fide --secret-file /etc/caddy/bona-fide.secrets"),
	}
	fields.addFlags(cmd)
	_ = cmd.MarkFlagRequired("url") // the flag exists
	path := addWatchedFileFlag(cmd)
	return serviceCommand(cmd, func(ctx context.Context, out *output, s service, _ []string) error {
		body, err := fields.set(s.data)
		if err != nil {
			return err
		}
		file, err := account.PrepareSecretFile(*path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = s.obtainSecret(ctx, out, file, account.Change{}, body, endpointsPath)
		return err
	})
}

func rotateCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "rotate ENDPOINT_ID --secret-file FILE", Args: cobra.ExactArgs(1), Short: "Rotates an endpoint's secret, and saves the new one",
		Long: `Rotates an endpoint's secret at Bona Fide, and puts the new one first in the secret
file. That endpoint's older ones stop working in 24 hours, or with --revoke-old at
once. Then it checks that the running gateway has the new secret.`,
		Example: examples("account rotate ENDPOINT_ID --secret-file secrets.txt", "account rotate ENDPOINT_ID --secret-file secrets.txt --revoke-old"),
	}
	conn.addFlags(cmd)
	path := addWatchedFileFlag(cmd)
	revoke := cmd.Flags().Bool("revoke-old", false, "after a leak: drop the older secrets now, and check that the gateway has")
	return serviceCommand(cmd, func(ctx context.Context, out *output, s service, args []string) error {
		rotation := account.Rotation{Owner: strings.TrimSpace(args[0]), Window: monitor.RotationWindow, Revoke: *revoke}
		if !signature.CanOwn(rotation.Owner) {
			return fmt.Errorf("%q is not an endpoint's id", args[0])
		}
		return s.rotate(ctx, out, &conn, *path, rotation)
	})
}

func (s service) rotate(ctx context.Context, out *output, conn *connection, path string, rotation account.Rotation) error {
	file, err := account.PrepareSecretFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// A gateway that does not answer must not delay a rotation after a leak; it is reported below.
	before, err := conn.statusSoon(ctx)
	if err == nil {
		rotation.Unowned = unownedBeside(before, file.Fingerprints())
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	change := account.Change{Owner: rotation.Owner, Until: time.Now()}
	change.Replaced, err = file.Replaced(rotation, time.Now())
	if err != nil {
		return err
	}
	if !rotation.Revoke {
		change.Until = change.Until.Add(rotation.Window)
	}
	fingerprint, err := s.obtainSecret(ctx, out, file, change, s.data, endpointsPath, rotation.Owner, "secret", "rotate")
	if err != nil {
		return err
	}
	switch {
	case len(change.Replaced) == 0:
		out.hint("The file had no older secret of %s. Unless app_secret is set, give the app the new one.", rotation.Owner)
	case rotation.Revoke:
		out.hint("The older secrets of %s are gone from the file. Unless app_secret is set, give the app the new one now.", rotation.Owner)
	default:
		out.hint("The older secrets of %s work until %s. Unless app_secret is set, give the app the new one before then.",
			rotation.Owner, localTime(change.Until))
	}

	after, err := conn.statusSoon(ctx)
	if conn.noneRunning(err) {
		out.hint("No gateway is running here, so check that it has secret %s, and no old one in its config: caddy bonafide status", fingerprint)
		return nil
	}
	if err != nil {
		return fmt.Errorf("the secret is rotated and saved, so do not rotate again, but whether the gateway has it is unknown: %w", err)
	}
	err = checkTaken(after, change, fingerprint)
	if err == nil && rotation.Revoke {
		err = checkRevoked(after, change, fingerprint)
	}
	if err != nil {
		return fmt.Errorf("the secret is rotated and saved, so do not rotate again, but %w", err)
	}
	if rotation.Revoke {
		out.hint("The gateway now accepts only the new secret of %s.", rotation.Owner)
	} else {
		out.hint("The running gateway has the new secret.")
	}
	return nil
}

func (c *connection) statusSoon(ctx context.Context) (*health.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return c.status(ctx)
}

// noneRunning reports whether err only means that the user named no gateway, and none runs here.
func (c *connection) noneRunning(err error) bool {
	return errors.Is(err, errNotRunning) && c.address == "" && c.config == ""
}

func accepts(endpoint *health.EndpointStatus, fingerprints ...string) bool {
	return slices.ContainsFunc(endpoint.Secrets, func(s health.SecretStatus) bool {
		return s.InForce && slices.Contains(fingerprints, s.Fingerprint)
	})
}

// unownedBeside returns the secrets with no recorded owner that the gateway accepts along with those of a file.
func unownedBeside(status *health.Status, inFile []string) (fingerprints []string) {
	for _, endpoint := range status.Endpoints {
		if !accepts(endpoint, inFile...) {
			continue
		}
		for _, secret := range endpoint.Secrets {
			if secret.Source == health.FromConfig && secret.Owner == "" && !slices.Contains(inFile, secret.Fingerprint) {
				fingerprints = append(fingerprints, secret.Fingerprint)
			}
		}
	}
	return fingerprints
}

// checkTaken fails unless the new secret is accepted, and everywhere that an old one is.
func checkTaken(status *health.Status, change account.Change, fingerprint string) error {
	taken := false
	for _, endpoint := range status.Endpoints {
		if accepts(endpoint, fingerprint) {
			taken = true
			continue
		}
		for _, secret := range endpoint.Secrets {
			old := secret.Owner == change.Owner || slices.Contains(change.Replaced, secret.Fingerprint)
			if old && secret.Source == health.FromConfig {
				return fmt.Errorf("endpoint %q of the running gateway has not taken it, and has the old secret in its config; "+
					"put secret_file in its place, and reload", endpoint.Name)
			}
			if old {
				return fmt.Errorf("endpoint %q of the running gateway has not taken it from %s; copy the file there, or if it is "+
					"mounted alone into a container, which keeps the old file, mount its directory and restart the container",
					endpoint.Name, secret.Source)
			}
		}
	}
	if !taken {
		return errors.New("the running gateway has not taken it, as it does not read this file; set secret_file there, and reload")
	}
	return nil
}

func checkRevoked(status *health.Status, change account.Change, fingerprint string) error {
	for _, endpoint := range status.Endpoints {
		if !accepts(endpoint, fingerprint) {
			continue
		}
		for _, secret := range endpoint.Secrets {
			if secret.Source != health.FromConfig || secret.Owner != "" {
				continue
			}
			if slices.Contains(change.Replaced, secret.Fingerprint) {
				return fmt.Errorf("endpoint %q still accepts the old secret %s from its config; remove it there, and run: caddy reload --force",
					endpoint.Name, secret.Fingerprint)
			}
			return fmt.Errorf(`endpoint %q still accepts the old secret %s from its config, unless that is another endpoint's; `+
				`remove it if it is %s's, or else move it to the file with "# endpoint=ID" after it, and run: caddy reload --force`,
				endpoint.Name, secret.Fingerprint, change.Owner)
		}
	}
	return nil
}

// obtainSecret makes a call whose reply shows a secret once, and saves that. A change with no owner takes the reply's.
func (s service) obtainSecret(ctx context.Context, out *output, file *account.SecretFile, change account.Change, body []byte, segments ...string) (fingerprint string, err error) {
	// To hang up on Ctrl-C would lose the secret.
	reply, err := s.Call(context.WithoutCancel(ctx), http.MethodPost, body, nil, segments...)
	if refusal, ok := errors.AsType[*account.ServiceError](err); ok && refusal.Code < http.StatusInternalServerError {
		return "", err
	}
	if err != nil {
		printAsReceived(out, reply)
		return "", fmt.Errorf("%w; the call may have taken effect, and was not repeated: look in Settings › Webhooks before trying again", err)
	}
	change.Owner = cmp.Or(change.Owner, account.EndpointID(reply))
	text, err := file.Newest(reply)
	if err == nil {
		err = file.Save(text, change, time.Now())
	}
	if err != nil {
		printAsReceived(out, reply)
		if text != "" && !out.json {
			out.line("%s", text)
		}
		return "", fmt.Errorf("the secret was not saved, and will not be shown again; copy it from the reply above into %s: %w", file.Path(), err)
	}
	printAsReceived(out, account.HideSecrets(reply))
	secret, err := signature.Format{}.ParseSigner(text)
	out.hint("Saved secret %s in %s.", secret.Fingerprint, file.Path())
	if file.RootOnly() {
		out.hint("Only root can read it. If the gateway runs as another user, run: chown USER %s", file.Path())
	}
	if change.Owner == "" {
		out.hint(`The reply has no id. Record whose the secret is by ending its line with "# endpoint=ID".`)
	}
	return secret.Fingerprint, err
}
