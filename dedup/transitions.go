package dedup

import (
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// This file is the state machine drawn in docs/architecture.md. Nothing in it
// reads a clock, a key or a store.

const keptAttempts = 6

// Verdict is what became of an arrival.
type Verdict int

// The verdicts.
const (
	// Scheduled: a delivery was created or revived, if only to be kept as failed.
	Scheduled Verdict = iota
	// Waiting: a duplicate whose deliveries were already under way.
	Waiting
	// Filtered: stored, but no destination takes it.
	Filtered
	// Done: a duplicate of a delivered or erased event.
	Done
)

// Result is an attempt and what should follow it.
type Result struct {
	Attempt Attempt
	// RetryAt is when to try again after a failure; zero gives up.
	RetryAt Time
	// Outage marks a failure that was not this event's own.
	Outage bool
	// Response is what to save of a failure's answer, or nil.
	Response *Response
	// Damaged says that the payload could not be read, so that the sender's next copy replaces it.
	Damaged bool
}

// DoneFor reports whether a duplicate bound for destinations must go nowhere.
func (e *Event) DoneFor(destinations []string) bool {
	if state := e.State(); state == Erased || state == Delivered {
		return true
	}
	owed := func(name string) bool {
		d := e.Delivery(name)
		return d == nil || !d.Reached || d.State == Failed
	}
	return len(destinations) > 0 && !slices.ContainsFunc(destinations, owed)
}

// route gives the event a live delivery to each destination that has not had it.
func (e *Event) route(destinations []string, now Time) Verdict {
	if len(destinations) == 0 {
		return Filtered
	}
	verdict := Waiting
	for _, name := range destinations {
		d := e.deliveryFor(name, destinations)
		if !d.needsRound() {
			continue
		}
		d.begin(now, false)
		verdict = Scheduled
	}
	return verdict
}

// failUndecided fails an arrival's deliveries to its undecided destinations, and reports whether there were any to fail.
func (e *Event) failUndecided(routing Routing, now Time) (changed bool) {
	for _, u := range routing.Undecided {
		d := e.deliveryFor(u.Destination, routing.Names())
		if d.needsRound() {
			d.failUnsent(u.Reason, now, false)
			changed = true
		}
	}
	return changed
}

// needsRound reports whether a copy from the sender starts the delivery anew.
func (d *Delivery) needsRound() bool {
	return d.State == Failed || (d.State != Pending && !d.Reached)
}

// failUnsent records a round that ends before anything is sent.
func (d *Delivery) failUnsent(reason string, now Time, replay bool) {
	d.begin(now, replay)
	d.settle(d.Turn, Result{Attempt: Attempt{At: now, Error: reason, Replay: replay}})
}

// deliveryFor returns the delivery to name, one of current, adding it if need be.
// A failed pass-through delivery only waits for the sender's retry, so on an
// endpoint that has become an inbox, the first new destination takes it over.
func (e *Event) deliveryFor(name string, current []string) *Delivery {
	if d := e.Delivery(name); d != nil {
		return d
	}
	if d := e.Delivery(Site); d != nil && d.State == Failed && !d.Reached && !slices.Contains(current, Site) {
		d.Destination = name
		return d
	}
	e.Deliveries = append(e.Deliveries, Delivery{Destination: name})
	return &e.Deliveries[len(e.Deliveries)-1]
}

func (d *Delivery) begin(now Time, replay bool) {
	d.State = Pending
	d.Replay = replay
	d.Since = now
	d.Due = 0
	d.Failures = 0
	d.Turn++
}

// settle records an attempt that began on the given turn.
func (d *Delivery) settle(turn uint32, result Result) {
	d.Tries++
	result.Attempt.Number = d.Tries
	kept := d.Attempts
	if len(kept) >= keptAttempts {
		kept = slices.Concat(kept[:1], kept[2:])
	}
	d.Attempts = append(slices.Clip(kept), result.Attempt)

	succeeded := result.Attempt.Succeeded()
	d.Reached = d.Reached || succeeded
	switch {
	case d.Turn != turn:
		// A replay or a revival overtook this attempt, and is still owed.
	case succeeded:
		d.State = Delivered
	case d.State != Pending:
		// Discarded while in flight.
	case result.RetryAt == 0:
		d.State = Failed
	default:
		d.Due = result.RetryAt
		if !result.Outage {
			d.Failures++
		}
	}
}

// forwarded records a pass-through attempt. The sender does the retrying, so a
// failure is final, unless it crossed an operator's replay, which goes on.
func (e *Event) forwarded(attempt Attempt) {
	d := e.deliveryFor(Site, nil)
	if d.State == Pending {
		d.settle(d.Turn, Result{Attempt: attempt, RetryAt: max(d.Due, attempt.At)})
		return
	}
	d.begin(attempt.At, false)
	d.settle(d.Turn, Result{Attempt: attempt})
}

// replay starts a new round for each destination, except where another replay is doing just that.
func (e *Event) replay(routing Routing, now Time) bool {
	routing = routing.Without(func(name string) bool { return e.Delivery(name).replayedAt(now) })
	names := routing.Names()
	if e.Payload != PayloadHeld || len(names) == 0 {
		return false
	}
	for _, name := range routing.Destinations {
		e.deliveryFor(name, names).begin(now, true)
	}
	for _, u := range routing.Undecided {
		e.deliveryFor(u.Destination, names).failUnsent(u.Reason, now, true)
	}
	return true
}

// replayedAt reports whether a replay had yet to hear its first answer at some
// time, or began after it. To replay the delivery as of then would send it twice. d may be nil.
func (d *Delivery) replayedAt(t Time) bool {
	if d == nil || !d.Replay {
		return false
	}
	if d.State == Pending && d.Due == 0 {
		return true
	}
	last := d.LastAttempt()
	if last == nil || d.State != Delivered {
		return false
	}
	// Much later than that, it is the clock that was set back.
	ended := last.At + Time(last.Duration.Microseconds())
	return ended > t && ended-t < Time(time.Hour.Microseconds())
}

// discard gives up on the unfinished deliveries that a query selects.
func (e *Event) discard(query *Query) (changed bool) {
	for i := range e.Deliveries {
		d := &e.Deliveries[i]
		if !query.Discards(d) {
			continue
		}
		d.State = Discarded
		changed = true
		if d.Reached {
			d.State = Delivered // only a replay was given up
		}
	}
	return changed
}

// ExpiredUntried is the error of a delivery that an outage outlasted.
const ExpiredUntried = "the destination was down until retry_for ended, so this was never sent"

// expire fails a pending delivery. If its round had no attempt, one stands for the reason.
func (d *Delivery) expire(now Time) {
	if d.Due == 0 {
		d.settle(d.Turn, Result{Attempt: Attempt{At: now, Error: ExpiredUntried, Replay: d.Replay}})
	}
	d.State = Failed
}

// strip drops the payload and all that was sealed with it.
func (e *Event) strip(to PayloadState) {
	e.Payload = to
	e.Vault = seal.Vault{}
	e.KeyID = ""
	for i := range e.Deliveries {
		attempts := slices.Clone(e.Deliveries[i].Attempts)
		for j := range attempts {
			attempts[j].Response = nil
		}
		e.Deliveries[i].Attempts = attempts
	}
}

// setPayload gives the event a new payload, which vault opens.
func (e *Event) setPayload(vault seal.Vault, keyID string) {
	e.strip(PayloadHeld)
	e.Vault = vault
	e.KeyID = keyID
}

func (e *Event) erase() {
	e.discard(&Query{})
	e.strip(PayloadErased)
	e.EnvelopeStatus = ""
	e.Size = 0
}
