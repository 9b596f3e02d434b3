package monitor

import (
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// SecretReport is what is known of an endpoint's secrets. They may be those of
// several of the sender's endpoints, such as a test and a live one, so one
// secret's deliveries say nothing of another unless the two are related.
type SecretReport struct {
	endpoint  string
	uses, all []SecretUse
	secrets   map[string]signature.Secret // those in force
}

func (u *secretUses) report(endpoint string, inForce []signature.Secret) SecretReport {
	r := SecretReport{endpoint: endpoint, all: (*u)[endpoint], secrets: map[string]signature.Secret{}}
	r.uses = slices.DeleteFunc(slices.Clone(r.all), func(use SecretUse) bool { return use.Endpoint != endpoint })
	for _, secret := range inForce {
		r.secrets[secret.Fingerprint] = secret
	}
	return r
}

func (r SecretReport) inForce(fingerprint string) bool {
	_, found := r.secrets[fingerprint]
	return found
}

// related reports whether two secrets are known to be of the same endpoint at
// the sender: the file says so, or they have signed a delivery together.
func (r SecretReport) related(a, b string) bool {
	owner := r.secrets[a].Owner
	if owner != "" && owner == r.secrets[b].Owner {
		return true
	}
	pairs := beside(r.endpoint, a)
	return slices.ContainsFunc(r.all, func(use SecretUse) bool { return use.is(pairs, b) })
}

// Use returns the history of a secret.
func (r SecretReport) Use(fingerprint string) SecretUse {
	if i := slices.IndexFunc(r.uses, func(use SecretUse) bool { return use.Fingerprint == fingerprint }); i >= 0 {
		return r.uses[i]
	}
	return SecretUse{}
}

// RotatingSince returns when the sender was first seen signing with a new secret
// that this gateway lacks; zero if it is not doing so.
func (r SecretReport) RotatingSince() dedup.Time {
	for _, use := range r.uses {
		if use.UnknownSince != 0 && r.inForce(use.Fingerprint) && !r.isNew(use) && !r.caughtUp(use) {
			return use.UnknownSince
		}
	}
	return 0
}

// caughtUp reports whether the secret that was missing beside one has come: a
// later delivery was signed by a related secret, or by one that was added since.
func (r SecretReport) caughtUp(use SecretUse) bool {
	return slices.ContainsFunc(r.uses, func(other SecretUse) bool {
		return other.LastClean >= use.LastMatched && (other.FirstSeen > use.UnknownSince || r.related(use.Fingerprint, other.Fingerprint))
	})
}

// isNew reports whether the unknown signature beside a secret's is that of its
// predecessor: the secret came lately, has never signed alone, and one that was
// here no later than it has gone.
func (r SecretReport) isNew(use SecretUse) bool {
	lately := use.LastMatched.Time().Sub(use.FirstSeen.Time()) <= RotationWindow
	return lately && use.LastAlone == 0 && slices.ContainsFunc(r.uses, func(other SecretUse) bool {
		return other.FirstSeen <= use.FirstSeen && !r.inForce(other.Fingerprint)
	})
}

// Unneeded reports whether the sender has moved on from a secret: a later
// delivery was signed without it, by a related one that is no older.
func (r SecretReport) Unneeded(fingerprint string) bool {
	use := r.Use(fingerprint)
	until := r.secrets[fingerprint].Until
	return slices.ContainsFunc(r.uses, func(other SecretUse) bool {
		otherUntil := r.secrets[other.Fingerprint].Until
		endsFirst := !otherUntil.IsZero() && (until.IsZero() || otherUntil.Before(until))
		successor := r.inForce(other.Fingerprint) && r.related(fingerprint, other.Fingerprint) && other.FirstSeen >= use.FirstSeen && !endsFirst
		return successor && other.LastClean > use.LastMatched
	})
}

// EndsInUse reports whether a secret is about to end although no rotation is
// replacing it: in its last day, when a successor would sign too, it signs alone.
func (r SecretReport) EndsInUse(fingerprint string) bool {
	use := r.Use(fingerprint)
	until := r.secrets[fingerprint].Until
	// What was signed just before a rotation may arrive after it.
	lastDay := until.Add(signature.DefaultTolerance - RotationWindow)
	return !until.IsZero() && use.LastAlone == use.LastMatched && use.LastAlone.Time().After(lastDay) && !r.Unneeded(fingerprint)
}
