package api

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

func (c *call) activity() error {
	limit, err := strconv.ParseUint(cmp.Or(c.form.Get("limit"), "0"), 10, 31)
	if err != nil {
		return badRequest("limit must be a number")
	}
	actions, err := c.operator.Activity(c.r.Context(), int(limit))
	c.w.Header().Set("Content-Type", linesType)
	for _, action := range slices.Backward(actions) {
		err = cmp.Or(err, c.send(action))
	}
	return err
}

func (c *call) action() error {
	action, err := c.operator.Action(c.r.Context(), human.Pasted(c.form.Get("id")))
	if err != nil {
		return err
	}
	return c.send(action)
}

func (c *call) cancel() error {
	action, err := c.operator.Cancel(c.r.Context(), human.Pasted(c.form.Get("id")))
	if err != nil {
		return err
	}
	return c.send(action)
}
