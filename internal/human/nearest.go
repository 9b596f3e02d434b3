package human

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hbollon/go-edlib"
)

// Nearest returns the known name that text is a near miss of: the same but for
// letter case and one slip, or two in a name of eight letters or more. A slip is
// a letter added, dropped, changed or swapped. A known name is no miss.
func Nearest(text string, known []string) (string, bool) {
	if slices.Contains(known, text) {
		return "", false
	}
	nearest, fewest := "", 0
	for _, name := range known {
		allowed := 1
		if utf8.RuneCountInString(name) >= 8 {
			allowed = 2
		}
		slips := edlib.OSADamerauLevenshteinDistance(strings.ToLower(text), strings.ToLower(name))
		if slips <= allowed && (nearest == "" || slips < fewest) {
			nearest = name
			fewest = slips
		}
	}
	return nearest, nearest != ""
}
