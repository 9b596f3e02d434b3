package gateway

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// expiryNotice is how long before a secret's end the app's dependence on it is pointed out.
const expiryNotice = 48 * time.Hour

// longThrottle keeps an ordinary rate limit from failing status --check.
const longThrottle = time.Minute

func (s *Status) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (s *Status) warnOfStore(health dedup.Health, damagedPayloads int, restoring bool) {
	for _, finding := range health.Damage {
		s.warn("The store is damaged: %s.", finding)
	}
	if damagedPayloads > 0 {
		s.warn("%s cannot be delivered, as the stored payload is damaged. Have the sender send again: caddy bonafide account redeliver ID",
			human.Count(damagedPayloads, "event"))
	}
	if restoring {
		s.warn("A restore has not finished. If it was interrupted, run it again with the same backup.")
	}
	if health.Refusing == nil && health.Free < 2*health.Reserve {
		s.warn("The disk has %s free. Below %s, webhooks get 503.", humanize.IBytes(uint64(health.Free)), humanize.IBytes(uint64(health.Reserve)))
	}
}

func (s *Status) warnOfDestinations(now time.Time) {
	for _, endpoint := range s.Endpoints {
		for _, d := range endpoint.Destinations {
			name := endpoint.Name + "/" + d.Name
			switch waiting := human.Count(d.Pending, "event"); {
			case d.Removed:
				s.warn("%s was removed from the config, and its backlog of %s is kept. Put it back, or give up with: caddy bonafide discard --endpoint %s --destination %s",
					name, human.Count(d.Pending+d.Failed, "event"), endpoint.Name, d.Name)
				continue
			case d.Paused:
				s.warn("%s is paused, with %s waiting. Resume with: caddy bonafide resume %s", name, waiting, name)
			case !d.DownSince.IsZero():
				s.warn("%s has been down for %s, with %s waiting.", name, human.Duration(now.Sub(d.DownSince)), waiting)
			}
			if d.ThrottledUntil.Sub(now) > longThrottle {
				s.warn("%s sent Retry-After, so it gets nothing until %s.", name, moment(d.ThrottledUntil))
			}
			if d.Failed > 0 {
				s.warn("%s has %s. Try again with: caddy bonafide replay --endpoint %s --state failed",
					name, human.Count(d.Failed, "failed delivery"), endpoint.Name)
			}
		}
	}
}

func (s *Status) warnOfSecrets(endpoint *ingress.Endpoint, report monitor.SecretReport, fileProblem string, now time.Time) {
	described := s.endpoint(endpoint.Name)
	if fileProblem != "" {
		s.warn("Endpoint %s skips what it cannot read: %s", endpoint.Name, fileProblem)
	}
	if !slices.ContainsFunc(described.Secrets, func(secret SecretStatus) bool { return secret.InForce }) {
		s.warn("Endpoint %s has no secret in force, so its webhooks get 503.", endpoint.Name)
	}
	if deadline := described.RotationDeadline; !deadline.IsZero() {
		s.warn("The sender of endpoint %s is rotating its secret: deliveries also carry a signature that matches none here. Add the new secret by %s at the latest.",
			endpoint.Name, moment(deadline))
	}
	sharesSecrets := slices.ContainsFunc(endpoint.Destinations, func(d *delivery.Destination) bool { return !d.OwnSecret })
	for _, secret := range described.Secrets {
		if !secret.InForce {
			continue
		}
		if sharesSecrets && !secret.Until.IsZero() && secret.Until.Sub(now) < expiryNotice {
			s.warn("Secret %s of endpoint %s expires at %s, and the app depends on it. Give the app the new secret before then, or set app_secret.",
				secret.Fingerprint, endpoint.Name, moment(secret.Until))
		}
		if report.EndsInUse(secret.Fingerprint) {
			s.warn("Secret %s of endpoint %s expires at %s, but the sender still signs with it alone. Add its successor, or take the until off its line.",
				secret.Fingerprint, endpoint.Name, moment(secret.Until))
		}
		if secret.Unneeded {
			s.warn("Secret %s of endpoint %s is no longer needed: the sender now signs without it. Remove it, once the app does not depend on it.",
				secret.Fingerprint, endpoint.Name)
		}
	}
}
