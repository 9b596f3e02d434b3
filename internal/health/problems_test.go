package health

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// scene is one endpoint with one destination, and what a test says of them.
type scene struct {
	*testing.T
	monitor     *monitor.Monitor
	endpoint    *ingress.Endpoint
	store       StoreStatus
	destination DestinationStatus
}

func inScene(t *testing.T, destination string, play func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		queue := dedup.Queue{Endpoint: "default", Destination: destination}
		play(&scene{
			T: t, monitor: monitor.New(slog.New(slog.DiscardHandler)), destination: DestinationStatus{Name: destination},
			endpoint: &ingress.Endpoint{Name: "default", Events: event.Patterns{"envelope.*"}, Destinations: []*delivery.Destination{{Queue: queue}}},
		})
	})
}

func (s *scene) status() *Status {
	status := &Status{Store: s.store, byName: map[string]*EndpointStatus{}}
	described := status.endpoint("default")
	described.Destinations, described.Secrets = []*DestinationStatus{new(s.destination)}, []SecretStatus{{InForce: true}}
	rules{source: &Source{Endpoints: []*ingress.Endpoint{s.endpoint}}, status: status, streaks: s.monitor.Streaks(), now: time.Now()}.apply()
	return status
}

// expect checks the destination's condition and the problems' kinds, as in "failing: backlog_old", and their words.
func (s *scene) expect(want string, words ...string) {
	s.Helper()
	status := s.status()
	got := status.Endpoints[0].Destinations[0].Condition + ":"
	for _, p := range status.Problems {
		got += " " + string(p.Kind)
		if p.Passing {
			got += "(passing)"
		}
		if p.Remedy == "" || p.Count < 1 || p.Since.IsZero() || p.Since.After(p.LastAt) {
			s.Fatalf("an incomplete problem: %+v", p)
		}
	}
	if got != want {
		s.Fatalf("got %q, want %q: %q", got, want, status.Warnings)
	}
	for _, word := range words {
		if !strings.Contains(strings.Join(status.Warnings, "\n"), word) {
			s.Fatalf("%q lacks %q", status.Warnings, word)
		}
	}
}

func (s *scene) attempts(n, status int, eventType string) {
	for range n {
		time.Sleep(time.Millisecond)
		s.monitor.Attempt(s.endpoint.Destinations[0].Queue, eventType, dedup.Attempt{Status: status})
	}
}

// failedNow sums up one event that has just failed its first attempt.
func (s *scene) failedNow(eventType string) monitor.Streak {
	now := dedup.At(time.Now())
	d := dedup.Delivery{Destination: s.destination.Name, Since: now, Attempts: []dedup.Attempt{{Number: 1, At: now, Status: 422}}}
	return failuresOf([]*dedup.Event{{Type: eventType, ReceivedAt: now, Deliveries: []dedup.Delivery{d}}}, d.Destination)
}

func TestTenFailuresInARow(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		s.destination.Pending, s.destination.OldestWaiting = 3, time.Now()
		s.attempts(9, 500, "envelope.sealed")
		s.expect("retrying:")
		s.attempts(1, 204, "")
		s.attempts(7, 500, "envelope.completed")
		s.attempts(2, 404, "<!channel> @here")
		s.expect("retrying:")
		s.attempts(1, 500, "envelope.completed")
		s.expect("failing: destination_failing", "last 10 attempts", `"500 Internal Server Error", to envelope.completed, (an unusual type).`)

		s.destination.Pending, s.destination.OldestWaiting = 0, time.Time{}
		s.expect("idle:")
		s.attempts(1, 204, "")
		s.expect("up:")
	})
}

func TestOneTypeThatKeepsFailing(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		s.destination.Pending, s.destination.OldestWaiting, s.destination.retrying = 1, time.Now(), s.failedNow("envelope.completed")
		time.Sleep(failingFor - time.Second)
		s.attempts(1, 204, "envelope.created")
		s.expect("up:")
		time.Sleep(time.Second)
		s.expect("failing: destination_failing", "for 5m", `"422 Unprocessable Entity", to envelope.completed`)
		time.Sleep(oldBacklog - failingFor)
		s.expect("failing: backlog_old destination_failing", "has waited 15m")
		s.destination.Paused = true
		s.expect("paused: destination_paused")
	})
}

func TestPassThroughGivesTheSenderTimeToRetry(t *testing.T) {
	inScene(t, dedup.Site, func(s *scene) {
		s.destination.Failed, s.destination.failed = 1, s.failedNow("envelope.completed")
		s.attempts(1, 502, "envelope.completed")
		s.expect("retrying: deliveries_failed")
		s.attempts(1, 204, "envelope.created")
		time.Sleep(5*time.Minute + 5*time.Second)
		s.expect("failing: deliveries_failed(passing) destination_failing(passing)")
		time.Sleep(time.Minute)
		s.expect("failing: deliveries_failed destination_failing")
		time.Sleep(lastRetry)
		s.expect("up: deliveries_failed")
	})
}

func TestRefusalsWithNothingVerified(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		refuse := func(n int, outcome monitor.Outcome) {
			for range n {
				time.Sleep(time.Second)
				s.monitor.Extend(monitor.Unverified, "default", string(outcome), "")
			}
		}
		refuse(2, monitor.BadSignature)
		s.monitor.End(monitor.Unverified, "default")
		refuse(2, monitor.BadSignature)
		s.expect("up:")
		refuse(1, monitor.Stale)
		s.expect("up: nothing_verifies", "3 requests since 2000-01-01T00:00:03Z", "no signature matches")
		refuse(2, monitor.Stale)
		s.expect("up: nothing_verifies", "clock")
		s.monitor.End(monitor.Unverified, "default")
		s.expect("up:")
	})
}

func TestSilence(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		s.endpoint.ExpectEvery = 24 * time.Hour
		s.monitor.Extend(monitor.Configured, "default", "", "")
		for range 2 { // from the first start, and then from the last event
			time.Sleep(24 * time.Hour)
			s.expect("up:")
			time.Sleep(time.Second)
			s.expect("up: silence", "for 1d")
			s.monitor.End(monitor.Unverified, "default")
		}
	})
}

func TestFilters(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		filter := s.endpoint.Filters()[0].Name
		ignore := func(n int) {
			for range n {
				s.monitor.Extend(monitor.Unmatched, filter, "", "invoice.paid")
			}
		}
		ignore(19)
		s.expect("up:")
		ignore(1)
		s.expect("up: filter_matches_none", "20 events", "invoice.paid")
		s.monitor.End(monitor.Unmatched, filter)
		time.Sleep(time.Second)
		ignore(100)
		s.expect("up:")
		s.monitor.Extend(monitor.Untyped, filter, "", "")
		s.expect("up: type_unreadable")
	})
}

func Test503sHaveOneProblem(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		s.monitor.Extend(monitor.Unstored, "default", "no handler answered", "")
		s.expect("up: unavailable", "no handler answered")
		s.store, s.destination.Unknown = StoreStatus{Error: "the database is away", Unknown: true}, true
		s.expect("unknown: store_unavailable", "the database is away")
		encoded, err := json.Marshal(s.status())
		if text := string(encoded); err != nil || strings.Contains(text, `"pending"`) || strings.Contains(text, `"size_bytes"`) {
			t.Fatalf("unknown figures are stated: %s, %v", text, err)
		}
		s.store, s.destination.Unknown = StoreStatus{}, false
		time.Sleep(unavailableLasts)
		s.expect("up:")
	})
}

func TestADriversErrorIsOneLine(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		s.store.Error = "failed to connect:\n\tconnection refused\n\tconnection refused"
		s.expect("up: store_unavailable", "503: failed to connect: connection refused. The")
	})
}

func TestManyAnswersTakeBoundedSpace(t *testing.T) {
	inScene(t, "app", func(s *scene) {
		queue := s.endpoint.Destinations[0].Queue
		for i := range 1000 {
			s.monitor.Attempt(queue, fmt.Sprint("type", i), dedup.Attempt{Error: fmt.Sprintf(`read tcp 10.0.0.1:%d->10.0.0.2:80: malformed response "dana@example.com"`, i)})
		}
		streak := s.monitor.Streaks().Of(monitor.Attempts, queue.String())
		if got := fmt.Sprint(streak.Causes, len(streak.Types)); got != "map[read tcp 10.0.0.2:80: malformed response:1000] 8" {
			t.Fatal(got)
		}
	})
}
