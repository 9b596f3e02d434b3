package human

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Moment is a time as it was typed.
type Moment struct {
	// Start and End differ only for a whole day, whose End is the next midnight.
	Start, End time.Time
	// Relative is true if the same text will mean another time later.
	Relative bool
}

var dateLayouts = []string{
	"2006-1-2", "2006/1/2", "2006.1.2", "20060102",
	"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006", "Mon Jan 2 2006",
}

var clockLayouts = []string{"15:04", "15:04:05", "3pm", "3:04pm", "3:04:05pm"}

var namedDays = map[string]int{"yesterday": -1, "today": 0, "": 0, "tomorrow": 1}

// These match text in lower case.
var (
	// dateClockZone has an empty date or zone where there is none.
	dateClockZone = regexp.MustCompile(`^(.*?)(?:^|,? (?:at )?|t)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?|\d\d? ?[ap]m) ?(.*)$`)
	// zoneOffset lets a zone's name follow, as Go prints it.
	zoneOffset = regexp.MustCompile(`^(?:utc|gmt)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?(?: [a-z]+)?$`)
	zoneName   = regexp.MustCompile(`^[a-z]{2,5}$`)
	// signlessOffset is what a query leaves of an offset, since it reads + as a space.
	signlessOffset = regexp.MustCompile(`^\d\d:?\d\d$`)
	yearLast       = regexp.MustCompile(`^\d\d?[-/.]\d\d?([-/.](\d\d|\d{4}))?$`)
	unixTime       = regexp.MustCompile(`^@?(\d{10})(?:(\d{3})|\.(\d+))?$`)
)

var errNotTime = errors.New(`is not a time; write 2h, 7d, yesterday, 2027-01-31, "2027-01-31 12:00" or 2027-01-31T12:00:00Z`)

// ParseTime reads an age ("2h", "3 days ago"), a day ("yesterday", "2027-01-31",
// "31 Jan 2027"), a clock time with or without a day and a zone, or Unix seconds
// or milliseconds. What names no zone is in now's.
func ParseTime(text string, now time.Time) (Moment, error) {
	text = spaced(text)
	lower := strings.ToLower(text)
	switch {
	case lower == "":
		return Moment{}, errNotTime
	case lower == "now":
		return Moment{Start: now, End: now, Relative: true}, nil
	case unixTime.MatchString(lower):
		return parseUnix(unixTime.FindStringSubmatch(lower)), nil
	case dateClockZone.MatchString(lower):
		parts := dateClockZone.FindStringSubmatch(lower)
		return parseClockTime(parts[1], parts[2], parts[3], now)
	}
	moment, err := parseDay(lower, now)
	if !errors.Is(err, errNotTime) {
		return moment, err
	}
	return parseAge(text, now)
}

func parseUnix(parts []string) Moment {
	seconds, _ := strconv.ParseInt(parts[1], 10, 64)
	fraction, _ := time.ParseDuration("0." + parts[2] + parts[3] + "s")
	at := time.Unix(seconds, int64(fraction))
	return Moment{Start: at, End: at}
}

var agoSuffix = regexp.MustCompile(`(?i) ago$`)

// parseAge reads "-2h" as "2h", as journalctl does.
func parseAge(text string, now time.Time) (Moment, error) {
	age, err := ParseDuration(agoSuffix.ReplaceAllString(text, ""))
	if errors.Is(err, errNotDuration) || errors.Is(err, errNoUnit) {
		err = errNotTime
	}
	at := now.Add(-age.Abs())
	return Moment{Start: at, End: at, Relative: true}, err
}

func parseDay(text string, now time.Time) (Moment, error) {
	if days, named := namedDays[text]; named {
		return wholeDay(now.AddDate(0, 0, days), now.Location(), true), nil
	}
	if yearLast.MatchString(text) {
		return Moment{}, errors.New("is not a time that reads the same everywhere, as the day or the month could come first; write the year first, as in 2027-01-31")
	}
	date, err := parseAny(dateLayouts, strings.ReplaceAll(text, ",", ""))
	return wholeDay(date, now.Location(), false), err
}

func wholeDay(date time.Time, zone *time.Location, relative bool) Moment {
	year, month, day := date.Date()
	return Moment{
		Start:    time.Date(year, month, day, 0, 0, 0, 0, zone),
		End:      time.Date(year, month, day+1, 0, 0, 0, 0, zone),
		Relative: relative,
	}
}

func parseClockTime(dateText, clockText, zoneText string, now time.Time) (Moment, error) {
	zone, err := parseZone(zoneText, now.Location())
	if err != nil {
		return Moment{}, err
	}
	date, err := parseDay(dateText, now.In(zone))
	if err != nil {
		return Moment{}, err
	}
	clock, err := parseAny(clockLayouts, strings.ReplaceAll(clockText, " ", ""))
	// By its noon, since a change of the clocks can skip a day's midnight.
	year, month, day := date.Start.Add(12 * time.Hour).Date()
	at := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
	return Moment{Start: at, End: at, Relative: date.Relative}, err
}

func parseZone(text string, local *time.Location) (*time.Location, error) {
	parts := zoneOffset.FindStringSubmatch(text)
	switch {
	case text == "":
		return local, nil
	case text == "z", text == "utc", text == "gmt":
		return time.UTC, nil
	case parts != nil:
		offset, err := time.ParseDuration(parts[1] + parts[2] + "h" + cmp.Or(parts[3], "0") + "m")
		return time.FixedZone("", int(offset.Seconds())), err
	case signlessOffset.MatchString(text):
		return nil, errors.New("has an offset with no sign; in a URL or a form, write + as %2B")
	case zoneName.MatchString(text):
		return nil, errors.New("has a zone's abbreviation, which several zones may share; write UTC, or an offset such as +02:00")
	default:
		return nil, errNotTime
	}
}

func parseAny(layouts []string, text string) (time.Time, error) {
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errNotTime
}
