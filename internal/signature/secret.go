// Package signature verifies and signs Standard Webhooks deliveries under a
// changing set of secrets. The cryptography is the standard-webhooks library's;
// this package adds the checks that the library leaves out.
package signature

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// SecretPrefix starts a shared (HMAC) secret.
	SecretPrefix    = "whsec_"
	publicKeyPrefix = "whpk_"
	minKeyBytes     = 16
)

type verifier interface {
	VerifyIgnoringTimestamp(payload []byte, headers http.Header) error
	EndpointVerificationResponse(challenge string) string
}

// Secret is a shared secret or a sender's public key. Printing or marshalling
// one never reveals the key.
type Secret struct {
	// Fingerprint names the key in logs, status and stored events.
	Fingerprint string
	// Until is when the secret stops working; zero means never.
	Until time.Time
	// File is the secret file that it came from; empty means the config.
	File string
	// Owner is the id of the sender's endpoint that it belongs to, if the file records one.
	Owner string

	verifier verifier
	signer   *standardwebhooks.Webhook // nil for a public key
}

// CanSign reports whether s is a shared secret rather than a public key.
func (s Secret) CanSign() bool { return s.signer != nil }

// InForce reports whether the secret works at now.
func (s Secret) InForce(now time.Time) bool { return s.Until.IsZero() || now.Before(s.Until) }

// Trim removes what editors and shells leave around a pasted secret.
func Trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || r == '\ufeff' || strings.ContainsRune("\"'`“”‘’", r)
	})
}

// Parse reads a whsec_ secret, or a whpk_ public key for the given endpoint id.
// Its errors complete a sentence that starts with the secret's name, and never
// hold its value.
func Parse(text, endpointID string) (Secret, error) {
	text = Trim(text)
	switch {
	case text == "":
		return Secret{}, errors.New("is empty; if it names an environment variable or a file, check that it is set")
	case strings.HasPrefix(text, "whsk_"):
		return Secret{}, errors.New(`is a sender's private key ("whsk_"); a receiver needs the public one ("whpk_")`)
	case strings.HasPrefix(text, publicKeyPrefix):
		return parsePublicKey(text, endpointID)
	}
	if err := checkNotAName(text); err != nil {
		return Secret{}, err
	}
	key, err := decodeKey(text, SecretPrefix)
	if err != nil {
		return Secret{}, err
	}
	if len(key) < minKeyBytes {
		return Secret{}, fmt.Errorf("is %d bytes long, and under %d can be guessed; copy all of it from Settings › Webhooks", len(key), minKeyBytes)
	}
	if err := checkRandom(text); err != nil {
		return Secret{}, err
	}
	webhook, err := standardwebhooks.NewWebhookRaw(key)
	return Secret{Fingerprint: fingerprint(key), verifier: webhook, signer: webhook}, err
}

// ParseSigner is [Parse] for a secret that must be able to sign.
func ParseSigner(text string) (Secret, error) {
	if strings.HasPrefix(Trim(text), publicKeyPrefix) {
		return Secret{}, errors.New(`is a public key, which cannot sign; use a "whsec_" secret`)
	}
	return Parse(text, "")
}

// Generate returns a new random secret, as text and parsed.
func Generate() (string, Secret) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	text := SecretPrefix + base64.StdEncoding.EncodeToString(key)
	secret, _ := Parse(text, "")
	return text, secret
}

func parsePublicKey(text, endpointID string) (Secret, error) {
	key, err := decodeKey(text, publicKeyPrefix)
	if err != nil {
		return Secret{}, err
	}
	padded := publicKeyPrefix + base64.StdEncoding.EncodeToString(key)
	webhook, err := standardwebhooks.NewWebhookAsymmetric(endpointID, []string{padded})
	switch {
	case errors.Is(err, standardwebhooks.ErrInvalidEndpointID):
		return Secret{}, errors.New("is a public key, which needs endpoint_id: the id that the sender gave this endpoint, without dots")
	case err != nil:
		return Secret{}, errors.New("is not a 32-byte Ed25519 public key; copy it again from the sender")
	}
	return Secret{Fingerprint: fingerprint(key), verifier: webhook}, nil
}

func decodeKey(text, prefix string) ([]byte, error) {
	encoded := strings.TrimRight(strings.TrimPrefix(text, prefix), "=")
	key, err := base64.RawStdEncoding.DecodeString(encoded)
	// The decoder skips line breaks, which would join two secrets into one key.
	if err != nil || strings.ContainsAny(encoded, "\r\n") {
		return nil, fmt.Errorf("is not base64 after %q; copy it again from Settings › Webhooks", prefix)
	}
	return key, nil
}

func fingerprint(key []byte) string {
	sum := sha256.Sum256(append([]byte("bonafide fingerprint\x00"), key...))
	return hex.EncodeToString(sum[:4])
}
