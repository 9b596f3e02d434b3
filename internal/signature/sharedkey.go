package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// sharedKey is an HMAC key. Its bytes are behind a pointer and a function, where fmt does not look.
type sharedKey struct {
	library *standardwebhooks.Webhook
	newMAC  func() hash.Hash
}

func newSharedKey(key []byte) *sharedKey {
	library, _ := standardwebhooks.NewWebhookRaw(key) // which refuses only an empty key
	return &sharedKey{library: library, newMAC: func() hash.Hash { return hmac.New(sha256.New, key) }}
}

// signV1 is the library's Sign, without its three copies of the body.
func (k *sharedKey) signV1(stamp Stamp, body []byte) string {
	mac := k.newMAC()
	fmt.Fprintf(mac, "%s.%d.", stamp.ID, stamp.Unix)
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
