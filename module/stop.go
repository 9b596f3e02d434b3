package module

import (
	"context"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
)

// exitGracePeriod lets a request that is with the app run to its default timeout.
const exitGracePeriod time.Duration = delivery.DefaultTimeout

// gracePeriodLimit bounds Caddy's exit if the config has no grace_period. Caddy would wait
// forever for one slow download, on any site, until a service manager killed it.
// The gateway closes after that wait, so the deliveries in flight would be repeated.
type gracePeriodLimit struct{ app *App }

// Handle takes Caddy's "stopping" event, which comes before any app is stopped.
// A reload is left alone, as nothing waits for its old requests.
func (l gracePeriodLimit) Handle(context.Context, caddy.Event) error {
	if caddy.Exiting() && l.app.http != nil && l.app.http.GracePeriod <= 0 {
		l.app.http.GracePeriod = caddy.Duration(exitGracePeriod)
	}
	return nil
}
