package signature

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Sign returns a stamp for now. It has a signature for each secret that can sign or, if
// the scheme's SDKs would try only one, for the first.
func Sign(secrets []Secret, scheme Scheme, id string, now time.Time, body []byte) (Stamp, error) {
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(s Secret) bool { return !s.CanSign() })
	if len(secrets) == 0 {
		return Stamp{}, errors.New("no secret in force can sign for the app; set app_secret, or check the secret file")
	}
	stamp := Stamp{Scheme: scheme, ID: id, Unix: now.Unix()}
	if layout := scheme.row().hmac; layout != nil {
		stamp.Signatures = layout.header(secrets, stamp.Unix, body)
		return stamp, nil
	}
	var signatures []string
	for _, secret := range secrets {
		for _, key := range secret.v1Keys(scheme) {
			signatures = append(signatures, key.signV1(stamp, body))
		}
	}
	if len(signatures) == 0 {
		return Stamp{}, fmt.Errorf("the event is signed as Standard Webhooks, and the secret %w", secrets[0].undecodable)
	}
	stamp.Signatures = strings.Join(signatures, " ")
	return stamp, nil
}

// AnswerChallenge returns the response to a sender's endpoint-verification challenge,
// under the first secret that has no end, or else the first. It is "" if that secret has none.
func AnswerChallenge(secrets []Secret, challenge string) (string, error) {
	if len(secrets) == 0 {
		return "", ErrNoSecret
	}
	secret := preferred(secrets)
	switch {
	case secret.v2a != nil:
		return secret.v2a.EndpointVerificationResponse(challenge), nil
	case secret.decoded != nil:
		return secret.decoded.library.EndpointVerificationResponse(challenge), nil
	default:
		return "", nil
	}
}
