package inspector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

const (
	pageEvents = 50
	// mostEvents is the longest page that a limit can ask for.
	mostEvents = 500
	// mostNewEvents is how far an open list counts what has arrived since.
	mostNewEvents = 200
	// groupedEvents is how many of the newest failures are read to group them.
	groupedEvents = 2000
	// searchTimeout is how long one request reads payloads. The page then asks for more.
	searchTimeout = 500 * time.Millisecond
)

var listTitles = map[string]string{"events": "Events", "failed": "Failed deliveries"}

// listing is one page of events, newest first, under its filter.
type listing struct {
	// Self asks for this page as it was typed, and Newest for its first page.
	Self, Newest target
	// Older has no Page if there is none.
	Older target
	// Watch asks how the rows stand now, and how many events have arrived since.
	Watch target

	Fields []field
	Types  []string
	// Message says what is wrong with the request.
	Message string
	// Listed is false if the filter could not be used.
	Listed bool
	// Selection is the filter as actions take it.
	Selection url.Values

	Events []export.Summary
	Newer  int
	// Searching is true if a search of payloads has read only Percent of the events.
	Searching bool
	Percent   int

	// Total is zero if it was not counted.
	Total  int
	Groups []group
	// Grouped is how many of the newest events the groups are of, if that may not be all.
	Grouped int
}

// group is failures that are alike, with the ways to them.
type group struct {
	operator.FailureGroup
	List      target
	Selection url.Values
}

// list serves the Events and Failed pages.
func (v *visit) list() error {
	self := target{Page: v.page, Form: filledIn(v.r.Form)}
	if v.r.Method == http.MethodPost && !self.Searches() {
		seeOther(v.w, self.Address())
		return nil
	}
	return v.showList(self, nil)
}

// showList keeps the form on the page whatever is wrong with it, and shows a mistake that led here.
func (v *visit) showList(self target, mistake error) error {
	if self.Page == "failed" && slices.Equal(self.Form["state"], []string{string(dedup.Failed)}) {
		self.Form.Del("state")
	}
	if self.Form.Has("state") {
		self.Page = "events"
	}
	v.page = self.Page
	l := &listing{Self: self, Newest: target{Page: self.Page, Form: without(self.Form, "before")}, Types: event.Types}
	s, err := v.filter(self)
	if err == nil {
		err = v.fill(l, s)
	}
	l.Listed = err == nil
	l.Fields = v.fields(self.Form, s)

	status := http.StatusOK
	if err := cmp.Or(err, mistake); err != nil {
		failure := api.AsError(err)
		status = failure.Status
		l.Message = failure.Message
	}
	render(v, status, "events", listTitles[self.Page], l)
	return nil
}

// filter reads the selection that a list's form asks for.
func (v *visit) filter(list target) (search.Selection, error) {
	s, err := parseSelection(list.Form, "q", "searched", "after", "seen")
	switch {
	case err != nil:
		return s, err
	case list.Form.Has("searched"):
		return s, badInput(errors.New("a link does not carry search text; type it again"))
	case s.Limit > mostEvents:
		return s, badInput(fmt.Errorf("a page shows at most %d events; leave the limit out to page through them all", mostEvents))
	case list.Page == "failed":
		s.States = []dedup.State{dedup.Failed}
	}
	if err := v.operator.CheckNames(v.r.Context(), s); err != nil {
		return s, err
	}
	return v.resolveID(s, list.Form.Get("q"))
}

func (v *visit) fill(l *listing, s search.Selection) (err error) {
	l.Selection = s.Values()
	if l.Self.Form.Has("seen") {
		err = v.fillWatched(l, s)
	} else {
		err = v.fillPage(l, s)
	}
	laterPage := l.Self.Form.Has("before") && !l.Self.Form.Has("seen")
	// To group the results of a search would take all of it.
	if err != nil || l.Self.Page != "failed" || s.ByPayload() || laterPage {
		return err
	}
	return v.fillGroups(l, s)
}

func (v *visit) fillPage(l *listing, s search.Selection) error {
	ctx := v.r.Context()
	head, err := v.operator.Head(ctx)
	if err != nil {
		return err
	}
	s.Before = min(cmp.Or(s.Before, head.Last+1), head.Last+1)
	page, err := v.operator.Page(ctx, s, cmp.Or(s.Limit, pageEvents), searchTimeout)
	if err != nil {
		return err
	}
	l.Events = page.Events
	l.Searching = page.Unfinished
	if page.Unfinished {
		l.Percent = int(100 * (head.Last - page.Older) / head.Last)
	}

	l.Watch = l.Newest.with("before", s.Before).with("seen", head.Last)
	if page.Older == 0 {
		return nil
	}
	l.Watch = l.Watch.with("after", page.Older-1)
	if s.Limit == 0 {
		l.Older = l.Newest.with("before", page.Older)
	} else if page.Unfinished {
		l.Older = l.Newest.with("before", page.Older).with("limit", uint64(s.Limit-len(page.Events)))
	}
	return nil
}

// fillWatched reads the range of an open page again, unless that would repeat a search, and counts what came after it.
func (v *visit) fillWatched(l *listing, s search.Selection) (err error) {
	ctx, form := v.r.Context(), l.Self.Form
	newer := s
	newer.Before = 0
	newer.After, err = api.Bound(form, "seen")
	if err != nil {
		return err
	}
	page, err := v.operator.Page(ctx, newer, mostNewEvents, searchTimeout/10)
	l.Newer = len(page.Events)
	if err != nil || s.ByPayload() {
		return err
	}
	s.After, err = api.Bound(form, "after")
	if err != nil {
		return err
	}
	page, err = v.operator.Page(ctx, s, cmp.Or(s.Limit, pageEvents)+mostNewEvents, 0)
	l.Events = page.Events
	return err
}

func (v *visit) fillGroups(l *listing, s search.Selection) error {
	ctx := v.r.Context()
	s.Before = 0
	limited := s.Limit > 0
	bounded := s
	bounded.Limit = cmp.Or(s.Limit, groupedEvents)
	groups, partial, err := v.operator.Failures(ctx, bounded)
	if err != nil {
		return err
	}
	if partial && !limited {
		l.Grouped = groupedEvents
	}
	for _, failures := range groups {
		own := failures.Selection().Values()
		g := group{FailureGroup: failures, List: target{Page: "failed", Form: without(l.Newest.Form, "seen", "after")}, Selection: s.Values()}
		maps.Copy(g.List.Form, without(own, "state"))
		maps.Copy(g.Selection, own)
		l.Groups = append(l.Groups, g)
	}
	// Only this count is as quick at a million events.
	if len(l.Selection) == 1 {
		l.Total, err = v.operator.Count(ctx, s)
	}
	return err
}

func (t target) with(name string, number uint64) target {
	t.Form = without(t.Form, name)
	t.Form.Set(name, strconv.FormatUint(number, 10))
	return t
}

// ReadsPayloads reports whether the list is a search, whose rows a watch does not read again.
func (l *listing) ReadsPayloads() bool {
	return l.Selection.Has("where") || l.Selection.Has("contains")
}
