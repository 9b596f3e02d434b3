package monitor

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

var discard = slog.New(slog.DiscardHandler)

func openLedger(t testing.TB) *dedup.Ledger {
	store, err := badgerstore.Open(t.Context(), badgerstore.Options{Dir: t.TempDir(), Log: discard, MinFreeDisk: func() int64 { return 0 }})
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	ledger, err := dedup.NewLedger(t.Context(), store, seal.Keys{})
	check(t, err)
	return ledger
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var inForce = []signature.Secret{{Fingerprint: "a"}}

// deliver makes the calls of one event that reaches its app.
func deliver(m *Monitor, queue dedup.Queue) {
	m.End(Unverified, queue.Endpoint)
	m.Matched(queue.Endpoint, nil, signature.Match{Fingerprints: []string{"a"}}, time.Now())
	m.End(Unstored, queue.Endpoint)
	m.Request(queue.Endpoint, Accepted, time.Millisecond)
	m.Attempt(queue, "", dedup.Attempt{Status: 204})
}

// BenchmarkEndpoints makes the gateway's calls, with endpoints that have each had an event.
func BenchmarkEndpoints(b *testing.B) {
	for _, count := range []int{1, 1000} {
		ledger, m := openLedger(b), New(discard)
		queues := make([]dedup.Queue, count)
		for i := range queues {
			queues[i] = dedup.Queue{Endpoint: fmt.Sprint("tenant", i), Destination: "app"}
			m.Extend(Configured, queues[i].Endpoint, "", "")
			deliver(m, queues[i])
		}
		run := func(name string, work func()) {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					work()
				}
			})
		}
		run("event", func() { deliver(m, queues[count-1]) })
		run("save", func() {
			deliver(m, queues[0])
			check(b, m.Save(b.Context(), ledger, true))
		})
		run("start", func() {
			fresh := New(discard)
			for _, queue := range queues {
				fresh.Metrics.Expect(queue.Endpoint)
				fresh.Secrets(queue.Endpoint, inForce)
			}
		})
		run("status", func() {
			deliver(m, queues[0])
			check(b, m.Load(b.Context(), ledger))
			lastHour := m.Traffic().Sum(time.Now().Add(-time.Hour), time.Now().Add(time.Minute))
			for _, queue := range queues {
				lastHour.Tally(queue)
				m.Secrets(queue.Endpoint, inForce)
			}
			m.Refusals()
			m.Streaks()
			m.Streaks()
		})
	}
}
