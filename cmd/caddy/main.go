// Command caddy is standard Caddy with the bonafide_webhooks plugin.
package main

import (
	_ "time/tzdata" // as in Caddy's own builds

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/bonafide-webhooks/caddy-bonafide"
)

func main() { caddycmd.Main() }
