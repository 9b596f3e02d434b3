// Package human reads and writes values as people type and read them.
//
// A parser's error reads on from the name of what was parsed, and never quotes
// the text, which may be a secret in the wrong place.
package human

import (
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	unicodetext "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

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

// spaced is [Pasted] with one plain space for each run of any.
func spaced(text string) string { return strings.Join(strings.Fields(Pasted(text)), " ") }
