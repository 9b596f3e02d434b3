package gateway

import (
	"context"
	"sync"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/notify"
)

// Notified is how the test of one notify URL went.
type Notified struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
}

// TestNotify sends a test message to every notify URL.
func (g *Gateway) TestNotify(ctx context.Context) ([]Notified, error) {
	targets := g.Config().Notify
	if len(targets) == 0 {
		return nil, &NotFoundError{"no notify URL is configured; add notify <url> to the global bonafide_webhooks block"}
	}
	results := make([]Notified, len(targets))
	var sending sync.WaitGroup
	for i, target := range targets {
		sending.Go(func() {
			err := target.Send(ctx, notify.TestMessage())
			notify.Report(g.Monitor, target.ID, target.Name, err)
			results[i].Name = target.Name
			if err != nil {
				results[i].Error = err.Error()
			}
		})
	}
	sending.Wait()
	return results, nil
}
