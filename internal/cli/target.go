package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

const secretVariable = "BONA_FIDE_WEBHOOK_SECRET"

func addSecretFileFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "secret-file", "", "`file` of secrets to use (default $"+secretVariable+")")
}

// ownSecrets returns the user's own secrets. A command never borrows the gateway's.
func ownSecrets(file, endpointID string) ([]signature.Secret, error) {
	if file != "" {
		secrets, err := signature.ReadFile(file, endpointID)
		if secrets = signature.InForce(secrets, time.Now()); err == nil && len(secrets) == 0 {
			err = fmt.Errorf("secret file %s has no secret in force", file)
		}
		return secrets, err
	}
	text := os.Getenv(secretVariable)
	if signature.Trim(text) == "" {
		return nil, errors.New("no secret is given; set " + secretVariable + " to the one that the app verifies with, or use --secret-file")
	}
	secret, err := signature.Parse(text, endpointID)
	if err != nil {
		return nil, fmt.Errorf("%s %w", secretVariable, err)
	}
	return []signature.Secret{secret}, nil
}

// recipient is the flags of an app that the command itself signs for and sends to.
type recipient struct{ to, secretFile string }

func (r *recipient) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.to, "to", "", "the app's `URL` or host:port")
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
	secrets, err := ownSecrets(r.secretFile, "")
	return newTarget(address, secrets, connections, timeout), err
}

func newTarget(address delivery.Address, secrets []signature.Secret, connections int, timeout time.Duration) *delivery.Target {
	return &delivery.Target{
		Sender: delivery.NewClient(address, connections, false), Timeout: timeout,
		Secrets: func(time.Time) []signature.Secret { return secrets },
	}
}

// seeder is the --seed flag.
type seeder struct {
	cmd  *cobra.Command
	seed uint64
}

func (s *seeder) addFlags(cmd *cobra.Command) {
	s.cmd = cmd
	cmd.Flags().Uint64Var(&s.seed, "seed", 0, "repeat the random choices of an earlier run (default random)")
}

func (s *seeder) random(out *output) *rand.Rand {
	if !s.cmd.Flags().Changed("seed") {
		s.seed = rand.Uint64N(1e9)
		out.hint("To repeat this run, add: --seed %d", s.seed)
	}
	return rand.New(rand.NewPCG(s.seed, 0))
}

func freshRandom() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }

// openInput opens a file, or stdin for "-", so that Ctrl-C ends a read that waits.
func openInput(ctx context.Context, name string) (io.ReadCloser, error) {
	if name != "-" {
		return os.Open(name)
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, os.Stdin)
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// readInput reads all of a file or of stdin, up to limit bytes.
func readInput(ctx context.Context, name string, limit int64) ([]byte, error) {
	input, err := openInput(ctx, name)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	data, err := io.ReadAll(io.LimitReader(input, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over %d MiB", name, limit>>20)
	}
	return data, err
}
