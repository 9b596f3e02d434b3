package dedup

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Answers selects attempts: "500" by status, "5xx" by its class, and "error" those with no whole answer. Empty is any.
type Answers string

// NoAnswer selects the attempts that have an error.
const NoAnswer Answers = "error"

var validAnswers = regexp.MustCompile(`^(error|[1-9](\d\d|xx))?$`)

// ParseAnswers reads one in any letter case.
func ParseAnswers(text string) (Answers, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if !validAnswers.MatchString(lower) {
		return "", fmt.Errorf("%q is not a status; write one such as 500, a class such as 5xx, or error for no answer", text)
	}
	return Answers(lower), nil
}

// AnswersLike selects the attempts that went as this one did.
func AnswersLike(attempt Attempt) Answers {
	if attempt.Error != "" {
		return NoAnswer
	}
	return Answers(strconv.Itoa(attempt.Status))
}

// Statuses returns the range that is selected, both ends included. It is not for [NoAnswer].
func (a Answers) Statuses() (lowest, highest int) {
	lowest, _ = strconv.Atoi(strings.ReplaceAll(string(a), "x", "0"))
	highest, _ = strconv.Atoi(strings.ReplaceAll(string(a), "x", "9"))
	return lowest, highest
}

// selects reports whether a delivery's last attempt is among them.
func (a Answers) selects(d *Delivery) bool {
	last := d.LastAttempt()
	switch {
	case a == "":
		return true
	case last == nil:
		return false
	case a == NoAnswer || last.Error != "":
		return a == NoAnswer && last.Error != ""
	}
	lowest, highest := a.Statuses()
	return last.Status >= lowest && last.Status <= highest
}
