// Package delivery takes events to apps. One path (build, sign, send, classify,
// settle) serves the inbox, replays and the command line.
package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

const (
	savedResponseBytes = 1 << 10
	maxRetryAfter      = 24 * time.Hour
)

// ErrUnanswered means that the handlers returned without writing a status.
var ErrUnanswered = &HandlerError{
	Status: http.StatusServiceUnavailable,
	Err:    errors.New("no handler answered; put a reverse_proxy or the like after bonafide_webhooks, or use deliver"),
}

// HandlerError is a handler's failure, with the status that it asks for.
type HandlerError struct {
	Status int
	Err    error
}

func (e *HandlerError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("a handler failed with status %d", e.Status)
	}
	return e.Err.Error()
}

func (e *HandlerError) Unwrap() error { return e.Err }

// ErrRefused means that a handler turned the event away before the app had it.
var ErrRefused = errors.New("a Caddy handler refused the event before it reached the app")

// Refusal is the error for a handler that failed with a 4xx status. cause may be nil.
func Refusal(status int, cause error) error {
	reason := fmt.Sprintf("%d %s", status, http.StatusText(status))
	if cause != nil {
		reason += ", " + cause.Error()
	}
	return &HandlerError{
		Status: status,
		Err:    fmt.Errorf("%w (%s); keep basic_auth, file_server and the like off the hook's path", ErrRefused, reason),
	}
}

// Answer is what came of sending an event once.
type Answer struct {
	// Status is zero unless the app wrote one.
	Status int
	Header http.Header
	// Body is the start of the app's answer.
	Body []byte
	// Err is set if there is no whole answer.
	Err error
}

// Delivered reports whether the app wrote a 2xx, and did not break off after it.
func (a Answer) Delivered() bool { return a.Err == nil && a.Status/100 == 2 }

// conclude accounts for the end of the attempt's time. A status counts even if
// its body outlasts that time: the app has spoken, and to ask again would repeat the event.
func (a Answer) conclude(ctx context.Context) Answer {
	switch {
	case ctx.Err() == nil:
	case a.Status != 0 && a.Status != 499: // 499 is what reverse_proxy writes for a cancelled request
		a.Err = nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		a = Answer{Err: &HandlerError{Status: http.StatusGatewayTimeout, Err: errors.New("the app did not answer within the timeout")}}
	default:
		a = Answer{Err: ctx.Err()}
	}
	if a.Status != 0 && a.Err != nil {
		a.Err = fmt.Errorf("the app broke off its answer: %w", a.Err)
	}
	return a
}

// ProxyStatus is the status that a proxy would give for the answer.
func (a Answer) ProxyStatus() int {
	if a.Err == nil {
		return a.Status
	}
	if failure, ok := errors.AsType[*HandlerError](a.Err); ok && failure.Status >= 400 {
		return failure.Status
	}
	return http.StatusBadGateway
}

// suggestsOutage reports whether the failure may be the whole destination's.
func (a Answer) suggestsOutage() bool {
	status := a.ProxyStatus()
	return status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// NeverConnected reports a failure that cannot be the event's fault.
func (a Answer) NeverConnected() bool {
	failure, ok := errors.AsType[*net.OpError](a.Err)
	return ok && failure.Op == "dial"
}

func (a Answer) retryAfter(now time.Time) time.Duration {
	return min(human.RetryAfter(a.Header, now), maxRetryAfter)
}

// String says in a few words what happened.
func (a Answer) String() string {
	if a.Err != nil {
		return a.Err.Error()
	}
	return fmt.Sprintf("%d %s", a.Status, http.StatusText(a.Status))
}

// Complaint is the start of a failed answer's body, after a colon; empty if there is none.
func (a Answer) Complaint() string {
	if body := bytes.TrimSpace(a.Body); len(body) > 0 && !a.Delivered() {
		return fmt.Sprintf(": %.200s", body)
	}
	return ""
}

// Attempt returns the record of an attempt that began at start and has just
// ended, and what is worth saving of a failed one's response, or nil.
func (a Answer) Attempt(start time.Time) (dedup.Attempt, *dedup.Response) {
	attempt := dedup.Attempt{At: dedup.At(start), Duration: time.Since(start), Status: a.Status}
	if a.Err != nil {
		attempt.Error = event.Clip(a.Err.Error(), 300)
	}
	if a.Delivered() {
		return attempt, nil
	}
	response := &dedup.Response{Location: event.Clip(a.Header.Get("Location"), savedResponseBytes)}
	if a.Header.Get("Content-Encoding") == "" {
		response.Body = a.Body[:min(len(a.Body), savedResponseBytes)]
	}
	if response.Location == "" && len(response.Body) == 0 {
		return attempt, nil
	}
	return attempt, response
}
