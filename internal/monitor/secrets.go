package monitor

import (
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// RotationWindow is how long Bona Fide signs with both secrets.
const RotationWindow = 24 * time.Hour

// SecretUse is the history of one secret at one endpoint.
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

// SecretReport is what is known of an endpoint's secrets.
type SecretReport struct {
	uses    []SecretUse
	inForce func(fingerprint string) bool
}

func (u *secretUses) report(endpoint string, inForce []signature.Secret) SecretReport {
	return SecretReport{
		uses: slices.DeleteFunc(slices.Clone(*u), func(use SecretUse) bool { return use.Endpoint != endpoint }),
		inForce: func(fingerprint string) bool {
			return slices.ContainsFunc(inForce, func(s signature.Secret) bool { return s.Fingerprint == fingerprint })
		},
	}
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
	var lastClean dedup.Time
	for _, use := range r.uses {
		lastClean = max(lastClean, use.LastClean)
	}
	for _, use := range r.uses {
		if use.UnknownSince != 0 && use.LastMatched > lastClean && r.inForce(use.Fingerprint) && !r.isNew(use) {
			return use.UnknownSince
		}
	}
	return 0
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
// delivery was signed without it, by one that is no older.
func (r SecretReport) Unneeded(fingerprint string) bool {
	use := r.Use(fingerprint)
	return slices.ContainsFunc(r.uses, func(other SecretUse) bool {
		return other.LastClean > use.LastMatched && other.FirstSeen >= use.FirstSeen && r.inForce(other.Fingerprint)
	})
}

// Secrets notes which secrets an endpoint has in force, and reports on them.
func (m *Monitor) Secrets(endpoint string, inForce []signature.Secret) SecretReport {
	now := dedup.At(time.Now())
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
	since := m.Secrets(endpoint, keyring.InForce(now)).RotatingSince()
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
