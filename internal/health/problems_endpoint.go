package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
)

const (
	unverifiedInARow = 3
	ignoredInARow    = 20
	// unavailableLasts outlasts the sender's second retry. With no 503 for so long, the cause is taken to be gone.
	unavailableLasts = 10 * time.Minute
	// expiryNotice is how long before a secret's end the app's dependence on it is pointed out.
	expiryNotice = 48 * time.Hour
)

func (r rules) endpoint(endpoint *ingress.Endpoint, described *EndpointStatus) {
	name := endpoint.Name
	unstored := r.streaks.Of(monitor.Unstored, name)
	if unstored.Count > 0 && r.now.Sub(unstored.LastAt.Time()) < unavailableLasts && !r.status.explains503(described) {
		r.add(during(unstored, problem.Problem{Kind: problem.Unavailable, Endpoint: name}),
			fmt.Sprintf("Webhooks get 503 at endpoint %s, %s so far: %s.", name, human.Count(unstored.Count, "request"), oneLine(unstored.Causes.Commonest())),
			"The sender retries for a while. Remove the cause before it gives up.")
	}

	unverified := r.streaks.Of(monitor.Unverified, name)
	if unverified.Count >= unverifiedInARow {
		r.nothingVerifies(name, unverified)
	}
	quietSince := cmp.Or(unverified.EndedAt, r.streaks.Of(monitor.Configured, name).Since).Time()
	if endpoint.ExpectEvery > 0 && !quietSince.IsZero() && r.now.Sub(quietSince) > endpoint.ExpectEvery {
		r.add(problem.Problem{Kind: problem.Silence, Endpoint: name, Since: quietSince},
			fmt.Sprintf("No event has come to endpoint %s for %s, and one is expected every %s.", name, human.Duration(r.now.Sub(quietSince)), human.Duration(endpoint.ExpectEvery)),
			"Check at the sender that the endpoint is enabled and has the right URL, and that DNS, TLS and the firewall let it in.")
	}

	for _, filter := range endpoint.Filters() {
		r.filter(name, filter)
	}
	r.secrets(endpoint, described)
}

// explains503 reports whether another problem already says why an endpoint answers 503.
func (s *Status) explains503(endpoint *EndpointStatus) bool {
	return s.Store.Error != "" || !endpoint.hasSecret()
}

func (e *EndpointStatus) hasSecret() bool {
	return slices.ContainsFunc(e.Secrets, func(secret SecretStatus) bool { return secret.InForce })
}

func (r rules) nothingVerifies(endpoint string, refusals monitor.Streak) {
	why, remedy := "no signature matches a secret", "Copy the endpoint's secret from the sender again, or do as the refusal's reason says."
	switch monitor.Outcome(refusals.Causes.Commonest()) {
	case monitor.Stale:
		why = "the timestamp is too far from this machine's clock"
		remedy = "Set the clock right."
	case monitor.Malformed:
		why = "the signature headers are missing or malformed"
		remedy = "Check that the sender signs, and that no proxy drops or changes headers."
	case monitor.TooLarge:
		why = "the bodies are too large"
		remedy = "Raise max_body."
	}
	remedy += " This clears when a delivery verifies."
	r.add(during(refusals, problem.Problem{Kind: problem.NothingVerifies, Endpoint: endpoint}),
		fmt.Sprintf("Endpoint %s has refused %s since %s, and verified none: %s.", endpoint, human.Count(refusals.Count, "request"), moment(refusals.Since.Time()), why), remedy)
}

func (r rules) filter(endpoint string, filter ingress.Filter) {
	p, owner := problem.Problem{Endpoint: endpoint, Destination: filter.Destination}, "endpoint "+endpoint
	remedy := fmt.Sprintf("Correct its %s, then send them with: caddy bonafide replay --endpoint %s --state ignored", filter.Options, endpoint)
	if filter.Destination != "" {
		owner = endpoint + "/" + filter.Destination
		remedy = fmt.Sprintf("Correct its %s, then replay the events that it should have had with --destination %s.", filter.Options, filter.Destination)
	}
	untyped, unmatched := r.streaks.Of(monitor.Untyped, filter.Name), r.streaks.Of(monitor.Unmatched, filter.Name)
	switch {
	case untyped.Count > 0:
		p.Kind = problem.TypeUnreadable
		remedy = "Say where the type is, with sender or fields. " + remedy
		r.add(during(untyped, p), fmt.Sprintf("The filter of %s has ignored %s whose type cannot be read.", owner, human.Count(untyped.Count, "event")), remedy)
	case unmatched.Count >= ignoredInARow && unmatched.EndedAt == 0:
		p.Kind = problem.FilterMatchesNone
		r.add(during(unmatched, p),
			fmt.Sprintf("The filter of %s has ignored %s and matched none. They were %s.", owner, human.Count(unmatched.Count, "event"), listed(unmatched.Types)), remedy)
	}
}

func (r rules) secrets(endpoint *ingress.Endpoint, described *EndpointStatus) {
	name := endpoint.Name
	here := func(kind problem.Kind, subject string) problem.Problem {
		return problem.Problem{Kind: kind, Endpoint: name, Subject: subject}
	}
	if described.fileProblem != "" {
		r.add(here(problem.SecretFile, ""), fmt.Sprintf("Endpoint %s skips what it cannot read: %s.", name, described.fileProblem), "Correct the file, which needs no reload.")
	}
	if !described.hasSecret() {
		r.add(here(problem.NoSecret, ""), fmt.Sprintf("Endpoint %s has no secret in force, so its webhooks get 503.", name), "Add the sender's current secret.")
	}
	if !described.RotationDeadline.IsZero() {
		remedy := fmt.Sprintf("Add the new secret by %s at the latest.", moment(described.RotationDeadline))
		if endpoint.Sender.Name != sender.Standard.Name { // the deadline is Bona Fide's
			remedy = "Add the new secret now: the sender may end the old one at any time."
		}
		r.add(here(problem.Rotation, ""),
			fmt.Sprintf("The sender of endpoint %s is rotating its secret: deliveries also carry a signature that matches none here.", name), remedy)
	}
	sharesSecrets := slices.ContainsFunc(endpoint.Destinations, func(d *delivery.Destination) bool { return !d.OwnSecret })
	for _, secret := range described.Secrets {
		if !secret.InForce {
			continue
		}
		which := fmt.Sprintf("Secret %s of endpoint %s", secret.Fingerprint, name)
		if sharesSecrets && !secret.Until.IsZero() && secret.Until.Sub(r.now) < expiryNotice {
			r.add(here(problem.SecretExpiring, secret.Fingerprint+" app"), fmt.Sprintf("%s expires at %s, and the app depends on it.", which, moment(secret.Until)),
				"Give the app the new secret before then, or set app_secret.")
		}
		// A sender with one signature never shows two secrets together, so the only sign of a successor is that it has signed since.
		signedSince := func(other SecretStatus) bool { return other.InForce && other.LastMatched.After(secret.LastMatched) }
		replaced := endpoint.Sender.Scheme.SignsOnce() && slices.ContainsFunc(described.Secrets, signedSince)
		if secret.endsInUse && !replaced {
			r.add(here(problem.SecretExpiring, secret.Fingerprint), fmt.Sprintf("%s expires at %s, but the sender still signs with it alone.", which, moment(secret.Until)),
				"Add its successor, or take the until off its line.")
		}
		if secret.Unneeded {
			r.add(here(problem.SecretUnneeded, secret.Fingerprint), which+" is no longer needed: the sender now signs without it.",
				"Remove it, once the app does not depend on it.")
		}
	}
}
