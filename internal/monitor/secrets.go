package monitor

import (
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// RotationWindow is how long Bona Fide signs with both secrets.
const RotationWindow = 24 * time.Hour

// SecretUse is the history of one secret at one endpoint. It is stored by
// position and shared with nodes of other versions, so it can gain no field.
type SecretUse struct {
	_ struct{} `cbor:",toarray"`

	Endpoint, Fingerprint string
	FirstSeen             dedup.Time
	Matches               int
	LastMatched           dedup.Time
	// LastAlone is the last delivery that had no other signature.
	LastAlone dedup.Time
	// LastClean is the last delivery whose signatures were all known here, and
	// UnknownSince the first after it that also had an unknown one.
	LastClean, UnknownSince dedup.Time
}

type secretUses []SecretUse

// beside is the Endpoint of the records of which secrets have signed a delivery
// together with the given one. No endpoint's name has a "/".
func beside(endpoint, fingerprint string) string { return endpoint + "/" + fingerprint }

func (u *secretUses) of(endpoint, fingerprint string, now dedup.Time) *SecretUse {
	i := slices.IndexFunc(*u, func(use SecretUse) bool { return use.Endpoint == endpoint && use.Fingerprint == fingerprint })
	if i < 0 {
		i, *u = len(*u), append(*u, SecretUse{Endpoint: endpoint, Fingerprint: fingerprint, FirstSeen: now})
	}
	return &(*u)[i]
}

func (u *secretUses) merge(other *secretUses) {
	for _, news := range *other {
		use := u.of(news.Endpoint, news.Fingerprint, news.FirstSeen)
		use.FirstSeen, use.Matches = min(use.FirstSeen, news.FirstSeen), use.Matches+news.Matches
		use.LastMatched, use.LastAlone = max(use.LastMatched, news.LastMatched), max(use.LastAlone, news.LastAlone)
		use.LastClean = max(use.LastClean, news.LastClean)
		earliest := dedup.Time(0)
		for _, since := range []dedup.Time{use.UnknownSince, news.UnknownSince} {
			if since > use.LastClean && (earliest == 0 || since < earliest) {
				earliest = since
			}
		}
		use.UnknownSince = earliest
	}
}

func (u *secretUses) record(endpoint string, match signature.Match, now dedup.Time) {
	for _, fingerprint := range match.Fingerprints {
		for _, other := range match.Fingerprints {
			if other != fingerprint {
				u.of(beside(endpoint, fingerprint), other, now)
			}
		}
		use := u.of(endpoint, fingerprint, now)
		use.Matches++
		use.LastMatched = now
		switch {
		case !match.UnknownSignature:
			if use.LastClean, use.UnknownSince = now, 0; len(match.Fingerprints) == 1 {
				use.LastAlone = now
			}
		case use.UnknownSince == 0:
			use.UnknownSince = now
		}
	}
}

// SecretReport is what is known of an endpoint's secrets. They may be those of
// several of the sender's endpoints, such as a test and a live one, so one
// secret's deliveries say nothing of another unless the two are related.
type SecretReport struct {
	endpoint  string
	uses, all []SecretUse
	secrets   map[string]signature.Secret // those in force
}

func (u *secretUses) report(endpoint string, inForce []signature.Secret) SecretReport {
	r := SecretReport{endpoint: endpoint, all: *u, secrets: map[string]signature.Secret{}}
	r.uses = slices.DeleteFunc(slices.Clone(*u), func(use SecretUse) bool { return use.Endpoint != endpoint })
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
	return slices.ContainsFunc(r.all, func(use SecretUse) bool { return use.Endpoint == pairs && use.Fingerprint == b })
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
	use, until := r.Use(fingerprint), r.secrets[fingerprint].Until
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
	use, until := r.Use(fingerprint), r.secrets[fingerprint].Until
	// What was signed just before a rotation may arrive after it.
	lastDay := until.Add(signature.DefaultTolerance - RotationWindow)
	return !until.IsZero() && use.LastAlone == use.LastMatched && use.LastAlone.Time().After(lastDay) && !r.Unneeded(fingerprint)
}

// Secrets notes which secrets an endpoint has in force, and reports on them.
func (m *Monitor) Secrets(endpoint string, inForce []signature.Secret) SecretReport {
	return m.secretsAt(endpoint, inForce, dedup.At(time.Now()))
}

func (m *Monitor) secretsAt(endpoint string, inForce []signature.Secret, now dedup.Time) SecretReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.secrets.view().report(endpoint, inForce)
	for _, secret := range inForce {
		if known.Use(secret.Fingerprint).FirstSeen == 0 {
			m.secrets.edit().of(endpoint, secret.Fingerprint, now)
		}
	}
	return m.secrets.view().report(endpoint, inForce)
}

// Matched counts a verified delivery, and announces a rotation once.
func (m *Monitor) Matched(endpoint string, keyring *signature.Keyring, match signature.Match, now time.Time) {
	for _, fingerprint := range match.Fingerprints {
		m.Metrics.secretMatches.WithLabelValues(endpoint, fingerprint).Inc()
	}
	m.mu.Lock()
	m.secrets.edit().record(endpoint, match, dedup.At(now))
	m.mu.Unlock()
	if !match.UnknownSignature {
		return
	}
	since := m.secretsAt(endpoint, keyring.InForce(now), dedup.At(now)).RotatingSince()
	m.mu.Lock()
	news := since != 0 && m.announced[endpoint] != since
	m.announced[endpoint] = since
	m.mu.Unlock()
	if news {
		deadline := since.Time().Add(RotationWindow).Format(time.RFC3339)
		m.Log().Warn("the sender is rotating its secret; add the new one before the deadline, or deliveries will be refused",
			"endpoint", endpoint, "deadline", deadline)
		m.Notify(RotationDetected, map[string]string{"endpoint": endpoint, "deadline": deadline})
	}
}
