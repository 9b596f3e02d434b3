package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/atomicfile"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// SecretFile is a secret file that is about to be replaced.
type SecretFile struct {
	lines []signature.Line
	next  *atomicfile.File
}

// PrepareSecretFile does all that can fail before a secret is asked for, since
// Bona Fide shows it only once. The caller must Close the result.
func PrepareSecretFile(path string) (_ *SecretFile, err error) {
	f := new(SecretFile)
	defer func() {
		if err != nil {
			err = fmt.Errorf("the secret file cannot be updated, so Bona Fide was not called: %w", err)
		}
	}()
	texts, err := signature.ReadLines(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for i, text := range texts {
		line, err := signature.ParseLine(text)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d %w", filepath.Base(path), i+1, err)
		}
		f.lines = append(f.lines, line)
	}
	if texts != nil { // a rename would replace even a file that is marked read-only
		probe, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		_ = probe.Close()
	}
	f.next, err = atomicfile.Create(path)
	return f, err
}

// Close leaves the file as it was, unless Save has replaced it.
func (f *SecretFile) Close() { f.next.Discard() }

// Newest returns the one secret of a reply that the file does not have yet.
func (f *SecretFile) Newest(reply []byte) (string, error) {
	secrets := slices.DeleteFunc(Secrets(reply), func(text string) bool {
		return slices.ContainsFunc(f.lines, func(line signature.Line) bool { return fingerprint(line.Secret) == fingerprint(text) })
	})
	if len(secrets) != 1 {
		return "", fmt.Errorf("the reply holds %d new secrets where one was expected", len(secrets))
	}
	return secrets[0], nil
}

func fingerprint(text string) string {
	secret, _ := signature.ParseSigner(text)
	return secret.Fingerprint
}

// Save puts secret first in the file. The older ones end at until, or go at once
// if that has passed; a zero until leaves them as they are.
func (f *SecretFile) Save(secret string, until, now time.Time) error {
	var text strings.Builder
	text.WriteString(secret + "\n")
	for _, line := range f.lines {
		if line.Secret != "" && !until.IsZero() {
			if line.Until.IsZero() || line.Until.After(until) {
				line.Until = until
			}
			if !line.Until.After(now) {
				continue
			}
		}
		text.WriteString(line.String() + "\n")
	}
	if _, err := f.next.WriteString(strings.TrimRight(text.String(), "\n") + "\n"); err != nil {
		return err
	}
	return f.next.Commit()
}
