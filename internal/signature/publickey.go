package signature

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// maxPublicSignatures bounds the work that a forgery can cause: each one hashes the whole body.
const maxPublicSignatures = 8

// parsePublicKey returns a key for v2a signatures, which cover an endpoint id, or with no id for v1a.
// One key never takes both, or a v1a signature that was meant for another endpoint would pass.
func parsePublicKey(text, endpointID string) (Secret, error) {
	key, err := decodeKey(text, publicKeyPrefix)
	if err != nil {
		return Secret{}, err
	}
	if len(key) != ed25519.PublicKeySize {
		return Secret{}, errors.New("is not a 32-byte Ed25519 public key; copy it again from the sender")
	}
	if endpointID == "" {
		return Secret{Fingerprint: fingerprint(key), v1a: key}, nil
	}
	v2a, err := standardwebhooks.NewWebhookAsymmetric(endpointID, []string{publicKeyPrefix + base64.StdEncoding.EncodeToString(key)})
	if err != nil {
		return Secret{}, errors.New("is a public key, whose endpoint_id may have no dots; use the id that the sender gave this endpoint")
	}
	return Secret{Fingerprint: fingerprint(key), v2a: v2a}, nil
}

// verifiesV1a is the specification's Ed25519, which the library lacks.
func verifiesV1a(key ed25519.PublicKey, stamp Stamp, body []byte) bool {
	signatures := stamp.labelled("v1a,")
	if len(signatures) == 0 {
		return false
	}
	signed := append(fmt.Appendf(nil, "%s.%d.", stamp.ID, stamp.Unix), body...)
	for _, encoded := range signatures[:min(len(signatures), maxPublicSignatures)] {
		signature, err := base64.StdEncoding.DecodeString(encoded)
		if err == nil && ed25519.Verify(key, signed, signature) {
			return true
		}
	}
	return false
}
