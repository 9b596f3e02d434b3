package ingress

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// HeaderOutcome is on every answer.
const HeaderOutcome = "Bonafide-Outcome"

// Receiver answers the requests of every endpoint.
type Receiver struct {
	monitor *monitor.Monitor
	uploads uploads
}

// NewReceiver returns a receiver that reports to m.
func NewReceiver(m *monitor.Monitor) *Receiver {
	return &Receiver{monitor: m}
}

// Serve answers an exchange. It writes even failures itself: were they returned
// as errors, a site's handle_errors could turn them into a 2xx.
func (rc *Receiver) Serve(x *Exchange) {
	start := time.Now()
	if err := rc.receive(x, start); err != nil {
		rc.refuse(x, start, asRefusal(err))
	}
	if x.ID != "" && x.Outcome != monitor.Unavailable {
		rc.monitor.End(monitor.Unstored, x.Endpoint.Name)
	}
	rc.monitor.Request(x.Endpoint.Name, x.Outcome, time.Since(start))
}

// receive returns an error unless it has answered. It checks all that it can before it reads the body.
func (rc *Receiver) receive(x *Exchange, now time.Time) error {
	endpoint, r := x.Endpoint, x.Request
	if hasDotSegment(x.Original.Path) {
		return &refusal{http.StatusBadRequest, monitor.Malformed, `the path has a "." or ".." segment; check the endpoint's URL`, nil}
	}
	if answered, err := x.answerChallenge(now); answered || err != nil {
		return err
	}
	if r.Method != http.MethodPost {
		x.Writer.Header().Set("Allow", http.MethodPost)
		return &refusal{http.StatusMethodNotAllowed, monitor.WrongMethod, "webhooks are sent with POST", nil}
	}
	if r.ContentLength > endpoint.MaxBody {
		return bodyRefusal(errTooLarge, endpoint)
	}
	if rc.answerProbe(x) {
		return nil
	}
	stamp, err := signature.ReadStamp(endpoint.Sender.Scheme, r.Header)
	if err != nil {
		return err
	}
	if err := stamp.CheckTime(now, endpoint.Tolerance); err != nil {
		return err
	}
	body, release, err := rc.uploads.read(x.Writer, r, endpoint.MaxBody)
	defer release()
	if err != nil {
		return bodyRefusal(err, endpoint)
	}
	return rc.receiveBody(x, stamp, body)
}

// receiveBody verifies a request that has arrived whole, and hands it on.
func (rc *Receiver) receiveBody(x *Exchange, stamp signature.Stamp, body []byte) error {
	endpoint := x.Endpoint
	// An upload can be drawn out past the tolerance, or past the end of a secret.
	now := time.Now()
	if err := stamp.CheckTime(now, endpoint.Tolerance); err != nil {
		return err
	}
	match, err := endpoint.Secrets.Verify(stamp, body, now)
	if err != nil {
		return err
	}
	if x.answerHandshake(body) {
		return nil
	}
	facts, fits := endpoint.Sender.Fields.ReadWithin(x.Request.Header, body, endpoint.MaxBody)
	if !fits {
		// Taken with its fields unread, it would slip past filters, the mode and erasure.
		reason := fmt.Sprintf("the body is over %s once decompressed; check max_body", humanize.IBytes(uint64(endpoint.MaxBody)))
		return &refusal{http.StatusRequestEntityTooLarge, monitor.TooLarge, reason, nil}
	}
	stamp.ID = endpoint.Sender.ID(stamp, body)
	x.Subject = Subject{ID: stamp.ID, Facts: facts, Body: body}
	rc.monitor.End(monitor.Unverified, endpoint.Name)

	ledger, done, err := x.Ledger(x.Request.Context())
	if err != nil {
		x.storeAway = true
		return err
	}
	defer done()
	rc.monitor.Matched(endpoint.Name, endpoint.Secrets, match, now)
	return rc.dispatch(x, ledger, stamp, &dedup.Arrival{
		Key:      dedup.Key{Endpoint: endpoint.Name, ID: stamp.ID},
		Facts:    facts,
		SignedBy: match.Fingerprints,
		At:       now,
		Message:  x.message(stamp, body),
	})
}

// dispatch takes a verified request from here on. Its work is not cancelled if the sender leaves.
func (rc *Receiver) dispatch(x *Exchange, ledger *dedup.Ledger, stamp signature.Stamp, a *dedup.Arrival) error {
	ctx := context.WithoutCancel(x.Request.Context())
	routing := x.Endpoint.Route(x.ID, x.Facts, x.Body, func(*delivery.Destination) *http.Request { return x.Request })
	rc.watchFilters(x.Endpoint, x.Facts, routing)
	if len(routing.Destinations) > 0 && x.Endpoint.PassThrough() {
		return rc.passThrough(ctx, x, ledger, stamp, a)
	}
	a.Undecided = routing.Undecided
	verdict, err := ledger.Accept(ctx, a, routing.Destinations)
	if err == nil && verdict == dedup.Scheduled {
		rc.reportUndecided(a)
	}
	switch {
	case err != nil:
		return err
	case verdict == dedup.Done:
		x.acknowledge(http.StatusOK, monitor.Duplicate)
	case !x.Endpoint.Mode.Admits(x.Facts.Mode):
		reason := fmt.Sprintf("this endpoint takes %s events, and this is a %s one; check which API key created it", x.Endpoint.Mode, x.Facts.Mode)
		return &refusal{http.StatusUnprocessableEntity, monitor.WrongMode, reason, nil}
	case verdict == dedup.Filtered:
		x.acknowledge(http.StatusAccepted, monitor.Ignored)
	case verdict == dedup.Waiting:
		x.acknowledge(http.StatusAccepted, monitor.Duplicate)
	default:
		x.acknowledge(http.StatusAccepted, monitor.Accepted)
	}
	return nil
}

// reportUndecided tells of deliveries that failed on arrival, as a worker does of those that it gives up on.
func (rc *Receiver) reportUndecided(a *dedup.Arrival) {
	for _, u := range a.Undecided {
		queue := dedup.Queue{Endpoint: a.Key.Endpoint, Destination: u.Destination}
		rc.monitor.LogSparingly(slog.LevelError, queue.String(), "an event was not sent; it is kept for: caddy bonafide replay --state failed",
			slog.String("endpoint", queue.Endpoint), slog.String("destination", queue.Destination),
			slog.String("id", a.Key.ID), slog.String("reason", u.Reason))
		rc.monitor.NotifyFailed(queue, a.Key.ID, a.Facts.Type, u.Reason)
	}
}
