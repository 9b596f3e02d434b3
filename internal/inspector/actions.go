package inspector

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// schedulingWait is how long a replay is scheduled before its page opens regardless.
const schedulingWait = time.Second

// lasting is the context of an action. A browser drops a request at a second click, which must not cut the first short.
func (v *visit) lasting() context.Context { return context.WithoutCancel(v.r.Context()) }

func (v *visit) seeAction(id string) { seeOther(v.w, "action?"+url.Values{"id": {id}}.Encode()) }

// selected reads the selection of a preview or an action. It never selects everything.
func (v *visit) selected(others ...string) (search.Selection, error) {
	s, err := parseSelection(v.r.Form, append(others, "all", "previewed")...)
	if err == nil && v.r.Form.Has("previewed") {
		s.Previewed, err = unpackSeqs(v.r.Form.Get("previewed"))
	}
	switch {
	case err != nil || !s.Everything():
	case v.r.Form.Has("all"):
		s.States = []dedup.State{dedup.Failed}
	default:
		err = badInput(errors.New("no event is selected; choose some under Events or Failed"))
	}
	return s, err
}

// confirmed reads the selection of an action that cannot be undone, and so must come from its preview.
func (v *visit) confirmed(kind operator.Kind, others ...string) (search.Selection, error) {
	s, err := v.selected(others...)
	if err == nil && s.Before == 0 {
		err = badInput(errors.New("this must be confirmed on its preview"))
	}
	return s, v.refuseIf(err, kind)
}

// refuseIf records an action whose form is wrong, without the error, which may quote the form.
func (v *visit) refuseIf(err error, kind operator.Kind) error {
	if err != nil {
		v.operator.Refuse(v.lasting(), kind, search.Selection{}, "its parameters are wrong")
	}
	return err
}

func (v *visit) pause(paused bool) error {
	if _, err := v.operator.SetPaused(v.lasting(), v.r.Form.Get("name"), paused); err != nil {
		return err
	}
	seeOther(v.w, "./")
	return nil
}

// replay leaves a long one to be scheduled in the background, so that it can be watched and cancelled meanwhile.
func (v *visit) replay() error {
	s, err := v.selected("action", "undelivered")
	if err != nil {
		return v.refuseIf(err, operator.Replayed)
	}
	request := operator.Replay{Selection: s, OnlyUndelivered: v.r.Form.Get("undelivered") == "1", ActionID: v.r.Form.Get("action")}
	if request.ActionID == "" {
		request.ActionID = operator.NewActionID()
	}
	ctx, scheduled := v.lasting(), make(chan error, 1)
	go func() {
		_, err := v.operator.Replay(ctx, request, nil)
		scheduled <- err
	}()
	for recorded := false; !recorded; {
		select {
		case err := <-scheduled:
			if err != nil {
				return err
			}
			recorded = true
		case <-time.After(schedulingWait):
			_, err := v.operator.Action(ctx, request.ActionID)
			recorded = err == nil
		}
	}
	v.seeAction(request.ActionID)
	return nil
}

// cancel leaves it to the replay's page to say that it had already ended, or that there is none.
func (v *visit) cancel() error {
	id := v.r.Form.Get("id")
	_, err := v.operator.Cancel(v.lasting(), id)
	if _, refused := errors.AsType[*gateway.NotFoundError](err); err != nil && !refused {
		return err
	}
	v.seeAction(id)
	return nil
}

func (v *visit) discard() error {
	s, err := v.confirmed(operator.Discarded)
	if err != nil {
		return err
	}
	action, err := v.operator.Discard(v.lasting(), s)
	if err != nil {
		return err
	}
	v.seeAction(action.ID)
	return nil
}

func (v *visit) erase() error {
	s, err := v.confirmed(operator.Erased, "digest")
	if err != nil {
		return err
	}
	receipt, err := v.operator.EraseAsPreviewed(v.lasting(), []search.Selection{s}, v.r.Form.Get("digest"))
	if err != nil {
		return err
	}
	v.seeAction(receipt.Action)
	return nil
}
