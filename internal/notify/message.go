package notify

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

// shownItems keeps a message within what chat services take.
const shownItems = 8

// State is what a message says of a problem.
type State string

// The states.
const (
	Began   State = "problem"
	Lasts   State = "reminder"
	Cleared State = "cleared"
	Test    State = "test"
)

// Item is one problem of a message.
type Item struct {
	State State `json:"state"`
	problem.Problem
}

// Message is the JSON that an http(s) URL gets. The fields of its first item are also at its top.
type Message struct {
	Text string `json:"text"`
	Host string `json:"host"`
	Item
	Items []Item `json:"problems"`

	title string
}

// TestMessage is what "caddy bonafide notify" sends.
func TestMessage() Message {
	now := time.Now().UTC()
	return newMessage([]Item{{Test, problem.Problem{
		Kind: "test", Since: now, LastAt: now, Count: 1, Summary: "Messages from the webhook gateway arrive here.", Remedy: "Nothing is wrong.",
	}}})
}

// inert keeps text from being taken for a mention, a link or markup. The space after "@" has no width.
var inert = strings.NewReplacer("@", "@\u200b", "<", "‹", ">", "›", "](", "] (")

func newMessage(items []Item) Message {
	host, _ := os.Hostname()
	m := Message{Host: host, Item: items[0], Items: items, title: fmt.Sprintf("Webhooks on %s: %s", host, headline(items))}
	lines := []string{m.title}
	for _, item := range items[:min(len(items), shownItems)] {
		lines = append(lines, inert.Replace(human.Printable(item.line())))
	}
	if len(items) > shownItems {
		lines = append(lines, fmt.Sprintf("And %d more. See them with: caddy bonafide status", len(items)-shownItems))
	}
	m.Text = strings.Join(lines, "\n\n")
	return m
}

func headline(items []Item) string {
	counts := map[State]int{}
	for _, item := range items {
		counts[item.State]++
	}
	var parts []string
	if n := counts[Began] + counts[Lasts]; n > 0 {
		parts = append(parts, human.Count(n, "problem"))
	}
	if n := counts[Cleared]; n > 0 {
		parts = append(parts, fmt.Sprint(n, " cleared"))
	}
	return cmp.Or(strings.Join(parts, ", "), "a test")
}

func (i Item) line() string {
	since := i.Since.UTC().Format("2006-01-02 15:04:05 UTC")
	switch i.State {
	case Began:
		return fmt.Sprintf("Since %s: %s", since, i.Problem)
	case Lasts:
		return fmt.Sprintf("Still, since %s: %s", since, i.Problem)
	case Cleared:
		return fmt.Sprintf("Cleared, after it began at %s: %s", since, i.Summary)
	default:
		return i.String()
	}
}
