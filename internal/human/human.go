// Package human reads and writes values as people type and read them.
package human

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	unicodetext "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const day = 24 * time.Hour

// ParseDuration is [time.ParseDuration] with days: "7d", "1.5d", "1d12h".
func ParseDuration(text string) (time.Duration, error) {
	count, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		return time.ParseDuration(text)
	}
	days, err := strconv.ParseFloat(count, 64)
	if err != nil || !(days >= 0 && days <= 36500) {
		return 0, fmt.Errorf("invalid duration %q", text)
	}
	var more time.Duration
	if rest != "" {
		more, err = time.ParseDuration(rest)
	}
	return time.Duration(days*float64(day)) + more, err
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

// Count writes a number with its noun: "1 event", "1,200 events".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ry"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Printable escapes what would act on a terminal or reorder a line: controls,
// line breaks and direction overrides. Letters of every script stay.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Percent writes part of whole, rounded down so that only all of it is 100%. Of nothing, it is "-".
func Percent(part, whole int) string {
	if whole == 0 {
		return "-"
	}
	return strconv.FormatFloat(float64(part*1000/whole)/10, 'f', -1, 64) + "%"
}

// Text reads a text file as UTF-8, whichever byte order mark it was saved with.
func Text(file io.Reader) io.Reader {
	return transform.NewReader(file, unicodetext.BOMOverride(transform.Nop))
}

// Pasted drops from an id the spaces around it and the invisible characters that copying from a page or a chat brings along.
func Pasted(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, text))
}
