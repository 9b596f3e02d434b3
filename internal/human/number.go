package human

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// grouped is the one use of commas that cannot be a decimal mark, if no unit follows.
var grouped = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+$`)

// ParseCount reads a whole number above zero: "1500" or "1,500".
func ParseCount(text string) (int, error) {
	text = Pasted(text)
	if grouped.MatchString(text) {
		text = strings.ReplaceAll(text, ",", "")
	}
	count, err := strconv.Atoi(text)
	if err != nil || count <= 0 {
		return 0, errors.New("is not a whole number above zero")
	}
	return count, nil
}

// ParseSize reads a number of bytes: "10MiB", "1.5 mb" or "1,048,576".
func ParseSize(text string) (int64, error) {
	text = spaced(text)
	// ParseBytes drops every comma, so it would read 1,5MB as 15 MB.
	if strings.Contains(text, ",") && !grouped.MatchString(text) {
		return 0, errDecimalComma
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes == 0 {
		return 0, errors.New("is not a size above zero; write one such as 10MiB or 1.5MB")
	}
	return int64(min(bytes, math.MaxInt64/4)), nil // so that sums of sizes cannot overflow
}
