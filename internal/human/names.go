package human

import (
	"fmt"
	"slices"
	"strings"
)

// listedNames is how many of the known names a message lists.
const listedNames = 20

// List splits texts at commas and spaces. An item that starts with "=" is an exact name, and keeps its spaces.
func List(texts ...string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		item = Pasted(item)
		if strings.HasPrefix(item, "=") {
			items = append(items, item)
		} else {
			items = append(items, strings.Fields(item)...)
		}
	}
	return items
}

// Keyword returns one of a fixed set of words as it is compared: in lower case, and without what pasting adds.
func Keyword(text string) string { return strings.ToLower(Pasted(text)) }

// Unknown says that no endpoint, state or other kind of thing has a name, and
// what may have been meant. It is for the user to choose: a guess could select what was not meant.
func Unknown(kind, name string, known []string) string {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	message := fmt.Sprintf("no %s is named %q", kind, name)
	meant, near := Nearest(name, known)
	switch {
	case near:
		return fmt.Sprintf("%s; did you mean %q?", message, meant)
	case len(List(name)) > 1:
		return message + "; give one at a time"
	case len(known) == 0:
		return message + "; there is none"
	case len(known) > listedNames:
		known = append(known[:listedNames], "…")
	}
	return fmt.Sprintf("%s; the %ss are %s", message, kind, strings.Join(known, ", "))
}
