package signature

import (
	"fmt"
	"strconv"
	"strings"
)

// hmacLayout describes a provider's own scheme. Each is HMAC-SHA256, keyed with the text of the secret.
type hmacLayout struct {
	// beforeBody is the format of what is signed ahead of the body, with the timestamp. If it is empty, no time is signed.
	beforeBody string
	// separator is empty if the header is one signature, and not a list.
	separator string
	// timeLabel starts the list's timestamp, and label each signature.
	timeLabel, label string
	encode           func([]byte) string
	// several is true if the provider's SDKs try every signature of a list.
	several bool
}

func (l *hmacLayout) signature(secret Secret, unix int64, body []byte) string {
	mac := secret.verbatim.newMAC()
	if l.beforeBody != "" {
		fmt.Fprintf(mac, l.beforeBody, unix)
	}
	mac.Write(body)
	return l.encode(mac.Sum(nil))
}

func (l *hmacLayout) verifies(secret Secret, stamp Stamp, body []byte) bool {
	return stamp.has(l.label + l.signature(secret, stamp.Unix, body))
}

// header returns the signature header.
func (l *hmacLayout) header(secrets []Secret, unix int64, body []byte) string {
	if !l.several {
		secrets = secrets[:1] // even if it has an end: the app may have it until then
	}
	var items []string
	if l.timeLabel != "" {
		items = append(items, l.timeLabel+strconv.FormatInt(unix, 10))
	}
	for _, secret := range secrets {
		items = append(items, l.label+l.signature(secret, unix, body))
	}
	return strings.Join(items, l.separator)
}
