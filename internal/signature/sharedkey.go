package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"net/http"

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

// verifiesV1 reports whether the key made one of a stamp's v1 signatures.
func (k *sharedKey) verifiesV1(stamp Stamp, body []byte) bool {
	return k.library.VerifyIgnoringTimestamp(body, stamp.forLibrary()) == nil
}

// signV1 is the library's Sign, without its three copies of the body.
func (k *sharedKey) signV1(stamp Stamp, body []byte) string {
	mac := k.newMAC()
	fmt.Fprintf(mac, "%s.%d.", stamp.ID, stamp.Unix)
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// forLibrary returns a stamp's headers under the only names that the library reads.
func (s Stamp) forLibrary() http.Header {
	headers := make(http.Header, 3)
	Stamp{Scheme: Standard, ID: s.ID, Unix: s.Unix, Signatures: s.spaced()}.set(headers)
	return headers
}
