package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

// listener is a target with the default After, on a node with no store.
type listener struct {
	*testing.T
	*Notifier
	target  *Target
	start   time.Time
	partial bool
	fails   bool
	heard   []string
	last    Message
}

func listen(t *testing.T, play func(*listener)) {
	synctest.Test(t, func(t *testing.T) {
		target, err := NewTarget(1, "https://chat.example/token", 0)
		if err != nil {
			t.Fatal(err)
		}
		l := &listener{T: t, target: target, start: time.Now()}
		l.Notifier = NewNotifier(monitor.New(slog.New(slog.DiscardHandler)), func() *dedup.Ledger { return nil })
		l.send = func(_ *Target, _ context.Context, m Message) error {
			if l.fails {
				return errors.New("refused")
			}
			l.heard, l.last = append(l.heard, fmt.Sprint(time.Since(l.start), " ", m.State, " ", len(m.Items))), m
			return nil
		}
		play(l)
	})
}

// during has so many problems last for a time.
func (l *listener) during(length time.Duration, problems int) {
	observation := Observation{Partial: l.partial}
	for i := range problems {
		observation.Problems = append(observation.Problems, problem.Problem{Kind: problem.Silence, Endpoint: fmt.Sprint(i), Since: time.Now(), Summary: "<!channel> @here [a](b)"})
	}
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(5 * time.Second) {
		l.Observe(l.Context(), []*Target{l.target}, observation)
		l.Wait()
	}
}

func (l *listener) expect(want ...string) {
	l.Helper()
	if fmt.Sprint(l.heard) != fmt.Sprint(want) {
		l.Fatalf("heard %q, want %q", l.heard, want)
	}
}

func TestOneMessageADailyReminderAndOneWhenItClears(t *testing.T) {
	listen(t, func(l *listener) {
		l.during(50*time.Hour, 1)
		l.during(2*time.Hour, 0)
		l.expect("2m0s problem 1", "24h2m0s reminder 1", "48h2m0s reminder 1", "50h2m0s cleared 1")
	})
}

func TestBriefProblemsSendNothing(t *testing.T) {
	listen(t, func(l *listener) {
		for range 50 {
			l.during(90*time.Second, 1)
			l.during(5*time.Minute, 0)
		}
		l.expect()
	})
}

func TestFlappingIsFolded(t *testing.T) {
	listen(t, func(l *listener) {
		for range 100 { // too quickly for any one spell to count
			l.during(45*time.Second, 1)
			l.during(45*time.Second, 0)
		}
		l.during(10*time.Minute, 0)
		l.expect("5m0s problem 1", "2h31m15s cleared 1")
	})
	listen(t, func(l *listener) {
		for range 100 {
			l.during(10*time.Minute, 1)
			l.during(10*time.Minute, 0)
		}
		l.during(2*time.Hour, 0)
		if len(l.heard) > 10 || l.last.State != Cleared {
			t.Fatalf("100 spells gave %q", l.heard)
		}
	})
}

func TestAFloodIsOneShortAndInertMessage(t *testing.T) {
	listen(t, func(l *listener) {
		l.during(10*time.Minute, 200)
		l.expect("2m0s problem 200")
		if text := l.last.Text; len(text) > 2000 || strings.ContainsAny(text, "<>") || strings.Contains(text, "@here") || strings.Contains(text, "](") {
			t.Fatal(text)
		}
	})
}

func TestAMessageThatFailsIsSentLater(t *testing.T) {
	listen(t, func(l *listener) {
		l.fails = true
		l.during(time.Hour, 1)
		if failures := l.monitor.Streaks().Of(monitor.Unsent, l.target.ID).Count; failures < 10 || failures > 20 {
			t.Fatalf("%d tries in an hour", failures)
		}
		l.fails = false
		l.during(longestRetry+time.Minute, 1)
		if len(l.heard) != 1 || l.monitor.Streaks().Of(monitor.Unsent, l.target.ID).Count != 0 {
			t.Fatalf("heard %q", l.heard)
		}
	})
}

func TestAProblemThatEndsWhileTheTargetIsDownIsStillTold(t *testing.T) {
	listen(t, func(l *listener) {
		l.fails = true
		l.during(time.Hour, 1)
		l.during(time.Hour, 0)
		l.fails = false
		l.during(3*time.Hour, 0)
		if len(l.heard) != 1 || l.last.State != Cleared || l.monitor.Streaks().Of(monitor.Unsent, l.target.ID).Count != 0 {
			t.Fatalf("heard %q", l.heard)
		}
	})
}

func TestNothingClearsWhileTheStoreIsAway(t *testing.T) {
	listen(t, func(l *listener) {
		l.during(5*time.Minute, 1)
		l.partial = true
		l.during(time.Hour, 0)
		l.expect("2m0s problem 1")
	})
}

func TestErrorsHoldNoPartOfTheURL(t *testing.T) {
	for _, text := range []string{
		"hooks.example/s3cr3tt0ken", "https:///s3cr3tt0ken", "gopher://s3cr3tt0ken@host", "slack://s3cr3tt0ken", "smtp://u:s3cr3t%zzt0ken@host", "logger://s3cr3tt0ken",
	} {
		if _, err := NewTarget(1, text, 0); err == nil || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range []string{"https://s3cr3tt0ken.example/x", "https://h/T0/s3cr3tt0ken", "https://h/?key=s3cr3tt0ken", "smtp://u:s3cr3tt0ken@h", "x://a-s3cr3tt0ken-b@h"} {
		a, err := parseAddress(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := a.scrub(fmt.Errorf("Post %q: bad token s3cr3tt0ken", text)).Error(); strings.Contains(got, "s3cr3t") {
			t.Errorf("%s: %s", text, got)
		}
	}
}
