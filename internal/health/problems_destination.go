package health

import (
	"fmt"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

// LongThrottle is the longest Retry-After that is an ordinary rate limit, and no problem.
const LongThrottle = time.Minute

const (
	failedInARow = 10
	failingFor   = 5 * time.Minute
	oldBacklog   = 15 * time.Minute
	// The sender's second retry comes 5 min 5 s after a failure, and its last ones a day apart.
	secondRetry, lastRetry = 6 * time.Minute, 25 * time.Hour
)

// destination also settles d's condition.
func (r rules) destination(endpoint *EndpointStatus, d *DestinationStatus) {
	queue := dedup.Queue{Endpoint: endpoint.Name, Destination: d.Name}
	here := func(kind problem.Kind, count int) problem.Problem {
		return problem.Problem{Kind: kind, Endpoint: endpoint.Name, Destination: d.Name, Count: count}
	}
	waiting := human.Count(d.Pending, "event")
	attempts := r.streaks.Of(monitor.Attempts, queue.String())
	switch {
	case d.Unknown:
		d.Condition = "unknown"
		return
	case d.Removed:
		d.Condition = "removed"
		r.add(here(problem.DestinationRemoved, d.Pending+d.Failed),
			fmt.Sprintf("%s was removed from the config, and its backlog of %s is kept.", queue, human.Count(d.Pending+d.Failed, "event")),
			fmt.Sprintf("Put it back, or give up with: caddy bonafide discard --endpoint %s --destination %s", endpoint.Name, d.Name))
		return
	case d.Paused:
		summary := fmt.Sprintf("%s is paused, with %s waiting.", queue, waiting)
		if d.Name == dedup.Site {
			summary = fmt.Sprintf("Replays to %s are paused, with %s waiting. Live events still pass through.", queue, waiting)
		}
		r.add(here(problem.DestinationPaused, d.Pending), summary, "Resume with: caddy bonafide resume "+queue.String())
	case !d.OldestWaiting.IsZero() && r.now.Sub(d.OldestWaiting) > oldBacklog:
		p := here(problem.BacklogOld, d.Pending)
		p.Since = d.OldestWaiting
		r.add(p, fmt.Sprintf("%s has a backlog of %s, and the oldest has waited %s.", queue, waiting, human.Duration(r.now.Sub(d.OldestWaiting))),
			"If the app answers well, raise the destination's concurrency or rate. Otherwise fix the app.")
	}
	if d.ThrottledUntil.Sub(r.now) > LongThrottle {
		r.add(here(problem.Throttled, d.Pending), fmt.Sprintf("%s sent Retry-After, so it gets nothing until %s.", queue, moment(d.ThrottledUntil)),
			"Set the destination's rate to what the app can take.")
	}
	if d.Failed > 0 {
		p := here(problem.DeliveriesFailed, d.Failed)
		p.Since = d.failed.Since.Time()
		p.LastAt = d.failed.LastAt.Time()
		p.Passing = d.Name == dedup.Site && attempts.Count == 0 && r.now.Sub(p.Since) < secondRetry
		r.add(p, fmt.Sprintf("%s has %s.%s", queue, human.Count(d.Failed, "failed delivery"), particulars(d.failed)),
			fmt.Sprintf("Try again with: caddy bonafide replay --endpoint %s --state failed", endpoint.Name))
	}
	failing := r.failing(queue, d, attempts)
	d.Condition = condition(d, failing, attempts.Count > 0)
}

// owed counts the deliveries that will be tried again. The sender retries those of the pass-through form.
func (d *DestinationStatus) owed() int {
	if d.Name == dedup.Site {
		return d.Pending + d.Failed
	}
	return d.Pending
}

// failing applies only while something is owed: with nothing to try, a fixed app could never clear it.
func (r rules) failing(queue dedup.Queue, d *DestinationStatus, attempts monitor.Streak) bool {
	stuck := d.retrying
	if d.Name == dedup.Site && stuck.Count == 0 && r.now.Sub(d.failed.LastAt.Time()) < lastRetry {
		stuck = d.failed
	}
	p := problem.Problem{Kind: problem.DestinationFailing, Endpoint: queue.Endpoint, Destination: queue.Destination}
	waiting := human.Count(d.owed(), "event")
	var summary string
	switch {
	case d.owed() == 0 || (d.Paused && d.Name != dedup.Site):
		return false
	case !d.DownSince.IsZero() && attempts.Count > 0:
		p = during(attempts, p)
		summary = fmt.Sprintf("%s has been down for %s, with %s waiting.%s", queue, human.Duration(r.now.Sub(p.Since)), waiting, particulars(attempts))
	case attempts.Count >= failedInARow:
		p = during(attempts, p)
		summary = fmt.Sprintf("%s has failed its last %s, with %s waiting.%s", queue, human.Count(attempts.Count, "attempt"), waiting, particulars(attempts))
	case stuck.Count > 0 && r.now.Sub(stuck.Since.Time()) >= failingFor:
		p = during(stuck, p)
		p.Passing = d.Name == dedup.Site && r.now.Sub(p.Since) < secondRetry
		summary = fmt.Sprintf("%s has been failing an event for %s, with %s waiting.%s", queue, human.Duration(r.now.Sub(p.Since)), waiting, particulars(stuck))
	default:
		return false
	}
	state := dedup.Pending
	if d.Name == dedup.Site {
		state = dedup.Failed
	}
	r.add(p, summary, fmt.Sprintf("Fix the app, and they are tried again. See its answers with: caddy bonafide events --endpoint %s --state %s", queue.Endpoint, state))
	return true
}

func particulars(failures monitor.Streak) string {
	if failures.Count == 0 {
		return ""
	}
	return fmt.Sprintf(" The commonest answer is %q, to %s.", failures.Causes.Commonest(), listed(failures.Types))
}

// condition is "up" only if nothing is known against the destination.
func condition(d *DestinationStatus, failing, lastFailed bool) string {
	switch {
	case d.Paused && !failing:
		return "paused"
	case failing && !d.DownSince.IsZero():
		return "down"
	case failing:
		return "failing"
	case !d.ThrottledUntil.IsZero():
		return "throttled"
	case lastFailed && d.owed() > 0:
		return "retrying"
	case lastFailed:
		return "idle"
	default:
		return "up"
	}
}
