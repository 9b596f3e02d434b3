package account

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

var (
	comment   = regexp.MustCompile(`(^|[\s,;])(#|//).*`)
	listWord  = regexp.MustCompile("[^\\s\\p{Z}\ufeff,;|:=/\"'`“”‘’()\\[\\]{}<>]+")
	wholeID   = regexp.MustCompile(`^evt_[\w+~-]+$`)
	foreignID = regexp.MustCompile(`_\w*\d|^[\w-]{16,}$`)
)

// IDList is the event ids in a text, and what else the text held.
type IDList struct {
	IDs []string
	// Skipped has the numbers of the lines with words but no id, such as headings.
	Skipped []int
	// Columns is true if some line had other words beside its ids.
	Columns bool
}

// ParseIDList reads ids as people and programs list them: bare or quoted, in
// lines, tables, CSV or JSON, with headings and comments. What may be a mistyped
// id is an error, since to skip it would leave an event lost.
func ParseIDList(text string) (IDList, error) {
	var list IDList
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	number := 1
	for text != "" {
		value := leadingJSON(text)
		ids := EventIDs([]byte(value))
		if len(ids) > 0 {
			list.IDs = append(list.IDs, ids...)
			number += strings.Count(value, "\n")
			text = text[len(value):]
			continue
		}
		line, rest, _ := strings.Cut(text, "\n")
		if err := list.addLine(line, number); err != nil {
			return IDList{}, err
		}
		number++
		text = rest
	}
	if len(list.IDs) == 0 && len(list.Skipped) > 0 {
		return IDList{}, fmt.Errorf("no line has an event id (evt_…); check line %d", list.Skipped[0])
	}
	return list, nil
}

// leadingJSON returns the object or array that starts on text's first line, if one does.
func leadingJSON(text string) string {
	start := strings.TrimLeft(text, " \t")
	if !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
		return ""
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(new(json.RawMessage)) != nil {
		return ""
	}
	return text[:decoder.InputOffset()]
}

func (l *IDList) addLine(line string, number int) error {
	words := listWord.FindAllString(comment.ReplaceAllString(line, ""), -1)
	found, suspect := 0, false
	for _, word := range words {
		switch {
		case wholeID.MatchString(word):
			l.IDs = append(l.IDs, word)
			found++
		case strings.Contains(strings.ToLower(word), "evt_"):
			return fmt.Errorf("line %d has %.80q, which is not a whole event id; correct it", number, word)
		case foreignID.MatchString(word) && strings.ContainsAny(word, "0123456789"):
			suspect = true
		}
	}
	switch {
	case found > 0:
		l.Columns = l.Columns || found < len(words)
	case suspect:
		return fmt.Errorf("line %d has an id that is not an event's (evt_…); correct it, or put # before it", number)
	case len(words) > 0:
		l.Skipped = append(l.Skipped, number)
	}
	return nil
}
