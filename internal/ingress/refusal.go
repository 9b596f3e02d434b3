package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// refusal is an answer that is not 2xx and not the app's.
type refusal struct {
	status  int
	outcome monitor.Outcome
	reason  string
	cause   error // see [monitor.Monitor.Refused]
}

func (r *refusal) Error() string { return r.reason }

func (rc *Receiver) refuse(x *Exchange, at time.Time, r *refusal) {
	switch {
	case r.outcome == monitor.BadSignature, r.outcome == monitor.Stale, r.outcome == monitor.Malformed, r.outcome == monitor.TooLarge:
		rc.monitor.Extend(monitor.Unverified, x.Endpoint.Name, string(r.outcome), "")
	case r.outcome == monitor.Unavailable && !x.storeAway: // which is a problem of its own
		rc.monitor.Extend(monitor.Unstored, x.Endpoint.Name, event.Clip(cmp.Or(r.cause, error(r)).Error(), 300), "")
	}
	rc.monitor.Refused(monitor.Refusal{
		At: at, Endpoint: x.Endpoint.Name, Outcome: r.outcome, Status: r.status, Reason: r.reason, Remote: x.Peer.ClientIP,
	}, r.cause)
	x.answer(r.status, r.outcome, r.reason)
}

func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	r, ok := errors.AsType[*signature.Refusal](err)
	switch {
	case !ok:
		return &refusal{http.StatusServiceUnavailable, monitor.Unavailable, "the event cannot be stored now; try again, and check the gateway's log", err}
	case r.Cause == signature.Malformed:
		return &refusal{http.StatusBadRequest, monitor.Malformed, r.Reason, nil}
	case r.Cause == signature.Stale:
		return &refusal{http.StatusUnauthorized, monitor.Stale, r.Reason, nil}
	case r.Cause == signature.Mismatch:
		return &refusal{http.StatusUnauthorized, monitor.BadSignature, r.Reason, nil}
	default:
		return &refusal{http.StatusServiceUnavailable, monitor.Unavailable, r.Reason, r}
	}
}

func bodyRefusal(err error, endpoint *Endpoint) error {
	limit := endpoint.MaxBody
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = errTooLarge
		limit = tooLarge.Limit
	}
	switch {
	case errors.Is(err, errTooLarge):
		reason := fmt.Sprintf("the body is over %s; check max_body", humanize.IBytes(uint64(limit)))
		return &refusal{http.StatusRequestEntityTooLarge, monitor.TooLarge, reason, nil}
	case errors.Is(err, errCrowded):
		return &refusal{http.StatusServiceUnavailable, monitor.Unavailable, err.Error(), nil}
	default:
		return &refusal{http.StatusBadRequest, monitor.Malformed, "the body did not arrive whole", nil}
	}
}
