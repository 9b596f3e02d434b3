package account

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Rotation is the replacement of one endpoint's secret in a file that may hold other endpoints' too.
type Rotation struct {
	// Owner is the endpoint's id at Bona Fide.
	Owner string
	// Window is how long the sender goes on signing with a secret that was replaced.
	Window time.Duration
	// Revoke drops the old secrets at once.
	Revoke bool
	// Unowned are the fingerprints of the secrets with no recorded owner that the
	// gateway accepts beside the file's.
	Unowned []string
}

// Fingerprints returns those of the file's shared secrets.
func (f *SecretFile) Fingerprints() []string {
	var all []string
	for _, line := range f.lines {
		all = append(all, fingerprint(line.Secret))
	}
	return slices.DeleteFunc(all, func(text string) bool { return text == "" })
}

// Replaced returns the fingerprints of the secrets that a rotation ends. It
// refuses to guess, since an end on another endpoint's secret would turn that
// endpoint's events away.
func (f *SecretFile) Replaced(r Rotation, now time.Time) ([]string, error) {
	owners := map[string]string{}
	for _, line := range f.lines {
		if line.Owner() != "" {
			owners[fingerprint(line.Secret)] = line.Owner()
		}
	}
	var own, unowned, lasting, places []string
	for i, line := range f.lines {
		secret := fingerprint(line.Secret)
		expired := !line.Until.IsZero() && !line.Until.After(now)
		switch {
		case secret == "": // a comment, or another sender's public key
		case owners[secret] == r.Owner:
			own = append(own, secret)
		case owners[secret] == "" && !expired:
			unowned = append(unowned, secret)
			places = append(places, fmt.Sprintf("line %d (secret %s)", i+1, secret))
			outlastsRotation := line.Until.IsZero() || line.Until.After(now.Add(r.Window))
			if outlastsRotation && !slices.Contains(lasting, secret) {
				lasting = append(lasting, secret)
			}
		}
	}
	switch {
	case len(unowned) == 0:
		return own, nil
	case len(own) > 0 && !r.Revoke: // after a leak, one of the others might be the leaked one
		return own, nil
	case len(owners) == 0 && len(lasting) <= 1 && len(r.Unowned) == 0: // one secret, and those that it replaced
		return unowned, nil
	}
	others := ""
	if len(r.Unowned) > 0 {
		others = ", and the gateway's config has " + strings.Join(r.Unowned, ", ") + " too"
	}
	return nil, fmt.Errorf("it is unclear which secrets are %s's, so Bona Fide was not called: %s records no endpoint for %s%s; "+
		`end each such line with its endpoint's id, as in "%s"`,
		r.Owner, f.path, strings.Join(places, ", "), others, signature.Line{}.OwnedBy(r.Owner).Comment)
}
