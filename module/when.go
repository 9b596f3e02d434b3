package module

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

func (e *endpoint) compileWhen(ctx caddy.Context, d *delivery.Destination, expression string) error {
	if expression == "" {
		return nil
	}
	matcher := &caddyhttp.MatchExpression{Expr: expression}
	if strings.TrimSpace(expression) == "{http.bonafide.test_mode}" {
		matcher.Expr += " == true" // CEL cannot tell that a placeholder is a boolean
	}
	if err := matcher.Provision(ctx); err != nil {
		return fmt.Errorf("when: %w", err)
	}
	for _, key := range matcher.Placeholders() {
		if err := checkPlaceholder(key); err != nil {
			return fmt.Errorf("when: %w", err)
		}
	}
	d.WhenText = expression
	d.When = func(r *http.Request, key dedup.Key, facts event.Facts, body []byte) (bool, error) {
		if r.RemoteAddr == "" { // a replay, which no server has prepared
			r = e.prepare(r, nil, &ingress.Subject{ID: key.ID, Facts: facts, Body: body})
		}
		matched, err := matcher.MatchWithError(r)
		if err != nil {
			return false, withoutValues(err)
		}
		return matched, nil
	}
	return nil
}

// celFailures are the fixed words in CEL's usual errors.
var celFailures = []string{
	"no such overload", "no such key", "type conversion error", "invalid RFC 3339 timestamp", "error parsing regexp",
	"index out of bounds", "index out of range", "division by zero", "modulus by zero", "overflow",
}

// withoutValues keeps only the kind of an evaluation's error. CEL quotes the
// values that it failed on, and the reason is stored where erasure does not reach.
func withoutValues(err error) error {
	const reason = "not sent, as its when expression could not be evaluated"
	for _, failure := range celFailures {
		if strings.Contains(err.Error(), failure) {
			return errors.New(reason + ": " + failure)
		}
	}
	return errors.New(reason)
}
