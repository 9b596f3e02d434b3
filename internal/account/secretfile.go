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

// packagedGroup is the group that Caddy's packages run it in.
const packagedGroup = "caddy"

// SecretFile is a secret file that is about to be replaced.
type SecretFile struct {
	path  string
	lines []signature.Line
	next  *atomicfile.File
}

// PrepareSecretFile does all that can fail before a secret is asked for, since
// Bona Fide shows it only once. The caller must Close the result.
func PrepareSecretFile(path string) (_ *SecretFile, err error) {
	f := &SecretFile{path: path}
	defer func() {
		if err != nil {
			err = fmt.Errorf("the secret file cannot be updated, so Bona Fide was not called: %w", err)
		}
	}()
	if err := f.read(); err != nil {
		return nil, err
	}
	if f.lines != nil { // a rename would replace even a file that is marked read-only
		probe, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		_ = probe.Close()
	}
	f.next, err = atomicfile.Create(path)
	if err != nil {
		return nil, err
	}
	if err := f.next.ShareWith(packagedGroup); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// RootOnly reports whether only a gateway that runs as root could read the file.
func (f *SecretFile) RootOnly() bool {
	info, err := os.Stat(f.path)
	return err == nil && atomicfile.RootOnly(info)
}

func (f *SecretFile) read() error {
	texts, err := signature.ReadLines(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.lines = nil
	for i, text := range texts {
		line, err := signature.ParseLine(text)
		if err != nil {
			return fmt.Errorf("%s: line %d %w", filepath.Base(f.path), i+1, err)
		}
		f.lines = append(f.lines, line)
	}
	return nil
}

// Path returns the file's name as it was given.
func (f *SecretFile) Path() string { return f.path }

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
	secret, _ := signature.Format{}.ParseSigner(text)
	return secret.Fingerprint
}

// Change is what a new secret does to a file.
type Change struct {
	// Owner is the id of the endpoint that the secret is for; empty means unknown.
	Owner string
	// Replaced are the fingerprints of its older secrets. They end at Until, or go at once if that has passed.
	Replaced []string
	Until    time.Time
}

// Save puts secret first in the file, and changes no line but those that it replaces.
func (f *SecretFile) Save(secret string, change Change, now time.Time) error {
	// Another endpoint's secret may have been saved while Bona Fide was answering.
	if err := f.read(); err != nil {
		return err
	}
	var text strings.Builder
	text.WriteString(signature.Line{Secret: secret}.OwnedBy(change.Owner).String() + "\n")
	for _, line := range f.lines {
		if slices.Contains(change.Replaced, fingerprint(line.Secret)) {
			line = line.OwnedBy(change.Owner)
			if line.Until.IsZero() || line.Until.After(change.Until) {
				line.Until = change.Until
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
