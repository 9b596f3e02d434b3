package monitor

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/codec"
)

func TestAWeekOfTrafficIsKeptAndStaysSmall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queues, hours = 200, 9 * 24
		m := New(slog.New(slog.DiscardHandler))
		var stored Traffic
		for range hours {
			time.Sleep(time.Hour)
			for i := range queues {
				m.Attempt(dedup.Queue{Endpoint: fmt.Sprint("tenant", i), Destination: "app"}, "", dedup.Attempt{Status: 500})
			}
			stored.merge(m.traffic.news)
			m.traffic.news = nil
		}
		end := time.Now().Truncate(WeekStep)
		for start := end.Add(-7 * 24 * time.Hour); start.Before(end); start = start.Add(WeekStep) {
			if failed := stored.Sum(start, start.Add(WeekStep)).Failed; failed != 3*queues {
				t.Errorf("%s ago: %d failed", time.Since(start), failed)
			}
		}
		if size := len(codec.Encode(&stored)); size > 20<<10 {
			t.Errorf("it takes %d bytes", size)
		}
	})
}
