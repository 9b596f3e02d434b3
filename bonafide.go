// Package bonafide adds a webhook gateway to Caddy. It stands in front of an
// existing app, verifies Standard Webhooks deliveries, deduplicates and stores
// them, forwards them, and replays them.
//
// Importing it registers the bonafide_webhooks and bonafide_inspector directives
// and the "caddy bonafide" commands.
package bonafide

import (
	_ "github.com/bonafide-webhooks/caddy-bonafide/caddyfile"    // the directives, and through them the modules
	_ "github.com/bonafide-webhooks/caddy-bonafide/internal/cli" // the commands
)
