package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/account"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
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
		_, err := s.obtainSecret(ctx, out, *path, time.Time{}, fields.set(s.data), endpointsPath)
		return err
	})
}

func rotateCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use: "rotate ENDPOINT_ID --secret-file FILE", Args: cobra.ExactArgs(1), Short: "Rotates an endpoint's secret, and saves the new one",
		Long: `Rotates an endpoint's secret at Bona Fide, and puts the new one first in the secret
file. The older ones there stop working in 24 hours, or with --revoke-old at once.`,
		Example: examples("account rotate ENDPOINT_ID --secret-file secrets.txt", "account rotate ENDPOINT_ID --secret-file secrets.txt --revoke-old"),
	}
	conn.addFlags(cmd)
	path := addWatchedFileFlag(cmd)
	revoke := cmd.Flags().Bool("revoke-old", false, "after a leak: drop the older secrets now, and check that the gateway has")
	return serviceCommand(cmd, func(ctx context.Context, out *output, s service, args []string) error {
		until := time.Now()
		if !*revoke {
			until = until.Add(monitor.RotationWindow)
		}
		fingerprint, err := s.obtainSecret(ctx, out, *path, until, s.data, endpointsPath, args[0], "secret", "rotate")
		if err != nil {
			return err
		}
		if !*revoke {
			out.hint("The older secrets work until %s. Unless app_secret is set, give the app the new one before then.", localTime(until))
			return nil
		}
		status, err := conn.status(ctx)
		if errors.Is(err, errNotRunning) {
			out.hint("The older secrets are gone from the file. No gateway is running here, so check that its config names none of them.")
			return nil
		} else if err != nil {
			return fmt.Errorf("the secret is rotated and saved, but whether the gateway still accepts an old one is unknown: %w", err)
		}
		if err := checkRevoked(status, fingerprint); err != nil {
			return fmt.Errorf("the secret is rotated and saved, but %w", err)
		}
		out.hint("The gateway now accepts only the new secret. Unless app_secret is set, give that to the app now.")
		return nil
	})
}

func checkRevoked(status *gateway.Status, newFingerprint string) error {
	watched := false
	for _, endpoint := range status.Endpoints {
		if !slices.ContainsFunc(endpoint.Secrets, func(s gateway.SecretStatus) bool { return s.Fingerprint == newFingerprint }) {
			continue
		}
		watched = true
		for _, secret := range endpoint.Secrets {
			if secret.InForce && secret.Fingerprint != newFingerprint {
				return fmt.Errorf("endpoint %q still accepts the old secret %s from its %s; remove it there, and run: caddy reload --force",
					endpoint.Name, secret.Fingerprint, secret.Source)
			}
		}
	}
	if !watched {
		return errors.New("the running gateway does not read this file, and still accepts the old secrets of its config; set secret_file there, and reload")
	}
	return nil
}

// obtainSecret makes a call whose reply shows a secret once, and saves that. until is as for [account.SecretFile.Save].
func (s service) obtainSecret(ctx context.Context, out *output, path string, until time.Time, body []byte, segments ...string) (fingerprint string, err error) {
	file, err := account.PrepareSecretFile(path)
	if err != nil {
		return "", err
	}
	defer file.Close()

	// To hang up on Ctrl-C would lose the secret.
	reply, err := s.Call(context.WithoutCancel(ctx), http.MethodPost, body, nil, segments...)
	if refusal, ok := errors.AsType[*account.ServiceError](err); ok && refusal.Code < http.StatusInternalServerError {
		return "", err
	} else if err != nil {
		printAsReceived(out, reply)
		return "", fmt.Errorf("%w; the call may have taken effect, and was not repeated: look in Settings › Webhooks before trying again", err)
	}
	text, err := file.Newest(reply)
	if err == nil {
		err = file.Save(text, until, time.Now())
	}
	if err != nil {
		printAsReceived(out, reply)
		if text != "" && !out.json {
			out.line("%s", text)
		}
		return "", fmt.Errorf("the secret was not saved, and will not be shown again; copy it from the reply above into %s: %w", path, err)
	}
	printAsReceived(out, account.HideSecrets(reply))
	secret, err := signature.ParseSigner(text)
	out.hint("Saved secret %s in %s.", secret.Fingerprint, path)
	return secret.Fingerprint, err
}
