package module

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// checkNothingStranded fails if the config being loaded would leave events
// waiting in a store that nothing delivers from. next is its app, or nil if it has none.
func checkNothingStranded(load caddy.Context, next *App) error {
	old := activeApp()
	if old == nil {
		return nil
	}
	sameStore := next != nil && next.gateway.Location.String() == old.gateway.Location.String()
	if sameStore && (len(next.endpoints) > 0 || len(old.endpoints) == 0) {
		return nil
	}

	// An event that the old store took after this count would be stranded there.
	thaw := old.gateway.Freeze()
	waiting := backlog(old.gateway)
	if waiting == 0 && !sameStore {
		context.AfterFunc(load, thaw) // it matters only if this load fails
		return nil
	}
	thaw()
	switch {
	case waiting == 0:
		return nil
	case next == nil || len(next.endpoints) == 0:
		return fmt.Errorf("the last bonafide_webhooks cannot be removed while a backlog of %s waits in %s; let it drain, or give up on it with: caddy bonafide discard --state pending",
			human.Count(waiting, "event"), old.gateway.Location)
	default:
		return fmt.Errorf("store cannot change while a backlog of %s waits in %s; let it drain, discard it, or move it with backup and restore",
			human.Count(waiting, "event"), old.gateway.Location)
	}
}

// checkRemoval is [checkNothingStranded] for a config that may have no app of ours to do that when it starts.
func checkRemoval(load caddy.Context) error {
	if activeApp() == nil {
		return nil
	}
	// Handlers bring the app into being. Caddy reports an error in either when it comes to them.
	_, err := load.AppIfConfigured("http")
	if err != nil && !errors.Is(err, caddy.ErrNotConfigured) {
		return nil
	}
	_, err = load.AppIfConfigured(AppName)
	if !errors.Is(err, caddy.ErrNotConfigured) {
		return nil
	}
	return checkNothingStranded(load, nil)
}

// backlog gives the deliveries in flight a moment to finish, since under traffic
// there always are some. It is zero for a store that is away: moving off it may be the repair.
func backlog(g *gateway.Gateway) int {
	end := time.Now().Add(250 * time.Millisecond)
	for {
		waiting := 0
		for _, endpoint := range g.Status(context.Background()).Endpoints {
			waiting += endpoint.Events[dedup.Pending]
		}
		if waiting == 0 || time.Now().After(end) {
			return waiting
		}
		time.Sleep(10 * time.Millisecond)
	}
}
