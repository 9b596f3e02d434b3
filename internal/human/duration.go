package human

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// longestDuration is near the most that a [time.Duration] holds.
const longestDuration = 290 * 365 * day

var durationUnits = []struct {
	length time.Duration
	names  []string
}{
	{time.Nanosecond, []string{"ns"}},
	{time.Microsecond, []string{"us", "µs", "μs"}},
	{time.Millisecond, []string{"ms", "msec", "millisecond", "milliseconds"}},
	{time.Second, []string{"s", "sec", "secs", "second", "seconds"}},
	{time.Minute, []string{"m", "min", "mins", "minute", "minutes"}},
	{time.Hour, []string{"h", "hr", "hrs", "hour", "hours"}},
	{day, []string{"d", "day", "days"}},
	{7 * day, []string{"w", "wk", "wks", "week", "weeks"}},
	{30 * day, []string{"mo", "month", "months"}},
	{365 * day, []string{"y", "yr", "yrs", "year", "years"}},
}

var (
	durationTerm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(\pL*)(?:,? and |, | )?`)
	decimalComma = regexp.MustCompile(`\d,\d`)
	bareMinutes  = regexp.MustCompile(`^[+-]?[\d.]+ ?m( ago)?$`)
)

var (
	errNotDuration   = errors.New("is not a duration; write one such as 30s, 5min, 12h, 7d or 1y")
	errNoUnit        = errors.New("has a number with no unit; write a duration such as 30s, 5min, 12h or 7d")
	errDecimalComma  = errors.New("has a comma that could be a decimal mark; write the number with no comma, as in 1.5 or 1500")
	errMinuteOrMonth = errors.New("has an m that could be minutes or months; write min or mo")
)

// ParseDuration reads all that [time.ParseDuration] does, and "7d", "1.5 weeks"
// or "1 Day 12h". A month is 30 days, and a year 365.
func ParseDuration(text string) (time.Duration, error) {
	rest, negative := strings.CutPrefix(strings.TrimPrefix(spaced(text), "+"), "-")
	switch {
	case rest == "0":
		return 0, nil
	case rest == "":
		return 0, errNotDuration
	case decimalComma.MatchString(rest):
		return 0, errDecimalComma
	}
	var total time.Duration
	for rest != "" {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, errNotDuration
		}
		unit, err := durationUnit(term[2])
		if err != nil {
			return 0, err
		}
		count, _ := strconv.ParseFloat(term[1], 64) // too large a one is infinite
		length := math.Round(count * float64(unit))
		if float64(total)+length > float64(longestDuration) {
			return 0, errors.New("is too long a duration; the most is 290 years")
		}
		total += time.Duration(length)
		rest = rest[len(term[0]):]
	}
	if negative {
		return -total, nil
	}
	return total, nil
}

func durationUnit(name string) (time.Duration, error) {
	switch name {
	case "":
		return 0, errNoUnit
	case "M":
		return 0, errMinuteOrMonth
	}
	for _, unit := range durationUnits {
		if slices.Contains(unit.names, strings.ToLower(name)) {
			return unit.length, nil
		}
	}
	return 0, errNotDuration
}

// CheckAge refuses "6m" as the age at which data is destroyed: six months may
// be meant, and six minutes would take nearly everything.
func CheckAge(text string) error {
	if bareMinutes.MatchString(strings.ToLower(spaced(text))) {
		return errMinuteOrMonth
	}
	return nil
}

// Duration rounds d to its two largest units: "340ms", "12s", "5m 3s", "2d 4h".
func Duration(d time.Duration) string {
	pair := func(big, small time.Duration, bigName, smallName string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d%s %d%s", d/big, bigName, d%big/small, smallName), " 0"+smallName)
	}
	switch {
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return pair(time.Minute, time.Second, "m", "s")
	case d < day:
		return pair(time.Hour, time.Minute, "h", "m")
	default:
		return pair(day, time.Hour, "d", "h")
	}
}
