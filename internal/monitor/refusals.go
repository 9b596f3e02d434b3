package monitor

import (
	"cmp"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

const (
	// mostReasons bounds the groups of one endpoint and outcome, so a flood of one kind pushes out no other.
	mostReasons = 6
	refusalLife = 30 * 24 * time.Hour
)

// Refusal is the requests to one endpoint that were turned away for one cause.
// It has nothing that they said.
type Refusal struct {
	Endpoint string  `json:"endpoint"`
	Outcome  Outcome `json:"outcome"`
	Count    int     `json:"count"`

	FirstAt time.Time `json:"first_at"`
	// At and the rest are of the latest.
	At     time.Time `json:"at"`
	Status int       `json:"status"`
	Reason string    `json:"reason"`
	Remote string    `json:"remote"`
}

var figures = regexp.MustCompile(`\d+`)

// refusals has up to mostReasons groups of each kind.
type refusals map[refusalKind][]refusalGroup

type refusalKind struct {
	endpoint string
	outcome  Outcome
}

type refusalGroup struct {
	Refusal `cbor:"1,keyasint"`
	// Cause is the reason without its figures, which differ from one request to the next.
	Cause string `cbor:"2,keyasint"`
}

func (r *refusals) add(next refusalGroup) {
	if *r == nil {
		*r = refusals{}
	}
	kind := refusalKind{next.Endpoint, next.Outcome}
	groups := (*r)[kind]
	if i := slices.IndexFunc(groups, func(group refusalGroup) bool { return group.Cause == next.Cause }); i >= 0 {
		groups[i].merge(next.Refusal)
		return
	}
	groups = append(groups, next)
	slices.SortFunc(groups, compareNewestFirst)
	(*r)[kind] = groups[:min(len(groups), mostReasons)]
}

func compareNewestFirst(a, b refusalGroup) int {
	return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Endpoint, b.Endpoint))
}

func (r *Refusal) merge(other Refusal) {
	count := r.Count + other.Count
	first := slices.MinFunc([]time.Time{r.FirstAt, other.FirstAt}, time.Time.Compare)
	if !other.At.Before(r.At) {
		*r = other
	}
	r.Count = count
	r.FirstAt = first
}

func (r *refusals) merge(other *refusals) {
	for _, groups := range *other {
		for _, group := range groups {
			r.add(group)
		}
	}
	for kind, groups := range *r {
		(*r)[kind] = slices.DeleteFunc(groups, func(group refusalGroup) bool { return time.Since(group.At) > refusalLife })
	}
}

func (r *refusals) entries() (count int) {
	for _, groups := range *r {
		count += len(groups)
	}
	return count
}

func (r refusals) newestFirst() (all []refusalGroup) {
	for _, groups := range r {
		all = append(all, groups...)
	}
	slices.SortFunc(all, compareNewestFirst)
	return all
}

// Refused notes and logs one refusal. cause, if not nil, is a fault on this side,
// which the operator is told and the sender is not.
func (m *Monitor) Refused(refusal Refusal, cause error) {
	level := slog.LevelWarn
	if cause != nil {
		level = slog.LevelError
		refusal.Reason = event.Clip(cause.Error(), 500)
	}
	refusal.At = refusal.At.UTC()
	refusal.FirstAt = refusal.At
	refusal.Count = 1
	group := refusalGroup{Refusal: refusal, Cause: figures.ReplaceAllString(refusal.Reason, "")}
	m.refusals.edit(func(news, _ *refusals) urgency {
		news.add(group)
		return urgent
	})
	m.LogSparingly(level, refusal.Endpoint+" "+string(refusal.Outcome), "refused a webhook",
		slog.String("endpoint", refusal.Endpoint), slog.Int("status", refusal.Status),
		slog.String("reason", refusal.Reason), slog.String("remote", refusal.Remote))
}

// Refusals returns those of all nodes, the latest first.
func (m *Monitor) Refusals() []Refusal {
	stored, unsaved := m.refusals.view()
	var merged refusals
	merged.merge(stored)
	merged.merge(unsaved)
	all := []Refusal{}
	for _, group := range merged.newestFirst() {
		all = append(all, group.Refusal)
	}
	return all
}
