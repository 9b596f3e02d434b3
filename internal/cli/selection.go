package cli

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// selector is the flags that choose events.
type selector struct {
	values url.Values
	all    bool
	// lists are parameters that this command alone takes several of. Its selection has the first of each.
	lists []string
	// destroys is true for a command that cannot afford to take months for minutes.
	destroys bool
}

// selectorFlag collects one flag's values under its parameter's name.
type selectorFlag struct {
	values     url.Values
	name, kind string
	repeatable bool
}

func (f selectorFlag) String() string { return f.values.Get(f.name) }
func (f selectorFlag) Type() string   { return f.kind }

func (f selectorFlag) Set(value string) error {
	switch {
	case search.Blank(value):
		return errors.New("it is empty, which would select more than was meant; is a shell variable unset?")
	case f.values.Has(f.name) && !f.repeatable:
		return errors.New("it is given twice")
	}
	f.values.Add(f.name, value)
	return nil
}

func (s *selector) addFlags(cmd *cobra.Command) {
	s.values = url.Values{}
	add := func(flag, kind, usage string) {
		name := strings.ReplaceAll(flag, "-", "_")
		repeatable := search.Repeatable(name) || slices.Contains(s.lists, name)
		if repeatable {
			usage += "; repeatable"
		}
		cmd.Flags().Var(selectorFlag{s.values, name, kind, repeatable}, flag, usage)
	}
	add("endpoint", "name", "select events of this endpoint")
	add("type", "pattern", "select these types, such as 'envelope.*'")
	add("state", "state", "select pending, delivered, failed, ignored, discarded or erased events")
	add("destination", "name", "select events for this destination; --state and --status are then of that delivery")
	add("status", "answer", "select by the last attempt's answer: such as 500 or 5xx, or error for none")
	add("mode", "mode", "select live or test events")
	add("where", "path=value", "select events whose payload has this value at this path")
	add("contains", "text", "select events whose payload has this text, in any letter case")
	add("envelope", "id", "select events of this envelope")
	add("external-id", "id", "select events whose envelope has this externalId")
	add("signed-by", "fingerprint", "select events that verified under this secret and no other")
	add("since", "time", "select events received since 2h, 7d, yesterday, 2027-01-31 or '2027-01-31 12:00'")
	add("until", "time", "select events received before that time, or by the end of that date")
	add("limit", "n", "select only the newest n")
	cmd.Flags().BoolVar(&s.all, "all", false, "select every event")

	complete(cmd, "state", search.StateNames()...)
	complete(cmd, "status", "2xx", "4xx", "5xx", string(dedup.NoAnswer))
	complete(cmd, "mode", string(event.Live), string(event.Test))
	complete(cmd, "type", event.Types...)
}

func (s *selector) parse(ids []string) (search.Selection, error) {
	if s.all && len(ids) > 0 {
		return search.Selection{}, errors.New("--all has no effect with ids; leave out one of them")
	}
	if err := search.CheckAge(s.values); err != nil && s.destroys {
		return search.Selection{}, err
	}
	values := maps.Clone(s.values)
	values["id"] = ids
	for _, name := range s.lists {
		values[name] = values[name][:min(1, len(values[name]))]
	}
	return search.ParseSelection(values, time.Now())
}

// none reports that the user chose nothing, not even everything.
func (s *selector) none(selection search.Selection) bool { return selection.Everything() && !s.all }

func errNoSelection(verb string) error {
	return fmt.Errorf("say which events to %s: ids, a selection such as --state failed or --since 2h, or --all", verb)
}

// form returns the parameters of an action on a selection.
func (s *selector) form(selection search.Selection) url.Values {
	form := selection.Values()
	if s.all {
		form.Set("all", "true")
	}
	for _, name := range s.lists {
		form[name] = s.values[name]
	}
	return form
}
