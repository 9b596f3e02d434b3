package ingress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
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
	return &Receiver{monitor: m, uploads: uploads{reading: map[*upload]bool{}}}
}

// Exchange is one request to an endpoint.
type Exchange struct {
	Endpoint *Endpoint
	Writer   http.ResponseWriter
	Request  *http.Request
	// Original is the URL that the sender asked for, before any rewrite.
	Original *url.URL
	Peer     Peer
	// Next is the rest of the site's handlers.
	Next delivery.Handler
	// Ledger returns the ledger, and a function to call when done with it.
	Ledger func(context.Context) (*dedup.Ledger, func(), error)

	// Subject is filled in as the request is handled.
	Subject

	storeAway bool
}

// Peer is what the server makes of the other end of a request.
type Peer struct {
	// ClientIP is that of the client, also behind a trusted proxy.
	ClientIP string
	// Trusted is true for a proxy whose X-Forwarded-* headers may be believed.
	Trusted bool
}

// Subject is what placeholders and logs say of a request. Nothing but the
// outcome is set unless the request verified.
type Subject struct {
	ID      string
	Facts   event.Facts
	Body    []byte
	Outcome monitor.Outcome
}

// refusal is an answer that is not 2xx and not the app's.
type refusal struct {
	status  int
	outcome monitor.Outcome
	reason  string
	cause   error // see [monitor.Monitor.Refused]
}

func (r *refusal) Error() string { return r.reason }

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

func (x *Exchange) answer(status int, outcome monitor.Outcome, reason string) {
	x.Outcome = outcome
	header := x.Writer.Header()
	header[HeaderOutcome] = []string{string(outcome)}
	if reason != "" {
		header.Set("Content-Type", "text/plain; charset=utf-8")
		header.Set("X-Content-Type-Options", "nosniff")
	}
	x.Writer.WriteHeader(status)
	if reason != "" {
		_, _ = io.WriteString(x.Writer, reason+"\n") // a sender that has gone will retry
	}
}

// acknowledge gives a 2xx of the gateway's own. Supabase takes one for a failure unless it is JSON.
func (x *Exchange) acknowledge(status int, outcome monitor.Outcome) {
	if x.Endpoint.Sender.Needs200 {
		status = http.StatusOK
	}
	x.Writer.Header()["Content-Type"] = []string{"application/json"}
	x.answer(status, outcome, "")
	_, _ = io.WriteString(x.Writer, "{}") // a sender that has gone will retry
}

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
	// An upload can be drawn out past the tolerance, or past the end of a secret.
	now = time.Now()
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
	facts, fits := endpoint.Sender.Fields.ReadWithin(r.Header, body, endpoint.MaxBody)
	if !fits {
		// Taken with its fields unread, it would slip past filters, the mode and erasure.
		reason := fmt.Sprintf("the body is over %s once decompressed; check max_body", humanize.IBytes(uint64(endpoint.MaxBody)))
		return &refusal{http.StatusRequestEntityTooLarge, monitor.TooLarge, reason, nil}
	}
	stamp.ID = endpoint.Sender.ID(stamp, body)
	x.ID, x.Facts, x.Body = stamp.ID, facts, body
	rc.monitor.End(monitor.Unverified, endpoint.Name)
	ledger, done, err := x.Ledger(r.Context())
	if err != nil {
		x.storeAway = true
		return err
	}
	defer done()
	rc.monitor.Matched(endpoint.Name, endpoint.Secrets, match, now)
	return rc.dispatch(x, ledger, stamp, &dedup.Arrival{
		Key: dedup.Key{Endpoint: endpoint.Name, ID: stamp.ID}, Facts: x.Facts, SignedBy: match.Fingerprints, At: now,
		Message: x.message(stamp, body),
	})
}

func (x *Exchange) message(stamp signature.Stamp, body []byte) dedup.Message {
	r := x.Request
	m := dedup.Message{
		Scheme: stamp.Scheme, SignedAt: stamp.Unix, TLS: r.TLS != nil,
		Host: r.Host, Path: x.Original.EscapedPath(), Query: x.Original.RawQuery, Body: body,
		Headers: dedup.HeaderLines(r.Header, x.Endpoint.Sender.KeptHeaders()),
	}
	if !x.Peer.Trusted {
		return m
	}
	if proto := r.Header.Get("X-Forwarded-Proto"); proto != "" {
		m.TLS = strings.HasPrefix(proto, "https") // after several proxies it is a list, with the sender's first
	}
	if host := r.Header.Get("X-Forwarded-Host"); host != "" {
		m.Headers = append(m.Headers, dedup.Header{Name: "X-Forwarded-Host", Value: host})
	}
	return m
}

func bodyRefusal(err error, endpoint *Endpoint) error {
	limit := endpoint.MaxBody
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err, limit = errTooLarge, tooLarge.Limit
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
		rc.monitor.Notify(monitor.DeliveryFailed, map[string]string{
			"endpoint": queue.Endpoint, "destination": queue.Destination, "id": a.Key.ID, "type": a.Facts.Type, "reason": u.Reason,
		})
	}
}
