package ingress

import (
	"net/http"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// RefuseSideDoor answers a request that was about to reach an endpoint's hook
// in the app without having come through the endpoint.
func (rc *Receiver) RefuseSideDoor(endpoint *Endpoint, w http.ResponseWriter, r *http.Request, peer Peer) {
	x := &Exchange{Endpoint: endpoint, Writer: w, Request: r, Peer: peer}
	rc.refuse(x, time.Now(), &refusal{
		status: http.StatusForbidden, outcome: monitor.SideDoor,
		reason: "this URL leads to the app's webhook handler without passing bonafide_webhooks; send webhooks to the guarded URL",
	})
	rc.monitor.Request(endpoint.Name, x.Outcome, 0)
}
