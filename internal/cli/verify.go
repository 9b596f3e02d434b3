package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/capture"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

type verdict struct {
	Verified bool     `json:"verified"`
	ID       string   `json:"id,omitempty"`
	SignedBy []string `json:"signed_by,omitempty"`
	Reason   string   `json:"reason,omitempty"`

	// trimmed is true if only the signature shows that the end of the file was not sent.
	trimmed bool
}

func verifyCommand() *cobra.Command {
	var (
		request    captured
		secretFile string
	)
	cmd := &cobra.Command{
		Use: "verify [FILE]", Args: cobra.MaximumNArgs(1), Short: "Says whether a captured request verifies, and if not why",
		Long: `Says whether a captured request verifies under ` + secretVariable + ` or
--secret-file, and if not why. FILE, or stdin, is the whole request: its headers,
an empty line and its body. Or give the body apart, as the output of curl -v needs.`,
		Example: examples("verify request.txt --ignore-timestamp", "verify --headers headers.txt --body body.json",
			"verify -H 'webhook-id: evt_1' -H 'webhook-timestamp: 1798873200' -H 'webhook-signature: v1,…' --body body.json"),
	}
	addSecretFileFlag(cmd, &secretFile)
	flags := cmd.Flags()
	flags.StringVar(&request.headersFile, "headers", "", "`file` of headers, one a line")
	flags.StringArrayVarP(&request.headers, "header", "H", nil, "one `\"Name: value\"` header; repeatable")
	flags.StringVar(&request.bodyFile, "body", "", "`file` of the body's exact bytes, or - for stdin")
	endpointID := flags.String("endpoint-id", "", "the endpoint `id` that v2a signatures cover")
	senderName := flags.String("sender", "", "the sender's `name` (default as the headers show; polar must be named)")
	tolerance := flags.Duration("tolerance", signature.DefaultTolerance, "how far the timestamp may be from now")
	anyTime := flags.Bool("ignore-timestamp", false, "check only the signature")
	excludes(cmd, "ignore-timestamp", "tolerance")
	return command(cmd, func(ctx context.Context, out *output, args []string) error {
		from, err := sender.Named(*senderName)
		if err != nil {
			return err
		}
		header, saved, err := request.read(ctx, args)
		if err != nil {
			return err
		}
		if *senderName == "" {
			scheme, _ := signature.SchemeOf(header)
			from = sender.Of(scheme)
		}
		secrets, err := ownSecrets(secretFile, signature.Format{Scheme: from.Scheme, EndpointID: *endpointID})
		if err != nil {
			return err
		}
		isPublicKey := func(s signature.Secret) bool { return !s.CanSign() }
		if *endpointID != "" && !slices.ContainsFunc(secrets, isPublicKey) {
			return errors.New("--endpoint-id has no effect without a whpk_ key; leave it out")
		}
		v := judge(from, secrets, header, capture.Bodies(header, saved), *tolerance, *anyTime)
		if v.trimmed {
			out.hint("The line break at the end of the file is not part of the signed body.")
		}
		if v.Verified {
			return out.either(v, "Verified: %s is signed by secret %s.", v.ID, strings.Join(v.SignedBy, " and "))
		}
		return errors.Join(out.either(v, "Not verified: %s.", v.Reason), errors.New("the request does not verify"))
	})
}

func judge(from sender.Sender, secrets []signature.Secret, header http.Header, bodies [][]byte, tolerance time.Duration, anyTime bool) verdict {
	stamp, err := signature.ReadStamp(from.Scheme, header)
	if err != nil {
		return verdict{Reason: err.Error()}
	}
	var mismatch error
	for i, body := range bodies {
		match, err := signature.Verify(secrets, stamp, body)
		if err != nil {
			mismatch = cmp.Or(mismatch, err)
			continue
		}
		v := verdict{Verified: true, ID: from.ID(stamp, body), SignedBy: match.Fingerprints, trimmed: i > 0}
		if err := stamp.CheckTime(time.Now(), tolerance); err != nil && !anyTime {
			v.Verified = false
			v.Reason = fmt.Sprintf("the signature is right, but %v (for an old capture, add --ignore-timestamp)", err)
		}
		return v
	}
	if length, given := capture.ContentLength(header); given && length != len(bodies[0]) {
		mismatch = fmt.Errorf("the body has %d bytes and Content-Length says %d, so it is not as it was sent; %w", len(bodies[0]), length, mismatch)
	}
	return verdict{ID: stamp.ID, Reason: diagnose(secrets, stamp, bodies[0], mismatch)}
}

// diagnose undoes the usual accidents to a body, and names the one that explains the mismatch.
func diagnose(secrets []signature.Secret, stamp signature.Stamp, body []byte, mismatch error) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, body) // if it is not JSON, that guess just fails
	unix := bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n"))
	for _, guess := range []struct {
		accident string
		original []byte
	}{
		{"has gained a line break at its end", bytes.TrimRight(body, "\r\n")},
		{"has lost the line break at its end", append(slices.Clip(body), '\n')},
		{"has gained a byte order mark", bytes.TrimRight(bytes.TrimPrefix(body, []byte("\ufeff")), "\r\n")},
		{"has had its line breaks changed to CRLF", unix},
		{"has had its line breaks changed to CRLF", bytes.TrimRight(unix, "\n")},
		{"has been reformatted", compact.Bytes()},
	} {
		if _, err := signature.Verify(secrets, stamp, guess.original); err == nil {
			return "the secret is right, but the body " + guess.accident + " since it was signed; verify the raw bytes"
		}
	}
	return mismatch.Error()
}

// captured is the flags that give a request.
type captured struct {
	headersFile, bodyFile string
	headers               []string
}

// read returns the headers, and the body as it was saved.
func (c captured) read(ctx context.Context, args []string) (header http.Header, body []byte, err error) {
	switch {
	case c.bodyFile == "" && c.headersFile == "" && len(c.headers) == 0:
		whole, err := readInput(ctx, append(args, "-")[0], dedup.MaxBodyBytes)
		if err != nil {
			return nil, nil, err
		}
		return capture.Split(whole)
	case c.bodyFile == "" || (len(args) > 0 && c.headersFile != ""):
		return nil, nil, errors.New("give either a whole request, or --body with --headers or -H")
	case len(args) > 0:
		c.headersFile = args[0]
	}
	header, err = c.readHeaders(ctx)
	if err != nil {
		return nil, nil, err
	}
	body, err = readInput(ctx, c.bodyFile, dedup.MaxBodyBytes)
	return header, body, err
}

func (c captured) readHeaders(ctx context.Context) (http.Header, error) {
	header, err := capture.HeaderLines(c.headers)
	if err != nil || c.headersFile == "" {
		return header, err
	}
	file, err := readInput(ctx, c.headersFile, 1<<20)
	if err != nil {
		return nil, err
	}
	inFile, err := capture.Headers(file)
	for name, values := range inFile {
		header[name] = append(values, header[name]...)
	}
	return header, err
}
