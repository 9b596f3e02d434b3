package signature

import "net/http"

// The library copies a body about three times for each secret. To bound that
// memory, bodies over largeBody go through it only a few at a time.
const largeBody = 256 << 10

var largeBodySlots = make(chan struct{}, 2)

// ErrNoSecret is the refusal when every secret has expired or been removed.
var ErrNoSecret = refuse(NoSecret, "no secret is in force; check the secret file and its until times")

// Match is what verifying found.
type Match struct {
	// Fingerprints are those of all the secrets that signed the delivery.
	Fingerprints []string
	// UnknownSignature is true if it also had a signature by some secret that is not in force here.
	UnknownSignature bool
}

// Verify checks the signatures, not the time. It goes on until it knows who made
// each, because which secrets signed matters during a rotation and after a leak.
func Verify(secrets []Secret, stamp Stamp, body []byte) (Match, error) {
	if len(secrets) == 0 {
		return Match{}, ErrNoSecret
	}
	if len(body) > largeBody {
		largeBodySlots <- struct{}{}
		defer func() { <-largeBodySlots }()
	}
	var match Match
	offered, known := stamp.countSignatures(stamp.Scheme.label()), 0
	for _, secret := range secrets {
		made := secret.signaturesIn(stamp, body, offered-known)
		if made == 0 {
			continue
		}
		known += made
		match.Fingerprints = append(match.Fingerprints, secret.Fingerprint)
		if known >= offered {
			return Match{Fingerprints: match.Fingerprints}, nil
		}
		// A signature of another kind, such as v1a beside v1, is no sign of a rotation.
		match.UnknownSignature = stamp.countSignatures(secret.label(stamp.Scheme)) > known
	}
	if known == 0 {
		return Match{}, refuse(Mismatch, "no signature matches; %s", advise(secrets, stamp, body))
	}
	return match, nil
}

// signaturesIn counts those that the secret made, up to most. It makes one with each of its keys.
func (s Secret) signaturesIn(stamp Stamp, body []byte, most int) (count int) {
	if layout := stamp.Scheme.row().hmac; layout != nil {
		return oneIf(s.CanSign() && layout.verifies(s, stamp, body))
	}
	if s.v1a != nil {
		return oneIf(verifiesV1a(s.v1a, stamp, body))
	}
	// The library reads only the standard names.
	headers := make(http.Header, 3)
	Stamp{Scheme: Standard, ID: stamp.ID, Unix: stamp.Unix, Signatures: stamp.spaced()}.set(headers)
	if s.v2a != nil {
		return oneIf(s.v2a.VerifyIgnoringTimestamp(body, headers) == nil)
	}
	for _, key := range s.v1Keys(stamp.Scheme) {
		if count < most && key.library.VerifyIgnoringTimestamp(body, headers) == nil {
			count++
		}
	}
	return count
}

func oneIf(verified bool) int {
	if verified {
		return 1
	}
	return 0
}

// label starts the signatures that a secret makes.
func (s Secret) label(scheme Scheme) string {
	switch {
	case !scheme.IsStandard():
		return scheme.label()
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
		case stamp.Scheme == Standard && secret.signedAsPolar(stamp, body):
			return "it was signed with the secret's text as the key, so set: sender polar"
		}
	}
	return "check that the secret is this endpoint's, and that nothing changes the body on its way"
}

// maxAdviceBytes spares a large forgery a second hash. A sender's smaller events bring the advice.
const maxAdviceBytes = 32 << 10

// signedAsPolar reports whether the secret's text was the key. It only chooses advice, and lets nothing in.
func (s Secret) signedAsPolar(stamp Stamp, body []byte) bool {
	return s.CanSign() && len(body) <= maxAdviceBytes && stamp.has(s.verbatim.signV1(stamp, body))
}
