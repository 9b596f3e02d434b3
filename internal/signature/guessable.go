package signature

import (
	"errors"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Letters, digits and "/" are all base64, so a path or a few words can decode to
// a key that anyone could guess. The tests here tell them from random text. Each
// is so unlikely to match by chance that a secret may start with "/".

var (
	pathStart = regexp.MustCompile(`^(\.\.?/|~/|[A-Za-z]:\\|file:/|` +
		`/(app|config|data|dev|etc|home|media|mnt|opt|proc|root|run|srv|tmp|usr|var|Users)/)[\w./\\ @-]*$`)
	// reference is $NAME, ${NAME}, $(command), %NAME%, {placeholder}, env.NAME or A_VARIABLE_NAME.
	reference   = regexp.MustCompile(`^(\$[A-Z_][A-Z\d_]*|\$?\{[\w$./-]+\}|\$\(\w+ .*\)|%\w+%|env\.\w+|[A-Z]+(_[A-Z]+\d*){2,})$`)
	stockText   = regexp.MustCompile(`(?i)secret|webhook|bonafide|password|changeme|replace|example|goeshere|placeholder|xxxxxxxx`)
	keyboardRun = regexp.MustCompile(`(?i)123456789|abcdefgh|qwertyui`)
	oneCase     = regexp.MustCompile(`^([a-z\d]+|[A-Z\d]+)$`)
	hexadecimal = regexp.MustCompile(`^[0-9a-fA-F]*[0-9][0-9a-fA-F]*$`)
)

// IsPath reports whether text is the name of a file rather than a key.
func IsPath(text string) bool {
	_, err := os.Stat(text)
	if err == nil || pathStart.MatchString(text) {
		return true
	}
	return strings.Contains(text, "/") && !strings.Contains(text, " ") && readsAsWords(text)
}

// IsReference reports whether text is a variable or a placeholder that nothing expanded.
func IsReference(text string) bool { return reference.MatchString(text) }

// checkNotAName refuses text that says where a secret is.
func checkNotAName(text string) error {
	switch {
	case strings.HasPrefix(text, SecretPrefix):
		return nil
	case IsPath(text):
		return errors.New("is a file's path, which anyone could guess; give the secret itself, " +
			"or name its file with secret_file, {file.PATH} or --secret-file")
	case IsReference(text):
		return errors.New("is the name of a variable or a placeholder, not its value; in Caddy's config, write {env.NAME} or {file.PATH}")
	}
	return nil
}

// checkRandom refuses base64 that a person made up. The prefix vouches for a
// secret, unless what follows it is an example's filler.
func checkRandom(text string) error {
	encoded, prefixed := strings.CutPrefix(strings.TrimRight(text, "="), SecretPrefix)
	madeUp := stockText.MatchString(encoded)
	if !prefixed || strings.ContainsAny(encoded, "-_") { // which base64url has, and so do words
		distinct := slices.Compact(slices.Sorted(slices.Values([]byte(encoded))))
		madeUp = readsAsWords(encoded) || keyboardRun.MatchString(encoded) || len(distinct) < 5
	}
	if madeUp {
		return errors.New("is words or a pattern, which anyone could guess; copy the sender's secret from its settings, " +
			`or make one for the app with: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return nil
}

// letterShare is roughly how often each letter occurs in English, in percent.
var letterShare = [26]float64{
	8, 1.5, 3, 4, 12, 2.2, 2, 5, 7, 0.2, 1, 4, 2.6, 6.7, 7.5, 2.2, 0.1, 6, 6.5, 9, 2.8, 1, 2.2, 0.3, 2, 0.2,
}

// style is a way of writing words together: the share of capitals among the
// letters that follow a small letter, a capital, and anything else.
type style struct{ afterSmall, afterCapital, atStart float64 }

var styles = []style{
	{0.01, 0.10, 0.10}, // small letters
	{0.28, 0.03, 0.80}, // CamelCase
	{0.90, 0.99, 0.90}, // CAPITALS
}

// readsAsWords reports whether text has a stock word, or is 2^20 times likelier
// as words in some style than as random base64. The shares of each next character
// add up to at most 1, so random base64 passes that mark for a style less than
// once in 2^20 times.
func readsAsWords(text string) bool {
	if hexadecimal.MatchString(text) {
		return false
	}
	mark := 20.0
	if oneCase.MatchString(text) { // it must also beat random text of its own, smaller alphabet
		alphabet := 26.0
		if strings.ContainsFunc(text, unicode.IsDigit) {
			alphabet += 10
		}
		mark = max(mark, 6+float64(len(text))*math.Log2(64/alphabet))
	}
	return stockText.MatchString(text) || slices.ContainsFunc(styles, func(s style) bool {
		bits, previous := 0.0, '/'
		for _, next := range text {
			bits += math.Log2(64 * s.share(previous, next))
			previous = next
		}
		return bits > mark
	})
}

// share is how often next follows previous in names, paths and phrases.
func (s style) share(previous, next rune) float64 {
	letter, digit := 0.94, 0.015
	capital := s.atStart
	switch {
	case unicode.IsLower(previous):
		capital = s.afterSmall
	case unicode.IsUpper(previous):
		capital = s.afterCapital
	case unicode.IsDigit(previous):
		letter, digit = 0.05, 0.90
	}
	switch {
	case 'a' <= next && next <= 'z':
		return letter * (1 - capital) * letterShare[next-'a'] / 100
	case 'A' <= next && next <= 'Z':
		return letter * capital * letterShare[next-'A'] / 100
	case unicode.IsDigit(next):
		return digit / 10
	case strings.ContainsRune("/._-", next):
		return 0.04 // of these, base64 has only "/"
	default:
		return 0.002
	}
}
