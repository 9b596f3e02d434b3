package operator

import (
	"context"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// replayWatch follows the deliveries that one replay began.
type replayWatch struct {
	gateway *gateway.Gateway
	ledger  *dedup.Ledger
	round   dedup.Time
	wait    time.Duration
	report  func(replay.Result) error
}

func (w *replayWatch) reportAll(ctx context.Context, seqs []uint64) error {
	progressAt := time.Now()
	for len(seqs) > 0 {
		events, err := w.ledger.List(ctx, dedup.Query{Seqs: seqs, Limit: len(seqs)})
		if err != nil {
			return err
		}
		if time.Since(progressAt) >= w.wait {
			w.wait = 0 // for the later events too
		}
		seqs = nil
		obstacles := map[dedup.Queue]string{}
		for _, e := range events {
			results, known := w.results(ctx, e, obstacles)
			if !known && w.wait > 0 {
				seqs = append(seqs, e.Seq)
				continue
			}
			progressAt = time.Now()
			for _, result := range results {
				if err := w.report(result); err != nil {
					return err
				}
			}
		}
		if len(seqs) > 0 && !sleep.For(ctx, 10*time.Millisecond+time.Since(progressAt)/10) {
			return ctx.Err()
		}
	}
	return nil
}

// results returns how e's replay stands, and whether there is no more to wait
// for. obstacles remembers why each queue is not moving, or "" if it is.
func (w *replayWatch) results(ctx context.Context, e *dedup.Event, obstacles map[dedup.Queue]string) (results []replay.Result, known bool) {
	known = true
	for _, d := range e.Deliveries {
		if d.Since != w.round {
			continue
		}
		result := resultOf(e, d.Destination, replay.OutcomeQueued, "")
		if n := len(d.Attempts); n > 0 && d.Attempts[n-1].At >= w.round {
			last := d.Attempts[n-1]
			result.Outcome = replay.OutcomeFailed
			result.Status = last.Status
			result.Detail = last.Summary()
			if last.Succeeded() {
				result.Outcome = replay.OutcomeDelivered
			} else if d.State == dedup.Pending {
				result.Outcome = replay.OutcomeRetrying
			}
		} else if d.State != dedup.Pending {
			result.Outcome = replay.OutcomeFailed
			result.Detail = "it was given up on before its attempt"
		} else {
			queue := dedup.Queue{Endpoint: e.Endpoint, Destination: d.Destination}
			if _, asked := obstacles[queue]; !asked {
				obstacles[queue] = w.obstacle(ctx, queue)
			}
			result.Detail = obstacles[queue]
			if result.Detail == destinationDown {
				result.Outcome = replay.OutcomeRetrying
			}
			known = known && result.Detail != ""
		}
		results = append(results, result)
	}
	return results, known
}

const destinationDown = "the destination is down"

func (w *replayWatch) obstacle(ctx context.Context, queue dedup.Queue) string {
	if pause, _ := w.ledger.Pause(ctx, queue); pause.Paused() {
		return "the destination is paused"
	}
	down, throttledUntil := w.gateway.Obstacles(queue)
	if !throttledUntil.IsZero() {
		return "the destination sent Retry-After, and gets nothing until " + throttledUntil.UTC().Format(time.RFC3339)
	}
	// It may have just come back, which the next probes will show.
	if down && time.Since(w.round.Time()) > 3*time.Second {
		return destinationDown
	}
	return ""
}
