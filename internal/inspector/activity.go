package inspector

import (
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
)

// shownActions is how many the Activity page has until all are asked for.
const shownActions = 100

func (v *visit) activity() error {
	limit := shownActions
	if v.r.Form.Has("all") {
		limit = 0
	}
	actions, err := v.operator.Activity(v.r.Context(), limit)
	if err != nil {
		return err
	}
	return show(v, "Activity", struct {
		Actions []operator.Action
		More    bool
	}{actions, limit > 0 && len(actions) == limit})
}

func (v *visit) action() error {
	action, err := v.operator.Action(v.r.Context(), human.Pasted(v.r.Form.Get("id")))
	if err != nil {
		return err
	}
	return show(v, "Action", action)
}
