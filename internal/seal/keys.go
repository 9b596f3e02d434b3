// Package seal encrypts what is stored of an event. Each event has a key of its
// own, kept in a [Vault], so that destroying the vault erases every copy of the payload.
package seal

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

const (
	keyBytes    = 32
	indexBytes  = 16
	minKeyChars = 32
	// MaxExternalIDBytes is how much of an external id is kept for display.
	// Lookups use a hash of all of it.
	MaxExternalIDBytes = 512
)

// ErrKeyMissing means that records are sealed under an encryption key that was not given.
var ErrKeyMissing = errors.New("missing or wrong encryption key")

// Keys are the operator's encryption keys. The first wraps new vaults, and all
// open old ones. With none, which is the zero value, vaults are stored bare.
type Keys struct {
	masters []masterKey
	// given counts the operator's texts, one of which may give two masters.
	given int
}

type masterKey struct {
	id    string
	wrap  []byte
	index []byte
}

// NewKeys derives keys from the operator's texts, newest first.
func NewKeys(texts ...string) (Keys, error) {
	keys := Keys{given: len(texts)}
	for i, pasted := range texts {
		text := signature.Trim(pasted)
		// An older key only opens what it once sealed, so a store can move off a bad one.
		if i == 0 && (signature.IsPath(text) || signature.IsReference(text)) {
			return Keys{}, errors.New("encryption key 1 is a file's path or a variable's name, which anyone could guess; " +
				"give the key itself, or {file.PATH} or {env.NAME}, and if events are already stored under this text, keep it as the second key")
		}
		if len(text) < minKeyChars {
			return Keys{}, fmt.Errorf("encryption key %d has %d characters, and needs at least %d; make one with: openssl rand -base64 32",
				i+1, len(text), minKeyChars)
		}
		for _, spelling := range slices.Compact([]string{text, trimKeepingMarks(pasted)}) {
			master, err := derive(spelling)
			if err != nil {
				return Keys{}, err
			}
			keys.masters = append(keys.masters, master)
		}
	}
	return keys, nil
}

// trimKeepingMarks leaves the invisible marks around a pasted key, such as a zero-width
// space. Earlier builds took them for part of it, and what those sealed must still open.
func trimKeepingMarks(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("\ufeff\"'`“”‘’", r)
	})
}

func derive(text string) (masterKey, error) {
	derived, err := hkdf.Key(sha256.New, []byte(text), nil, "bonafide store 1", 2*keyBytes+4)
	if err != nil {
		return masterKey{}, err
	}
	return masterKey{wrap: derived[:keyBytes], index: derived[keyBytes : 2*keyBytes], id: hex.EncodeToString(derived[2*keyBytes:])}, nil
}

// CurrentID names the key that wraps new vaults; empty means none.
func (k Keys) CurrentID() string { return k.current().id }

func (k Keys) current() masterKey {
	if len(k.masters) == 0 {
		return masterKey{}
	}
	return k.masters[0]
}

// Check fails with [ErrKeyMissing] unless the key with this id is among them.
func (k Keys) Check(id string) error {
	_, err := k.find(id)
	return err
}

func (k Keys) find(id string) (masterKey, error) {
	if id == "" {
		return masterKey{}, nil
	}
	if i := slices.IndexFunc(k.masters, func(m masterKey) bool { return m.id == id }); i >= 0 {
		return k.masters[i], nil
	}
	return masterKey{}, fmt.Errorf("%w: stored events are encrypted under key %s, which is not among the %d given; add it to encryption_key (or --key-file)",
		ErrKeyMissing, id, k.given)
}

func (m masterKey) hash(externalID string) []byte {
	sum := sha256.Sum256(append(slices.Clip(m.index), externalID...)) // truncated, so it cannot be extended
	return sum[:indexBytes]
}

// Indexes returns every hash that an external id may have been filed under.
func (k Keys) Indexes(externalID string) [][]byte {
	hashes := [][]byte{masterKey{}.hash(externalID)}
	for _, master := range k.masters {
		hashes = append(hashes, master.hash(externalID))
	}
	return hashes
}
