package signature

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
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
	headers := make(http.Header, 3)
	stamp.Family = Standard
	stamp.Write(headers)
	var (
		match   Match
		version string
	)
	for _, secret := range secrets {
		if secret.verifier.VerifyIgnoringTimestamp(body, headers) == nil {
			match.Fingerprints = append(match.Fingerprints, secret.Fingerprint)
			version = secret.version()
		}
	}
	if len(match.Fingerprints) == 0 {
		return Match{}, refuse(Mismatch, "no signature matches; check that the secret is this endpoint's, and that nothing changes the body on its way")
	}
	if strings.Contains(stamp.Signatures, " ") {
		match.UnknownSignature = countSignatures(stamp.Signatures, version) > len(match.Fingerprints)
	}
	return match, nil
}

// ErrNoSecret is the refusal when every secret has expired or been removed.
var ErrNoSecret = refuse(NoSecret, "no secret is in force; check the secret file and its until times")

func (s Secret) version() string {
	if s.CanSign() {
		return "v1,"
	}
	return "v2a,"
}

func countSignatures(header, version string) int {
	signatures := slices.DeleteFunc(strings.Fields(header), func(s string) bool { return !strings.HasPrefix(s, version) })
	slices.Sort(signatures)
	return len(slices.Compact(signatures))
}

// Sign returns a stamp for now, with one signature for each secret that can sign.
func Sign(secrets []Secret, family Family, id string, now time.Time, body []byte) (Stamp, error) {
	defer takeTurn(body)()
	var signatures []string
	for _, secret := range secrets {
		if !secret.CanSign() {
			continue
		}
		signature, err := secret.signer.Sign(id, now, body)
		if err != nil {
			return Stamp{}, err
		}
		signatures = append(signatures, signature)
	}
	if len(signatures) == 0 {
		return Stamp{}, errors.New("no secret in force can sign for the app; set app_secret, or check the secret file")
	}
	return Stamp{Family: family, ID: id, Unix: now.Unix(), Signatures: strings.Join(signatures, " ")}, nil
}

// AnswerChallenge returns the response to a sender's endpoint-verification
// challenge, under the first secret that has no end, or else the first.
func AnswerChallenge(secrets []Secret, challenge string) (string, error) {
	if len(secrets) == 0 {
		return "", ErrNoSecret
	}
	newest := max(0, slices.IndexFunc(secrets, func(s Secret) bool { return s.Until.IsZero() }))
	return secrets[newest].verifier.EndpointVerificationResponse(challenge), nil
}
