package delivery

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// Rate is a number of events in a period. The zero value is no limit.
type Rate struct {
	Events int
	Per    time.Duration
}

// ParseRate reads "100/1s", "100/s" or "5000/1h". Empty is no limit.
func ParseRate(text string) (Rate, error) {
	if text == "" {
		return Rate{}, nil
	}
	count, period, _ := strings.Cut(text, "/")
	if period != "" && !strings.ContainsAny(period[:1], "0123456789.") {
		period = "1" + period
	}
	events, err := strconv.Atoi(count)
	per, periodErr := human.ParseDuration(period)
	if err != nil || periodErr != nil || events <= 0 || per <= 0 {
		return Rate{}, errors.New("that is not a rate; write events/duration, such as 50/1s")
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
