package dedup

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

const (
	keyBytes    = 32
	indexBytes  = 16
	nonceBytes  = 12
	tagBytes    = 16
	minKeyChars = 32
	// MaxExternalIDBytes is how much of an external id is kept for display.
	// Lookups use a hash of all of it.
	MaxExternalIDBytes = 512
)

// ErrKeyMissing means that records are sealed under an encryption key that was not given.
var ErrKeyMissing = errors.New("missing or wrong encryption key")

// Keys are the operator's encryption keys. The first wraps new vaults, and all
// open old ones. With none, which is the zero value, vaults are stored bare.
type Keys struct{ masters []masterKey }

type masterKey struct {
	id    string
	wrap  []byte
	index []byte
}

// NewKeys derives keys from the operator's texts, newest first.
func NewKeys(texts ...string) (Keys, error) {
	var keys Keys
	for i, text := range texts {
		text = signature.Trim(text)
		// An older key only opens what it once sealed, so a store can move off a bad one.
		if i == 0 && (signature.IsPath(text) || signature.IsReference(text)) {
			return Keys{}, errors.New("encryption key 1 is a file's path or a variable's name, which anyone could guess; " +
				"give the key itself, or {file.PATH} or {env.NAME}, and if events are already stored under this text, keep it as the second key")
		}
		if len(text) < minKeyChars {
			return Keys{}, fmt.Errorf("encryption key %d has %d characters, and needs at least %d; make one with: openssl rand -base64 32",
				i+1, len(text), minKeyChars)
		}
		derived, err := hkdf.Key(sha256.New, []byte(text), nil, "bonafide store 1", 2*keyBytes+4)
		if err != nil {
			return Keys{}, err
		}
		keys.masters = append(keys.masters, masterKey{
			wrap: derived[:keyBytes], index: derived[keyBytes : 2*keyBytes], id: hex.EncodeToString(derived[2*keyBytes:]),
		})
	}
	return keys, nil
}

// CurrentID names the key that wraps new vaults; empty means none.
func (k Keys) CurrentID() string { return k.current().id }

func (k Keys) current() masterKey {
	if len(k.masters) == 0 {
		return masterKey{}
	}
	return k.masters[0]
}

func (k Keys) find(id string) (masterKey, error) {
	if id == "" {
		return masterKey{}, nil
	}
	if i := slices.IndexFunc(k.masters, func(m masterKey) bool { return m.id == id }); i >= 0 {
		return k.masters[i], nil
	}
	return masterKey{}, fmt.Errorf("%w: stored events are encrypted under key %s, which is not among the %d given; add it to encryption_key (or --key-file)",
		ErrKeyMissing, id, len(k.masters))
}

func (m masterKey) hash(externalID string) []byte {
	sum := sha256.Sum256(append(slices.Clip(m.index), externalID...)) // truncated, so it cannot be extended
	return sum[:indexBytes]
}

// indexes returns every hash that an external id may have been filed under.
func (k Keys) indexes(externalID string) [][]byte {
	hashes := [][]byte{masterKey{}.hash(externalID)}
	for _, master := range k.masters {
		hashes = append(hashes, master.hash(externalID))
	}
	return hashes
}

// sealer encrypts under one key, and binds each text to its event and purpose.
type sealer struct {
	aead cipher.AEAD
	key  Key
}

// Purposes of sealed texts.
const (
	forVault    = "v"
	forPayload  = "p"
	forResponse = "r"
)

func newSealer(secret []byte, key Key) sealer {
	// Neither fails for a key of keyBytes.
	block, _ := aes.NewCipher(secret)
	aead, _ := cipher.NewGCM(block)
	return sealer{aead: aead, key: key}
}

func (s sealer) binding(purpose string) []byte {
	return []byte(purpose + s.key.Endpoint + "\x00" + s.key.ID)
}

func (s sealer) seal(purpose string, plain []byte) []byte {
	return s.sealIn(new(bytes.Buffer), purpose, plain, nil)
}

// sealIn returns a random nonce, head and body encrypted as one text, and its tag.
// It uses the spare room of buffer, which stays empty.
func (s sealer) sealIn(buffer *bytes.Buffer, purpose string, head, body []byte) []byte {
	buffer.Grow(nonceBytes + len(head) + len(body) + tagBytes)
	nonce := buffer.AvailableBuffer()[:nonceBytes]
	_, _ = rand.Read(nonce) // never fails
	plain := append(append(nonce, head...), body...)[nonceBytes:]
	return s.aead.Seal(nonce, nonce, plain, s.binding(purpose))
}

func (s sealer) open(purpose string, sealed []byte) ([]byte, error) {
	return s.openInPlace(purpose, bytes.Clone(sealed))
}

func (s sealer) openInPlace(purpose string, sealed []byte) (plain []byte, err error) {
	if err = io.ErrUnexpectedEOF; len(sealed) >= nonceBytes {
		plain, err = s.aead.Open(sealed[nonceBytes:nonceBytes], sealed[:nonceBytes], sealed[nonceBytes:], s.binding(purpose))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: event %s fails its integrity check", ErrDamaged, s.key.ID)
	}
	return plain, nil
}

// newVault makes an event's own key.
func (k Keys) newVault(key Key, externalID string) (Vault, sealer) {
	master := k.current()
	plain := make([]byte, keyBytes, keyBytes+min(len(externalID), MaxExternalIDBytes))
	_, _ = rand.Read(plain) // never fails
	vault := Vault{Sealed: append(plain, event.Clip(externalID, MaxExternalIDBytes)...)}
	if externalID != "" {
		vault.Index = master.hash(externalID)
	}
	if master.id != "" {
		vault.Sealed = newSealer(master.wrap, key).seal(forVault, vault.Sealed)
	}
	return vault, newSealer(plain, key)
}

// openVault returns an event's own key and its external id.
func (k Keys) openVault(e *Event) (secret []byte, externalID string, err error) {
	switch e.Payload {
	case PayloadHeld:
	case PayloadDamaged:
		return nil, "", fmt.Errorf("%w; ask the sender to redeliver the event", ErrDamaged)
	default:
		return nil, "", fmt.Errorf("%w: it was %s", ErrGone, e.Payload)
	}
	master, err := k.find(e.KeyID)
	if err != nil {
		return nil, "", err
	}
	plain := e.Vault.Sealed
	if master.id != "" {
		if plain, err = newSealer(master.wrap, e.Key()).open(forVault, plain); err != nil {
			return nil, "", err
		}
	}
	if len(plain) < keyBytes {
		return nil, "", fmt.Errorf("%w: event %s has lost its key", ErrDamaged, e.ID)
	}
	return plain[:keyBytes], string(plain[keyBytes:]), nil
}

func (k Keys) sealerOf(e *Event) (sealer, error) {
	secret, _, err := k.openVault(e)
	if err != nil {
		return sealer{}, err
	}
	return newSealer(secret, e.Key()), nil
}
