package monitor

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// Each step, a minute after the last, is "=ab" (these secrets are in force) or
// "ab" (a delivery signed by these).
func TestRotationStories(t *testing.T) {
	for _, story := range []struct {
		steps    string
		rotating bool
		unneeded string
	}{
		{"=a a", false, ""},
		{"=a a ab", true, ""},
		{"=a ab", true, ""},
		{"=a a ab =ab ab", false, ""},
		{"=a a ab =ac ab", true, ""},
		{"=a a ab =b ab", false, ""},
		{"=a a =b ab", false, ""},
		{"=a a =ab a", false, ""},
		{"=a a =ab ab b", false, "a"},
		{"=a a =b ab b bc", true, ""},
		{"=a a ab =ab b", false, ""},
		// t is a test endpoint's secret, on the same path.
		{"=at a t", false, ""},
		{"=at t", false, ""},
		{"=a a =at t", false, ""},
		{"=at a =abt ab t", false, ""},
		{"=at a =abt ab b t", false, "a"},
		{"=at a ab t", true, ""},
	} {
		var (
			uses    secretUses
			inForce []signature.Secret
		)
		for i, step := range strings.Fields(story.steps) {
			now := dedup.At(time.Unix(1_800_000_000+60*int64(i), 0))
			var news secretUses // saved and merged after each step, as by a node that then restarts
			if names, isConfig := strings.CutPrefix(step, "="); isConfig {
				inForce = nil
				for _, name := range names {
					inForce = append(inForce, signature.Secret{Fingerprint: news.of("e", string(name), now).Fingerprint})
				}
			} else {
				var match signature.Match
				for _, secret := range inForce {
					if strings.Contains(step, secret.Fingerprint) {
						match.Fingerprints = append(match.Fingerprints, secret.Fingerprint)
					}
				}
				match.UnknownSignature = len(match.Fingerprints) < len(step)
				news.record("e", match, now)
			}
			uses.merge(&news)
		}
		report, unneeded := uses.report("e", inForce), ""
		for _, secret := range inForce {
			if report.Unneeded(secret.Fingerprint) {
				unneeded += secret.Fingerprint
			}
		}
		if rotating := report.RotatingSince() != 0; rotating != story.rotating || unneeded != story.unneeded {
			t.Errorf("%+v: got rotating %v, unneeded %q", story, rotating, unneeded)
		}
	}
}

func TestOwnersAndEnds(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	secrets := []signature.Secret{
		{Fingerprint: "new", Owner: "ep_live"},
		{Fingerprint: "old", Owner: "ep_live", Until: start.Add(RotationWindow)},
		{Fingerprint: "test", Owner: "ep_test"},
	}
	var uses secretUses
	for _, secret := range secrets {
		uses.of("e", secret.Fingerprint, dedup.At(start))
	}
	for _, step := range []struct {
		signer              string
		after               time.Duration
		unneeded, endsInUse string
	}{
		{"old", time.Second, "", ""},
		{"test", time.Minute, "", ""},
		{"old", time.Hour, "", "old"},
		{"new", 2 * time.Hour, "old", ""},
	} {
		uses.record("e", signature.Match{Fingerprints: []string{step.signer}}, dedup.At(start.Add(step.after)))
		report := uses.report("e", secrets)
		for name := range report.secrets {
			if report.Unneeded(name) != (name == step.unneeded) || report.EndsInUse(name) != (name == step.endsInUse) {
				t.Errorf("%+v: %s is unneeded: %v, ends in use: %v", step, name, report.Unneeded(name), report.EndsInUse(name))
			}
		}
	}
}

func TestFloodIsCountedAndNotLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		m := New(slog.New(slog.NewTextHandler(&log, nil)))
		for range 1500 {
			m.Refused(Refusal{Endpoint: "e", Outcome: BadSignature, At: time.Now()}, nil)
			m.Request("e", BadSignature, 0)
			time.Sleep(10 * time.Millisecond)
		}
		if strings.Count(log.String(), "\n") != 2 || !strings.Contains(log.String(), "more_since_last_line=999") || m.Refusals()[0].Count != 1500 {
			t.Errorf("log: %s", log.String())
		}
		refused := func() int { return m.Traffic().Sum(time.Now().Add(-300*time.Hour), time.Now()).Refused }
		time.Sleep(20 * time.Hour)
		if refused() != 1500 {
			t.Errorf("after 20 hours: %d", refused())
		}
		time.Sleep(8 * 24 * time.Hour)
		if refused() != 0 {
			t.Errorf("after 8 days: %d", refused())
		}
	})
}
