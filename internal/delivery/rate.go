package delivery

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"golang.org/x/time/rate"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Rate is a number of events in a period. The zero value is no limit.
type Rate struct {
	Events int
	Per    time.Duration
}

// rateParts are a count, a period's number if it has one, and the rest of the period.
var rateParts = regexp.MustCompile(`^([\d,]+) *(?:/| (?i:per) ) *([\d.]*)(.+)$`)

var errNotRate = errors.New("that is not a rate; write a whole number of events and a period, such as 50/s or 300/min")

// ParseRate reads "100/1s", "300/min" or "5,000 per hour". Empty is no limit.
func ParseRate(text string) (Rate, error) {
	if text == "" {
		return Rate{}, nil
	}
	parts := rateParts.FindStringSubmatch(human.Pasted(text))
	if parts == nil {
		return Rate{}, errNotRate
	}
	per, err := human.ParseDuration(cmp.Or(parts[2], "1") + parts[3])
	if err != nil {
		return Rate{}, fmt.Errorf("that is not a rate: its period %w", err)
	}
	events, err := human.ParseCount(parts[1])
	if err != nil || per <= 0 {
		return Rate{}, errNotRate
	}
	return Rate{Events: events, Per: per}, nil
}

// Limiter returns a limiter that spaces events evenly, or nil for no limit.
func (r Rate) Limiter() *rate.Limiter {
	if r.Events == 0 {
		return nil
	}
	perSecond := float64(r.Events) / r.Per.Seconds()
	// Timers are too coarse for a fast rate, so 20 ms of it may go at once.
	return rate.NewLimiter(rate.Limit(perSecond), max(1, int(min(perSecond/50, 1e6))))
}
