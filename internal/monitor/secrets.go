package monitor

import (
	"cmp"
	"slices"
	"strings"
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

func (u *SecretUse) is(endpoint, fingerprint string) bool {
	return u.Endpoint == endpoint && u.Fingerprint == fingerprint
}

// secretUses are by endpoint. An endpoint's include those whose Endpoint is from [beside].
type secretUses map[string][]SecretUse

// beside is the Endpoint of the records of which secrets have signed a delivery
// together with the given one. No endpoint's name has a "/".
func beside(endpoint, fingerprint string) string { return endpoint + "/" + fingerprint }

// of adds the use if it is missing. The pointer is good until the next call.
func (u *secretUses) of(endpoint, fingerprint string, now dedup.Time) *SecretUse {
	if *u == nil {
		*u = secretUses{}
	}
	name, _, _ := strings.Cut(endpoint, "/")
	uses := (*u)[name]
	if i := slices.IndexFunc(uses, func(use SecretUse) bool { return use.is(endpoint, fingerprint) }); i >= 0 {
		return &uses[i]
	}
	uses = append(uses, SecretUse{Endpoint: endpoint, Fingerprint: fingerprint, FirstSeen: now})
	(*u)[name] = uses
	return &uses[len(uses)-1]
}

func (u *secretUses) entries() (count int) {
	for _, uses := range *u {
		count += len(uses)
	}
	return count
}

func (u *secretUses) merge(other *secretUses) {
	for _, uses := range *other {
		u.add(uses)
	}
}

func (u *secretUses) add(uses []SecretUse) {
	for _, use := range uses {
		u.of(use.Endpoint, use.Fingerprint, use.FirstSeen).merge(use)
	}
}

func (u *SecretUse) merge(other SecretUse) {
	u.FirstSeen = min(u.FirstSeen, other.FirstSeen)
	u.Matches += other.Matches
	u.LastMatched = max(u.LastMatched, other.LastMatched)
	u.LastAlone = max(u.LastAlone, other.LastAlone)
	u.LastClean = max(u.LastClean, other.LastClean)
	earliest := dedup.Time(0)
	for _, since := range []dedup.Time{u.UnknownSince, other.UnknownSince} {
		if since > u.LastClean && (earliest == 0 || since < earliest) {
			earliest = since
		}
	}
	u.UnknownSince = earliest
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
		if match.UnknownSignature {
			use.UnknownSince = cmp.Or(use.UnknownSince, now)
			continue
		}
		use.LastClean = now
		use.UnknownSince = 0
		if len(match.Fingerprints) == 1 {
			use.LastAlone = now
		}
	}
}

// Secrets notes which secrets an endpoint has in force, and reports on them.
func (m *Monitor) Secrets(endpoint string, inForce []signature.Secret) SecretReport {
	return m.secretsAt(endpoint, inForce, dedup.At(time.Now()))
}

func (m *Monitor) secretsAt(endpoint string, inForce []signature.Secret, now dedup.Time) SecretReport {
	var unsaved, known secretUses
	stored := m.secrets.read(func(part *secretUses) { unsaved.add((*part)[endpoint]) })
	known.add((*stored)[endpoint])
	known.add(unsaved[endpoint])
	for _, secret := range inForce {
		if slices.ContainsFunc(known[endpoint], func(use SecretUse) bool { return use.is(endpoint, secret.Fingerprint) }) {
			continue
		}
		known.of(endpoint, secret.Fingerprint, now)
		m.secrets.edit(func(news, _ *secretUses) urgency {
			news.of(endpoint, secret.Fingerprint, now)
			return routine
		})
	}
	return known.report(endpoint, inForce)
}

// Matched counts a verified delivery, and announces a rotation once.
func (m *Monitor) Matched(endpoint string, keyring *signature.Keyring, match signature.Match, now time.Time) {
	for _, fingerprint := range match.Fingerprints {
		m.Metrics.secretMatches.WithLabelValues(endpoint, fingerprint).Inc()
	}
	m.secrets.edit(func(news, _ *secretUses) urgency {
		news.record(endpoint, match, dedup.At(now))
		return routine
	})
	if !match.UnknownSignature {
		return
	}
	since := m.secretsAt(endpoint, keyring.InForce(now), dedup.At(now)).RotatingSince()
	announced, _ := m.announced.Swap(endpoint, since)
	if since != 0 && announced != since {
		deadline := since.Time().Add(RotationWindow).Format(time.RFC3339)
		m.Log().Warn("the sender is rotating its secret; add the new one before the deadline, or deliveries will be refused",
			"endpoint", endpoint, "deadline", deadline)
		m.Notify(RotationDetected, map[string]string{"endpoint": endpoint, "deadline": deadline})
	}
}
