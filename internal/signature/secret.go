// Package signature verifies and signs deliveries under a changing set of secrets.
// The standard-webhooks library verifies v1 and v2a signatures. This package adds
// the checks that the library leaves out, v1a, and other providers' schemes.
package signature

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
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

	// A shared secret has two readings: as base64 of a key, and as the key itself.
	// decoded is nil where undecodable says why.
	decoded, verbatim *sharedKey
	undecodable       error

	// A public key is one of these.
	v1a ed25519.PublicKey
	v2a *standardwebhooks.WebhookAsymmetric
}

// CanSign reports whether s is a shared secret rather than a public key.
func (s Secret) CanSign() bool { return s.verbatim != nil }

// v1Keys returns the keys of a shared secret in a form of Standard Webhooks.
// Polar's secrets do not show which kind they are, so they have both.
func (s Secret) v1Keys(scheme Scheme) (keys []*sharedKey) {
	if s.decoded != nil {
		keys = append(keys, s.decoded)
	}
	if scheme == Polar {
		keys = append(keys, s.verbatim)
	}
	return keys
}

// preferred returns the first secret that has no end, or else the first.
func preferred(secrets []Secret) Secret {
	return secrets[max(0, slices.IndexFunc(secrets, func(s Secret) bool { return s.Until.IsZero() }))]
}

// InForce reports whether the secret works at now.
func (s Secret) InForce(now time.Time) bool { return s.Until.IsZero() || now.Before(s.Until) }

// Trim removes what editors, shells and pages leave around a pasted secret, such
// as a byte order mark or the direction marks of right-to-left text.
func Trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune("\"'`“”‘’", r)
	})
}

// Format is how the text of a secret is read. The zero value is Bona Fide's.
type Format struct {
	Scheme Scheme
	// EndpointID is what the v2a signatures of a public key cover.
	EndpointID string
	// AnyScheme takes what any scheme would. Signing in one that would not is then an error.
	AnyScheme bool
}

// Parse reads a shared secret, or a whpk_ public key. Its errors complete a
// sentence that starts with the secret's name, and never quote its value.
func (f Format) Parse(text string) (Secret, error) {
	text = Trim(text)
	if strings.HasPrefix(text, "v1,"+SecretPrefix) { // as Supabase shows it
		text = strings.TrimPrefix(text, "v1,")
	}
	switch {
	case text == "":
		return Secret{}, errors.New("is empty; if it names an environment variable or a file, check that it is set")
	case strings.HasPrefix(text, "whsk_"):
		return Secret{}, errors.New(`is a sender's private key ("whsk_"); a receiver needs the public one ("whpk_")`)
	case strings.HasPrefix(text, publicKeyPrefix) && f.Scheme != Standard:
		return Secret{}, fmt.Errorf("is a public key, and %s signs with a shared secret", f.Scheme)
	case strings.HasPrefix(text, publicKeyPrefix):
		return parsePublicKey(text, f.EndpointID)
	}
	if err := checkNotAName(text); err != nil {
		return Secret{}, err
	}
	secret, key := sharedSecret(text)
	switch {
	case f.Scheme != Standard:
		secret.Fingerprint = fingerprint([]byte(text))
		return secret, checkVerbatim(text)
	case f.AnyScheme && secret.undecodable != nil && checkVerbatim(text) == nil:
		secret.Fingerprint = fingerprint([]byte(text))
		return secret, nil
	default:
		secret.Fingerprint = fingerprint(key)
		return secret, secret.undecodable
	}
}

// sharedSecret returns both readings of text, and the key that it is base64 of.
func sharedSecret(text string) (secret Secret, key []byte) {
	secret.verbatim = newSharedKey([]byte(text))
	key, err := decodeKey(text, SecretPrefix)
	secret.undecodable = cmp.Or(err, checkLength(len(key)), checkRandom(text))
	if secret.undecodable == nil {
		secret.decoded = newSharedKey(key)
	}
	return secret, key
}

func checkLength(keyBytes int) error {
	if keyBytes < minKeyBytes {
		return fmt.Errorf("is %d bytes long, and under %d can be guessed; copy all of it from the sender's settings", keyBytes, minKeyBytes)
	}
	return nil
}

// checkVerbatim judges a secret whose text is the key.
func checkVerbatim(text string) error {
	if strings.ContainsAny(text, "\r\n") {
		return errors.New("has several lines; give each secret on its own, or use secret_file")
	}
	// A UUID is as random as hexadecimal, and any provider's prefix vouches as ours does.
	random := providerPrefix.ReplaceAllString(strings.ReplaceAll(text, "-", ""), SecretPrefix)
	return cmp.Or(checkLength(len(providerPrefix.ReplaceAllString(text, ""))), checkRandom(random))
}

// providerPrefix starts the secrets that Stripe, Polar, Shopify and Paddle make.
var providerPrefix = regexp.MustCompile(`^(whsec|polar_whs|shpss|pdl_ntfset_\w{26})_`)

// ParseSigner is [Format.Parse] for a secret that must be able to sign.
func (f Format) ParseSigner(text string) (Secret, error) {
	if strings.HasPrefix(Trim(text), publicKeyPrefix) {
		return Secret{}, errors.New(`is a public key, which cannot sign; use a "whsec_" secret`)
	}
	return f.Parse(text)
}

// Generate returns a new random secret, as text and parsed.
func Generate() (string, Secret) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	text := SecretPrefix + base64.StdEncoding.EncodeToString(key)
	secret, _ := Format{}.Parse(text)
	return text, secret
}

var fromBase64URL = strings.NewReplacer("-", "+", "_", "/")

// decodeKey takes base64url only after the prefix. Without that, any provider's API key would pass.
func decodeKey(text, prefix string) ([]byte, error) {
	encoded, prefixed := strings.CutPrefix(strings.TrimRight(text, "="), prefix)
	if prefixed {
		encoded = fromBase64URL.Replace(encoded)
	}
	key, err := base64.RawStdEncoding.DecodeString(encoded)
	switch {
	case !prefixed && providerPrefix.MatchString(text):
		return nil, errors.New("is a secret of Polar, Shopify or Paddle; say which, as in: sender polar")
	case err != nil || strings.ContainsAny(encoded, "\r\n"): // the decoder skips line breaks, which would join two secrets into one key
		return nil, fmt.Errorf("is not base64 after %q; copy it again from the sender's settings, or name the sender with: sender", prefix)
	}
	return key, nil
}

func fingerprint(key []byte) string {
	sum := sha256.Sum256(append([]byte("bonafide fingerprint\x00"), key...))
	return hex.EncodeToString(sum[:4])
}
