package delivery

import (
	"fmt"
	"strconv"
	"strings"
	"time"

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
	if period != "" && (period[0] < '0' || period[0] > '9') {
		period = "1" + period
	}
	events, err := strconv.Atoi(count)
	per, periodErr := human.ParseDuration(period)
	if err != nil || periodErr != nil || events <= 0 || per <= 0 {
		return Rate{}, fmt.Errorf("%q is not a rate; write events/duration, such as 50/1s", text)
	}
	return Rate{Events: events, Per: per}, nil
}
