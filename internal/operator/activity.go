package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	mathrand "math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

const (
	// keptActions is about how many changes are kept, and how many readings. Older ones go, a few at a time.
	keptActions = 2000
	// keptIDs is how many of its events an action names.
	keptIDs = 50

	activityPrefix = "activity/"
)

// Kind is what an action does.
type Kind string

// The kinds.
const (
	Replayed  Kind = "replay"
	Cancelled Kind = "cancel"
	Discarded Kind = "discard"
	Erased    Kind = "erase"
	Paused    Kind = "pause"
	Resumed   Kind = "resume"
	Exported  Kind = "export"
	Revealed  Kind = "reveal"
	BackedUp  Kind = "backup"
	Restored  Kind = "restore"
)

// Outcome is how an action stands.
type Outcome string

// The outcomes.
const (
	// Unfinished is an action that is under way, or that a crash cut short.
	Unfinished Outcome = "unfinished"
	Done       Outcome = "done"
	Failed     Outcome = "failed"
	Refused    Outcome = "refused"
	Stopped    Outcome = "cancelled"
)

// Action is the record of who did what. It holds no personal data but the user's name.
type Action struct {
	ID   string    `json:"id"`
	At   time.Time `json:"at"`
	User string    `json:"user"`
	Kind Kind      `json:"action"`
	// Selection is as it was asked for, without the text that may be personal.
	Selection string `json:"selection"`
	Redacted  bool   `json:"redacted,omitempty"`
	// KeptPaths is how many paths a redaction was told to leave. They may name people, so only this is recorded.
	KeptPaths int `json:"kept_paths,omitempty"`

	Events int `json:"events"`
	// EventIDs are the first few.
	EventIDs []string `json:"event_ids"`

	Outcome Outcome `json:"outcome"`
	Error   string  `json:"error,omitempty"`
	// Replay is set for a replay that scheduled anything.
	Replay *ReplayCounts `json:"replay,omitempty"`
}

func (a *Action) add(id string) {
	a.Events++
	if len(a.EventIDs) < keptIDs {
		a.EventIDs = append(a.EventIDs, id)
	}
}

// storedAction is an action with what it takes to follow a replay, while that lasts.
type storedAction struct {
	Action `cbor:"1,keyasint"`
	Rounds []round `cbor:"2,keyasint,omitempty"`
	// Scheduled is true once Rounds is complete.
	Scheduled bool `cbor:"3,keyasint,omitempty"`
	Stopping  bool `cbor:"4,keyasint,omitempty"`
}

var validActionID = regexp.MustCompile(`^act_[a-z2-7]{12}$`)

// NewActionID returns an id that no action has.
func NewActionID() string { return "act_" + strings.ToLower(rand.Text()[:12]) }

func (o *Operator) newAction(kind Kind, s search.Selection) *Action {
	return &Action{
		ID: NewActionID(), At: time.Now().UTC(), User: event.Clip(o.user, 100), Kind: kind,
		Selection: event.Clip(s.Impersonal(), 500), EventIDs: []string{}, Outcome: Unfinished,
	}
}

// perform records an action before its work, so that a crash cannot hide it, and again after.
func (o *Operator) perform(ctx context.Context, action *Action, work func() error) error {
	o.save(ctx, action)
	err := work()
	o.finish(ctx, action, err)
	return err
}

func (o *Operator) finish(ctx context.Context, action *Action, err error) {
	action.conclude(err)
	o.save(ctx, action)
	o.log(action)
}

func (a *Action) conclude(err error) {
	_, unknown := errors.AsType[*gateway.NotFoundError](err)
	switch {
	case err == nil:
		a.Outcome = Done
	case unknown:
		a.Outcome = Refused
		a.Error = "it names something that is not there" // which may be anything that was pasted
	case errors.Is(err, context.Canceled):
		a.Outcome = Stopped
	case errors.Is(err, backup.ErrNotEmpty), errors.Is(err, ErrChanged):
		a.Outcome = Refused
		a.Error = err.Error()
	default:
		a.Outcome = Failed
		a.Error = event.Clip(err.Error(), 300)
	}
}

// Refuse records an action that was turned away. reason must quote nothing of the request.
func (o *Operator) Refuse(ctx context.Context, kind Kind, s search.Selection, reason string) {
	action := o.newAction(kind, s)
	action.Outcome = Refused
	action.Error = reason
	o.save(ctx, action)
	o.log(action)
}

func (o *Operator) log(a *Action) {
	o.gateway.Monitor.Log().Info("operator action", "action", string(a.Kind), "id", a.ID, "user", a.User, "selection", a.Selection,
		"events", a.Events, "event_ids", a.EventIDs, "outcome", string(a.Outcome), "error", a.Error)
}

// save lets an action go on though the store cannot record it: a backup matters most then.
func (o *Operator) save(ctx context.Context, action *Action) {
	ctx = context.WithoutCancel(ctx)
	err := o.update(ctx, action.ID, func(stored *storedAction) { stored.Action = *action })
	if err != nil {
		o.gateway.Monitor.Log().Error("cannot record an action in the activity", "id", action.ID, "error", err.Error())
		return
	}
	o.trimNowAndThen(ctx)
}

func (o *Operator) trimNowAndThen(ctx context.Context) {
	if mathrand.N(32) != 0 {
		return
	}
	actions, err := o.stored(ctx)
	for _, id := range surplus(actions) {
		err = cmp.Or(err, o.ledger.DeleteSetting(ctx, activityPrefix+id))
	}
	if err != nil {
		o.gateway.Monitor.Log().Error("cannot remove old actions from the activity", "error", err.Error())
	}
}

func (o *Operator) update(ctx context.Context, id string, change func(*storedAction)) error {
	return dedup.UpdateSetting(ctx, o.ledger, activityPrefix+id, change)
}

// stored returns every action, newest first.
func (o *Operator) stored(ctx context.Context) ([]storedAction, error) {
	byName, err := dedup.ReadSettings[storedAction](ctx, o.ledger, activityPrefix)
	return slices.SortedFunc(maps.Values(byName), func(a, b storedAction) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.ID, b.ID)) }), err
}

// surplus returns the ids of the actions to remove, given all, newest first. Refusals, readings and changes
// each have their own room, so that a user who may change nothing cannot push out what others did.
func surplus(actions []storedAction) (ids []string) {
	refusals := keptActions / 10
	readings := keptActions
	changes := keptActions
	for _, action := range actions {
		room := &changes
		switch {
		case action.Outcome == Refused:
			room = &refusals
		case action.Kind == Exported || action.Kind == Revealed:
			room = &readings
		}
		*room--
		if *room < 0 {
			ids = append(ids, action.ID)
		}
	}
	return ids
}

// Activity returns the latest actions, newest first; all that are kept if limit is zero.
func (o *Operator) Activity(ctx context.Context, limit int) ([]Action, error) {
	all, err := o.stored(ctx)
	if err != nil {
		return nil, err
	}
	actions := make([]Action, min(len(all), cmp.Or(limit, len(all))))
	for i := range actions {
		actions[i], err = o.refresh(ctx, all[i])
		if err != nil {
			return nil, err
		}
	}
	return actions, nil
}

// Action returns one action as it stands now.
func (o *Operator) Action(ctx context.Context, id string) (Action, error) {
	stored, err := o.read(ctx, id)
	if err != nil {
		return Action{}, err
	}
	return o.refresh(ctx, stored)
}

func (o *Operator) read(ctx context.Context, id string) (stored storedAction, err error) {
	if validActionID.MatchString(id) {
		stored, err = dedup.ReadSetting[storedAction](ctx, o.ledger, activityPrefix+id)
	}
	if err == nil && stored.ID == "" {
		err = notFound("no action has the id %q; caddy bonafide activity lists them", id)
	}
	return stored, err
}
