package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/capture"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

const secretVariable = "BONA_FIDE_WEBHOOK_SECRET"

func addSecretFileFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "secret-file", "", "`file` of secrets to use (default $"+secretVariable+")")
}

// ownSecrets returns the user's own secrets. A command never borrows the gateway's.
func ownSecrets(file string, format signature.Format) ([]signature.Secret, error) {
	if file != "" {
		secrets, err := signature.ReadFile(file, format)
		secrets = signature.InForce(secrets, time.Now())
		if err == nil && len(secrets) == 0 {
			err = fmt.Errorf("secret file %s has no secret in force", file)
		}
		return secrets, err
	}
	text := os.Getenv(secretVariable)
	if signature.Trim(text) == "" {
		return nil, errors.New("no secret is given; set " + secretVariable + " to the one that the app verifies with, or use --secret-file")
	}
	secret, err := format.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", secretVariable, err)
	}
	return []signature.Secret{secret}, nil
}

// recipient is the flags of an app that the command itself signs for and sends to.
type recipient struct {
	to, secretFile, caFile string
	headers                []string
	format                 signature.Format
}

func (r *recipient) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.to, "to", "", "the app's `URL` or host:port")
	cmd.Flags().StringArrayVar(&r.headers, "to-header", nil, "a `\"Name: value\"` header for the app; repeatable")
	cmd.Flags().StringVar(&r.caFile, "to-ca", "", "PEM `file` of a certificate authority to trust for --to")
	addSecretFileFlag(cmd, &r.secretFile)
}

func (r *recipient) address() (delivery.Address, error) {
	if r.to == "" {
		return delivery.Address{}, errors.New("say where to send with --to, such as: --to localhost:3000")
	}
	address, err := delivery.ParseAddress(r.to)
	if err != nil {
		return address, fmt.Errorf("--to %w", err)
	}
	return address, nil
}

func (r *recipient) target(connections int, timeout time.Duration) (*delivery.Target, error) {
	address, err := r.address()
	if err != nil {
		return nil, err
	}
	header, err := r.header(address)
	if err != nil {
		return nil, err
	}
	client := delivery.NewClient(address, connections, false)
	client.SetHeader(header)
	if err := r.trust(client, address); err != nil {
		return nil, err
	}
	secrets, err := ownSecrets(r.secretFile, r.format)
	return newTarget(client, secrets, timeout), err
}

func (r *recipient) trust(client *delivery.Client, address delivery.Address) error {
	if r.caFile == "" {
		return nil
	}
	if address.URL.Scheme != "https" {
		return errors.New("--to-ca has no effect unless --to starts with https://")
	}
	lines, err := signature.ReadLines(r.caFile)
	if err != nil {
		return fmt.Errorf("--to-ca: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM([]byte(strings.Join(lines, "\n"))) {
		return fmt.Errorf("--to-ca: %s has no PEM certificate; Caddy's own is pki/authorities/local/root.crt in its data directory", r.caFile)
	}
	client.Trust(authorities)
	return nil
}

// header takes what a destination's header option does.
func (r *recipient) header(address delivery.Address) (http.Header, error) {
	given, err := capture.HeaderLines(r.headers)
	if err != nil {
		return nil, err
	}
	if given.Get("Authorization") != "" && address.URL.User != nil {
		return nil, errors.New("the Authorization header comes from the password in --to; leave out one of them")
	}
	header := http.Header{}
	for name, values := range given {
		for _, value := range values {
			if err := delivery.AddHeader(header, name, value); err != nil {
				return nil, err
			}
		}
	}
	return header, nil
}

func newTarget(client *delivery.Client, secrets []signature.Secret, timeout time.Duration) *delivery.Target {
	return &delivery.Target{Sender: client, Timeout: timeout, Secrets: func(time.Time) []signature.Secret { return secrets }}
}
