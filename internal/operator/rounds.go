package operator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// abandonedAfter is when a replay that is still not wholly scheduled is taken to have been cut short.
const abandonedAfter = time.Hour

// ReplayCounts are a replay's deliveries, by how they stand.
type ReplayCounts struct {
	Delivered int `json:"delivered"`
	// Waiting have not been tried yet.
	Waiting int `json:"waiting"`
	// Refused failed their last attempt, and Retrying are those of them that will have another.
	Refused  int `json:"refused"`
	Retrying int `json:"retrying"`
	// Withdrawn were cancelled, discarded, erased or replayed again before any attempt.
	Withdrawn int `json:"withdrawn"`
	// Skipped counts the selected events that went nowhere.
	Skipped int `json:"skipped"`
}

// round is the deliveries to one destination that a replay began, out of one
// state. Each has the action's time as its Since, until something else begins it again.
type round struct {
	Destination string `cbor:"1,keyasint"`
	// Was is empty for deliveries that the replay created.
	Was  dedup.State `cbor:"2,keyasint,omitempty"`
	Seqs []uint64    `cbor:"3,keyasint"`
}

func addToRounds(rounds []round, destination string, was dedup.State, seq uint64) []round {
	i := slices.IndexFunc(rounds, func(r round) bool { return r.Destination == destination && r.Was == was })
	if i < 0 {
		return append(rounds, round{Destination: destination, Was: was, Seqs: []uint64{seq}})
	}
	rounds[i].Seqs = append(rounds[i].Seqs, seq)
	return rounds
}

func (c *ReplayCounts) add(d *dedup.Delivery, began dedup.Time) {
	var last *dedup.Attempt
	if d != nil && d.Since == began {
		last = d.LastAttempt()
	}
	tried := last != nil && last.At >= began
	pending := d != nil && d.Since == began && d.State == dedup.Pending
	switch {
	case tried && last.Succeeded():
		c.Delivered++
	case tried && pending:
		c.Refused++
		c.Retrying++
	case tried:
		c.Refused++
	case pending:
		c.Waiting++
	default:
		c.Withdrawn++
	}
}

func (c *ReplayCounts) unsettled() int { return c.Waiting + c.Retrying }

// refresh counts a running replay's deliveries, and records its end if that has come.
func (o *Operator) refresh(ctx context.Context, stored storedAction) (Action, error) {
	action := stored.Action
	if action.Kind != Replayed || action.Outcome != Unfinished {
		return action, nil
	}
	counts := ReplayCounts{Skipped: action.Replay.Skipped}
	running := false
	for _, r := range stored.Rounds {
		before := counts.unsettled()
		err := o.ledger.Each(ctx, dedup.Query{Seqs: r.Seqs}, func(e *dedup.Event) error {
			counts.add(e.Delivery(r.Destination), dedup.At(action.At))
			return nil
		})
		if err != nil {
			return action, err
		}
		// What was pending anyway goes on after a cancel, but no longer as this replay.
		released := stored.Stopping && r.Was == dedup.Pending
		running = running || (counts.unsettled() > before && !released)
	}
	action.Replay = &counts
	if running || (!stored.Scheduled && time.Since(action.At) < abandonedAfter) {
		return action, nil
	}
	if !stored.Scheduled {
		action.Error = "the gateway stopped before all of it was scheduled; replay the rest"
	}
	switch {
	case action.Error != "" || (counts.Refused > 0 && !stored.Stopping):
		action.Outcome = Failed
	case stored.Stopping:
		action.Outcome = Stopped
	default:
		action.Outcome = Done
	}
	// If the store cannot write, the end is worked out again next time.
	_ = o.update(ctx, action.ID, func(latest *storedAction) {
		if latest.Outcome == Unfinished {
			*latest = storedAction{Action: action}
		}
	})
	return action, nil
}

// refreshReplays records the ends of replays, before another begins their deliveries again.
func (o *Operator) refreshReplays(ctx context.Context) error {
	actions, err := dedup.ReadSettings[storedAction](ctx, o.ledger, activityPrefix)
	if err != nil {
		return err
	}
	for _, stored := range actions {
		if _, err := o.refresh(ctx, stored); err != nil {
			return err
		}
	}
	return nil
}

// Cancel stops a replay, and returns it. Its deliveries that still wait go back to how they stood before.
func (o *Operator) Cancel(ctx context.Context, id string) (replayed Action, err error) {
	action := o.newAction(Cancelled, search.Selection{})
	action.Selection = "" // and not "all", if there is no such action
	err = o.perform(ctx, action, func() error {
		stored, err := o.read(ctx, id)
		if err != nil {
			return err
		}
		action.Selection = "action=" + id
		if stored.Kind != Replayed {
			return notFound("%s is not a replay, so it cannot be cancelled", id)
		}
		replayed, err = o.refresh(ctx, stored)
		if err != nil || replayed.Outcome != Unfinished {
			return cmp.Or(err, notFound("replay %s has already ended, as %s", id, replayed.Outcome))
		}
		err = o.update(ctx, id, func(latest *storedAction) {
			latest.Stopping = true
			stored = *latest
		})
		if err != nil {
			return err
		}
		if err := o.takeBack(context.WithoutCancel(ctx), stored, action.add); err != nil {
			return err
		}
		replayed, err = o.Action(ctx, id)
		return err
	})
	return replayed, err
}

// takeBack leaves alone the deliveries that were pending before the replay: they are still owed.
func (o *Operator) takeBack(ctx context.Context, stored storedAction, taken func(id string)) error {
	for _, r := range stored.Rounds {
		if r.Was == dedup.Pending {
			continue
		}
		if err := o.ledger.TakeBack(ctx, r.Seqs, r.Destination, dedup.At(stored.At), cmp.Or(r.Was, dedup.Discarded), taken); err != nil {
			return err
		}
	}
	return nil
}
