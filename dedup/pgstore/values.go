package pgstore

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// escapeMark, then two hex digits, stands for a byte that a text column cannot
// hold: a NUL, one that is not UTF-8, or one of the mark itself.
const escapeMark = string(utf8.RuneError)

func escape(s string) string {
	unfit := func(r rune) bool { return r == 0 || r == utf8.RuneError }
	if !strings.ContainsFunc(s, unfit) {
		return s
	}
	var escaped strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if unfit(r) {
			size = 1
			fmt.Fprintf(&escaped, "%s%02x", escapeMark, s[0])
		} else {
			escaped.WriteRune(r)
		}
		s = s[size:]
	}
	return escaped.String()
}

func unescape(s string) string {
	if !strings.Contains(s, escapeMark) {
		return s
	}
	parts := strings.Split(s, escapeMark)
	for i := 1; i < len(parts); i++ {
		part := parts[i]
		original, _ := hex.DecodeString(part[:min(2, len(part))])
		parts[i] = string(original) + part[2*len(original):]
	}
	return strings.Join(parts, "")
}

func escapeAll[S ~string](list []S) []string {
	escaped := make([]string, len(list))
	for i, s := range list {
		escaped[i] = escape(string(s))
	}
	return escaped
}

// optional is s for a column that has NULL in place of "".
func optional(s string) pgtype.Text { return pgtype.Text{String: escape(s), Valid: s != ""} }

// text scans a text column into a string, with "" for NULL.
type text string

func (t *text) ScanText(value pgtype.Text) error {
	*t = text(unescape(value.String))
	return nil
}

// instant is a [dedup.Time] as a timestamptz, with NULL for none.
type instant dedup.Time

func (t instant) TimestamptzValue() (pgtype.Timestamptz, error) {
	return pgtype.Timestamptz{Time: dedup.Time(t).Time(), Valid: t != 0}, nil
}

func (t *instant) ScanTimestamptz(value pgtype.Timestamptz) error {
	*t = instant(dedup.At(value.Time))
	return nil
}

var elementQuoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrayLiteral writes a text[] as text, since unnest would flatten an array of arrays.
func arrayLiteral(list []string) string {
	elements := escapeAll(list)
	for i, element := range elements {
		elements[i] = `"` + elementQuoter.Replace(element) + `"`
	}
	return "{" + strings.Join(elements, ",") + "}"
}

// payloadState reads the name of a state. One that it does not know is damage.
func payloadState(name string) dedup.PayloadState {
	for state := range dedup.PayloadForgotten {
		if state.String() == name {
			return state
		}
	}
	return dedup.PayloadDamaged
}
