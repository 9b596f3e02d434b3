package api

import "github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"

// Ready is the reply of ready, which is otherwise an error.
type Ready struct {
	Ready bool `json:"ready"`
}

// Notified is the reply of notify.
type Notified struct {
	Targets []gateway.Notified `json:"targets"`
}

func (c *call) ready() error {
	if err := c.Gateway.Ready(); err != nil {
		return err
	}
	return c.send(Ready{true})
}

func (c *call) notify() error {
	targets, err := c.Gateway.TestNotify(c.r.Context())
	if err != nil {
		return err
	}
	return c.send(Notified{targets})
}
