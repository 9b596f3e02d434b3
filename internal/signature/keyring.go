package signature

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	// The file is read again by whoever needs it next, so there is no watcher to
	// start or stop, and edits, renames and symlink swaps all look the same.
	fileMaxAge = 500 * time.Millisecond
	// After a mismatch the file may have just gained the secret. This bounds what
	// a flood of forgeries can cost.
	fileMaxAgeAfterMiss = 20 * time.Millisecond
)

// Keyring is the secrets of one endpoint: fixed ones, and those of a file that
// may change at any time.
type Keyring struct {
	fixed  []Secret
	file   string
	format Format
	log    *slog.Logger

	mu      sync.Mutex
	all     []Secret
	readAt  time.Time
	problem string
}

// NewKeyring fails if the file, when one is named, is unreadable or has a bad
// line, or if there is no secret at all. Later problems are logged instead.
func NewKeyring(fixed []Secret, file string, format Format, log *slog.Logger) (*Keyring, error) {
	k := &Keyring{fixed: fixed, file: file, format: format, log: log}
	if err := k.read(); err != nil {
		return nil, err
	}
	if len(k.all) == 0 {
		return nil, fmt.Errorf("secret file %s holds no secret; put the sender's secret on a line of it", file)
	}
	return k, nil
}

func (k *Keyring) read() (err error) {
	var fromFile []Secret
	if k.file != "" {
		fromFile, err = ReadFile(k.file, k.format)
	}
	k.all = nil // callers may still be using the old slice
	k.readAt = time.Now()
	for _, secret := range slices.Concat(k.fixed, fromFile) {
		i := slices.IndexFunc(k.all, func(s Secret) bool { return s.Fingerprint == secret.Fingerprint })
		if i < 0 {
			k.all = append(k.all, secret)
			continue
		}
		earlier := k.all[i]
		if !earlier.Until.IsZero() && secret.InForce(earlier.Until) {
			k.all[i] = secret // of two mentions, the one that lasts longer counts
		}
		k.all[i].Owner = cmp.Or(earlier.Owner, secret.Owner)
	}
	return err
}

func (k *Keyring) current(maxAge time.Duration) (secrets []Secret, problem string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.file != "" && time.Since(k.readAt) >= maxAge {
		err := k.read()
		switch {
		case err == nil:
			k.problem = ""
		case err.Error() != k.problem:
			k.problem = err.Error()
			k.log.Error("skipping what cannot be read in the secret file", "error", k.problem)
		}
	}
	return k.all, k.problem
}

// Refresh reads the file now.
func (k *Keyring) Refresh() { k.current(0) }

// All returns every secret, expired ones too, and what is wrong with the file, if anything.
func (k *Keyring) All() (secrets []Secret, problem string) { return k.current(fileMaxAge) }

// InForce returns the secrets that work at now. The caller must not change the slice.
func (k *Keyring) InForce(now time.Time) []Secret {
	secrets, _ := k.current(fileMaxAge)
	return InForce(secrets, now)
}

// InForce returns those of secrets that work at now.
func InForce(secrets []Secret, now time.Time) []Secret {
	expired := func(s Secret) bool { return !s.InForce(now) }
	if !slices.ContainsFunc(secrets, expired) {
		return secrets
	}
	return slices.DeleteFunc(slices.Clone(secrets), expired)
}

// Verify checks a delivery against the secrets in force.
func (k *Keyring) Verify(stamp Stamp, body []byte, now time.Time) (Match, error) {
	tried := k.InForce(now)
	match, err := Verify(tried, stamp, body)
	if err == nil {
		return match, nil
	}
	latest, _ := k.current(fileMaxAgeAfterMiss)
	latest = InForce(latest, now)
	if slices.EqualFunc(tried, latest, func(a, b Secret) bool { return a.Fingerprint == b.Fingerprint }) {
		return match, err
	}
	return Verify(latest, stamp, body)
}
