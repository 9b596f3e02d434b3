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
// It holds nothing that they said.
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

// refusals are newest first.
type refusals struct {
	Groups []*refusalGroup `cbor:"1,keyasint"`
}

type refusalGroup struct {
	Refusal `cbor:"1,keyasint"`
	// Cause is the reason without its figures, which differ from one request to the next.
	Cause string `cbor:"2,keyasint"`
}

func (r *refusals) add(next refusalGroup) {
	kin, oldestKin := 0, 0
	for i, group := range r.Groups {
		if group.Endpoint != next.Endpoint || group.Outcome != next.Outcome {
			continue
		}
		if group.Cause == next.Cause {
			group.merge(next.Refusal)
			return
		}
		if kin == 0 || group.At.Before(r.Groups[oldestKin].At) {
			oldestKin = i
		}
		kin++
	}
	if kin >= mostReasons {
		r.Groups = slices.Delete(r.Groups, oldestKin, oldestKin+1)
	}
	r.Groups = append(r.Groups, &next)
}

func (r *Refusal) merge(other Refusal) {
	count, first := r.Count+other.Count, slices.MinFunc([]time.Time{r.FirstAt, other.FirstAt}, time.Time.Compare)
	if !other.At.Before(r.At) {
		*r = other
	}
	r.Count, r.FirstAt = count, first
}

func (r *refusals) merge(other *refusals) {
	for _, group := range other.Groups {
		r.add(*group)
	}
	r.Groups = slices.DeleteFunc(r.Groups, func(group *refusalGroup) bool { return time.Since(group.At) > refusalLife })
	slices.SortFunc(r.Groups, func(a, b *refusalGroup) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.Cause, b.Cause)) })
}

// Refused notes and logs one refusal. cause, if not nil, is a fault on this side,
// which the operator is told and the sender is not.
func (m *Monitor) Refused(refusal Refusal, cause error) {
	level := slog.LevelWarn
	if cause != nil {
		level, refusal.Reason = slog.LevelError, event.Clip(cause.Error(), 500)
	}
	refusal.At = refusal.At.UTC()
	refusal.Count, refusal.FirstAt = 1, refusal.At
	group := refusalGroup{Refusal: refusal, Cause: figures.ReplaceAllString(refusal.Reason, "")}
	m.mu.Lock()
	m.refusals.edit().add(group)
	m.mu.Unlock()
	m.LogSparingly(level, refusal.Endpoint+" "+string(refusal.Outcome), "refused a webhook",
		slog.String("endpoint", refusal.Endpoint), slog.Int("status", refusal.Status),
		slog.String("reason", refusal.Reason), slog.String("remote", refusal.Remote))
}

// Refusals returns those of all nodes, the latest first.
func (m *Monitor) Refusals() []Refusal {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := []Refusal{}
	for _, group := range m.refusals.view().Groups {
		all = append(all, group.Refusal)
	}
	return all
}
