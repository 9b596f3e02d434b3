package ingress

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// passThrough forwards an event under a claim on its id, and delays the
// app's answer until the event and that answer are on disk.
func (rc *Receiver) passThrough(ctx context.Context, x *Exchange, ledger *dedup.Ledger, stamp signature.Stamp, a *dedup.Arrival) error {
	site := x.Endpoint.Destinations[0]
	claim, stored, err := ledger.Claim(ctx, a.Key, site.Timeout+delivery.TicketMargin)
	if errors.Is(err, dedup.ErrBusy) {
		return x.answerBusy(ctx, ledger, a)
	}
	if err != nil {
		return err
	}
	if stored != nil && stored.DoneFor([]string{dedup.Site}) {
		return x.answerDuplicate(ctx, ledger, a, claim)
	}

	start := time.Now()
	answer := x.forward(ctx, stamp, a.Message.Body, site.Timeout)
	attempt, response := answer.Attempt(start)
	rc.monitor.Attempt(site.Queue, a.Facts.Type, attempt)
	if err := ledger.Forwarded(ctx, a, claim, attempt, response); err != nil {
		return err
	}
	if errors.Is(answer.Err, delivery.ErrUnanswered) {
		return &refusal{http.StatusServiceUnavailable, monitor.Unavailable, answer.Err.Error(), answer.Err}
	}
	if !answer.Delivered() {
		rc.monitor.LogSparingly(slog.LevelWarn, a.Key.Endpoint, "the app did not take an event; the sender will retry",
			slog.String("endpoint", a.Key.Endpoint), slog.String("id", a.Key.ID), slog.String("answer", answer.String()))
	}
	x.relay(answer)
	return nil
}

// answerBusy answers a copy whose id is claimed. The claimant need not be with the
// app: it may be another copy of an event that was delivered long ago.
func (x *Exchange) answerBusy(ctx context.Context, ledger *dedup.Ledger, a *dedup.Arrival) error {
	stored, err := ledger.List(ctx, dedup.Query{IDs: []string{a.Key.ID}, Endpoint: a.Key.Endpoint, Limit: 1})
	if err != nil {
		return err
	}
	if len(stored) > 0 && stored[0].DoneFor([]string{dedup.Site}) {
		return x.answerDuplicate(ctx, ledger, a, dedup.Ticket{})
	}
	x.Writer.Header().Set("Retry-After", "5")
	x.answer(http.StatusConflict, monitor.InFlight, "another copy of this event is with the app; try again")
	return nil
}

func (x *Exchange) answerDuplicate(ctx context.Context, ledger *dedup.Ledger, a *dedup.Arrival, claim dedup.Ticket) error {
	if err := ledger.CountDuplicate(ctx, a, claim); err != nil {
		return err
	}
	x.acknowledge(http.StatusOK, monitor.Duplicate)
	return nil
}

// forward never panics, so the claim is always released.
func (x *Exchange) forward(ctx context.Context, stamp signature.Stamp, body []byte, timeout time.Duration) delivery.Answer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r := x.Request.WithContext(ctx)
	for name := range r.Header {
		// Headers are not signed. Through Connection, anyone could have a proxy
		// strip those that the app goes by.
		if strings.HasPrefix(name, "Bonafide-") || name == "Connection" || name == "Upgrade" || name == "Expect" {
			delete(r.Header, name)
		}
	}
	r.Header[delivery.HeaderEndpoint] = []string{x.Endpoint.Name}
	stamp.DropOthers(r.Header)
	if len(x.Endpoint.AppSecrets) > 0 {
		resigned, err := signature.Sign(x.Endpoint.AppSecrets, stamp.Scheme, stamp.ID, time.Now(), body)
		if err != nil {
			return delivery.Answer{Err: err}
		}
		resigned.Write(r.Header)
	}
	delivery.SetBody(r, body)
	x.Outcome = monitor.Forwarded
	return delivery.Record(x.Next, r)
}

func (x *Exchange) relay(answer delivery.Answer) {
	if errors.Is(answer.Err, delivery.ErrRefused) {
		x.answer(answer.ProxyStatus(), monitor.Failed, delivery.ErrRefused.Error()+"; check the gateway's log")
		return
	}
	if answer.Err != nil {
		x.answer(answer.ProxyStatus(), monitor.Failed, "the app gave no answer; try again, and check the gateway's log")
		return
	}
	header := x.Writer.Header()
	for name, values := range answer.Header {
		header[name] = append(header[name], values...)
	}
	// The body may have been cut short, so its length is the server's to state.
	delete(header, "Content-Length")
	if answer.Delivered() {
		x.answer(answer.Status, monitor.Delivered, "")
	} else {
		x.answer(answer.Status, monitor.Failed, "")
	}
	if len(answer.Body) > 0 {
		_, _ = x.Writer.Write(answer.Body) // a sender that has gone will retry
	}
}
