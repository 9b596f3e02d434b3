package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
)

// rules turn a status and the streaks into problems. Every face of the gateway shows these and no others.
type rules struct {
	source  *Source
	status  *Status
	streaks *monitor.Streaks
	now     time.Time
}

// failedHeartbeats in a row are a problem. The service that misses them says so too.
const failedHeartbeats = 3

func (r rules) apply() {
	r.store()
	for _, endpoint := range r.source.Endpoints {
		r.endpoint(endpoint, r.status.endpoint(endpoint.Name))
	}
	for _, endpoint := range r.status.Endpoints {
		for _, d := range endpoint.Destinations {
			r.destination(endpoint, d)
		}
	}
	for _, target := range r.source.Notify {
		if streak := r.streaks.Of(monitor.Unsent, target.ID); streak.Count > 0 {
			r.add(during(streak, problem.Problem{Kind: problem.NotifyFailing, Subject: target.ID}),
				fmt.Sprintf("A message to %s cannot be sent: %s.", target.Name, streak.Causes.Commonest()),
				"Check its URL, and test it with: caddy bonafide notify")
		}
	}
	if heartbeat := r.source.Heartbeat; heartbeat != nil {
		if streak := r.streaks.Of(monitor.Unsent, heartbeat.ID); streak.Count >= failedHeartbeats {
			r.add(during(streak, problem.Problem{Kind: problem.HeartbeatFailing}),
				fmt.Sprintf("The last %d heartbeats failed: %s.", streak.Count, streak.Causes.Commonest()), "Check the heartbeat's URL.")
		}
	}
}

// add fills in what a rule does not know: a problem dates from when it was first seen, and lasts until now.
func (r rules) add(p problem.Problem, summary, remedy string) {
	p.Summary = summary
	p.Remedy = remedy
	p.Count = max(1, p.Count)
	p.Since = cmp.Or(p.Since, r.streaks.Of(monitor.Outstanding, p.Key()).Since.Time(), r.now).UTC()
	p.LastAt = cmp.Or(p.LastAt, r.now).UTC()
	r.status.Problems = append(r.status.Problems, p)
	r.status.Warnings = append(r.status.Warnings, p.String())
}

func during(streak monitor.Streak, p problem.Problem) problem.Problem {
	p.Since = streak.Since.Time()
	p.LastAt = streak.LastAt.Time()
	p.Count = streak.Count
	return p
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// oneLine suits an error that has a line for each try, as a database driver's does.
func oneLine(text string) string {
	lines := slices.Compact(strings.Split(text, "\n"))
	return strings.Join(strings.Fields(strings.Join(lines, " ")), " ")
}

func listed(names monitor.Counts) string { return strings.Join(names.Ranked(), ", ") }

func (r rules) store() {
	store := r.status.Store
	if store.Error != "" {
		r.add(problem.Problem{Kind: problem.StoreUnavailable}, fmt.Sprintf("Webhooks get 503: %s.", strings.TrimSuffix(oneLine(store.Error), ".")),
			"The store is tried again by itself, and the sender retries for a while. Remove the cause before it gives up.")
	} else if store.FreeBytes < 2*store.ReserveBytes {
		r.add(problem.Problem{Kind: problem.DiskLow},
			fmt.Sprintf("The disk has %s free. Below %s, webhooks get 503.", humanize.IBytes(uint64(store.FreeBytes)), humanize.IBytes(uint64(store.ReserveBytes))),
			"Free some space, or shorten the retention.")
	}
	for i, finding := range store.findings {
		what, remedy, _ := strings.Cut(finding, "; ")
		r.add(problem.Problem{Kind: problem.StoreDamaged, Subject: fmt.Sprint(i)}, fmt.Sprintf("The store is damaged: %s.", what),
			"To mend it, "+cmp.Or(remedy, "restore a backup with --merge"))
	}
	if store.unreadable > 0 {
		r.add(problem.Problem{Kind: problem.StoreDamaged, Subject: "payloads", Count: store.unreadable},
			human.Count(store.unreadable, "event")+" cannot be delivered, as the stored payload is damaged.",
			"Have the sender send again: caddy bonafide account redeliver ID")
	}
	if store.restoring {
		r.add(problem.Problem{Kind: problem.RestoreUnfinished}, "A restore has not finished.", "If it was interrupted, run it again with the same backup.")
	}
}

// failuresOf sums up the current rounds of some deliveries to a destination, as far as they have failed.
// Since is that of the one that has failed for longest.
func failuresOf(events []*dedup.Event, destination string) (failures monitor.Streak) {
	for _, e := range events {
		d := e.Delivery(destination)
		last := d.LastAttempt()
		if last == nil || last.Succeeded() || last.At < d.Since {
			continue
		}
		failures.Add(last.At, monitor.AnswerName(*last), monitor.TypeName(e.Type))
		failures.Since = min(failures.Since, failingSince(e, d))
	}
	return failures
}

func failingSince(e *dedup.Event, d *dedup.Delivery) dedup.Time {
	roundStart := d.Since
	if d.Destination == dedup.Site && !d.Reached {
		roundStart = e.ReceivedAt // each of the sender's retries is a round of its own
	}
	if d.Attempts[0].Number > 1 {
		return roundStart // the store has dropped the earlier attempts
	}
	for _, attempt := range d.Attempts {
		if attempt.At >= roundStart {
			return attempt.At
		}
	}
	return roundStart
}
