package signature

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// The library copies a body about three times for each secret, so only a few
// large bodies go through it at once.
var largeBodies = make(chan struct{}, 2)

func takeTurn(body []byte) (done func()) {
	if len(body) <= 256<<10 {
		return func() {}
	}
	largeBodies <- struct{}{}
	return func() { <-largeBodies }
}

// Match is what verifying found.
type Match struct {
	// Fingerprints are those of all the secrets that signed the delivery.
	Fingerprints []string
	// UnknownSignature is true if it also had a signature by some secret that is not in force here.
	UnknownSignature bool
}

// Verify checks the signatures, not the time. It tries every secret, because
// which ones signed matters during a rotation and after a leak.
func Verify(secrets []Secret, stamp Stamp, body []byte) (Match, error) {
	if len(secrets) == 0 {
		return Match{}, ErrNoSecret
	}
	defer takeTurn(body)()
	var (
		match Match
		label string
		known int
	)
	for _, secret := range secrets {
		if made := secret.signaturesIn(stamp, body); made > 0 {
			known += made
			match.Fingerprints = append(match.Fingerprints, secret.Fingerprint)
			label = secret.label(stamp.Scheme)
		}
	}
	if len(match.Fingerprints) == 0 {
		return Match{}, refuse(Mismatch, "no signature matches; %s", advise(secrets, stamp, body))
	}
	signatures := stamp.labelled(label)
	slices.Sort(signatures)
	match.UnknownSignature = len(slices.Compact(signatures)) > known
	return match, nil
}

// ErrNoSecret is the refusal when every secret has expired or been removed.
var ErrNoSecret = refuse(NoSecret, "no secret is in force; check the secret file and its until times")

// signaturesIn counts those that the secret made. One of Polar's makes one for each of its readings.
func (s Secret) signaturesIn(stamp Stamp, body []byte) (count int) {
	if stamp.Scheme == Polar && s.CanSign() {
		if s.verifiesVerbatim(stamp, body) {
			count++
		}
		stamp.Scheme = Standard
	}
	if s.verifies(stamp, body) {
		count++
	}
	return count
}

func (s Secret) verifies(stamp Stamp, body []byte) bool {
	if layout := stamp.Scheme.row().hmac; layout != nil {
		return s.CanSign() && layout.verifies(s, stamp, body)
	}
	if s.v1a != nil {
		return verifiesV1a(s.v1a, stamp, body)
	}
	headers := make(http.Header, 3)
	Stamp{ID: stamp.ID, Unix: stamp.Unix, Signatures: stamp.spaced()}.Write(headers)
	if s.v2a != nil {
		return s.v2a.VerifyIgnoringTimestamp(body, headers) == nil
	}
	return slices.ContainsFunc(s.webhooks(stamp.Scheme), func(w *standardwebhooks.Webhook) bool { return w.VerifyIgnoringTimestamp(body, headers) == nil })
}

// label starts the signatures that a secret makes.
func (s Secret) label(scheme Scheme) string {
	switch {
	case !scheme.IsStandard():
		return scheme.row().hmac.label
	case s.v1a != nil:
		return "v1a,"
	case s.v2a != nil:
		return "v2a,"
	default:
		return "v1,"
	}
}

// advise names the option that would explain a mismatch.
func advise(secrets []Secret, stamp Stamp, body []byte) string {
	for _, secret := range secrets {
		switch {
		case secret.v1a != nil && len(stamp.labelled("v2a,")) > 0:
			return "v2a signatures cover the sender's id for this endpoint, so set endpoint_id"
		case secret.v2a != nil && len(stamp.labelled("v1a,")) > 0:
			return "v1a signatures cover no endpoint, so leave out endpoint_id"
		case stamp.Scheme == Standard && secret.CanSign() && secret.verifiesVerbatim(stamp, body):
			return "it was signed with the secret's text as the key, so set: sender polar"
		}
	}
	return "check that the secret is this endpoint's, and that nothing changes the body on its way"
}

func (s Secret) verifiesVerbatim(stamp Stamp, body []byte) bool {
	s.decoded, stamp.Scheme = nil, Polar
	return s.verifies(stamp, body)
}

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
	defer takeTurn(body)()
	var signatures []string
	for _, secret := range secrets {
		for _, webhook := range secret.webhooks(scheme) {
			signature, err := webhook.Sign(id, now, body)
			if err != nil {
				return Stamp{}, err
			}
			signatures = append(signatures, signature)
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
	switch secret := preferred(secrets); {
	case secret.v2a != nil:
		return secret.v2a.EndpointVerificationResponse(challenge), nil
	case secret.decoded != nil:
		return secret.decoded.EndpointVerificationResponse(challenge), nil
	default:
		return "", nil
	}
}
