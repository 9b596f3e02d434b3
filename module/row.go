package module

import (
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

// row is handlers with paths that follow one another in a route, as a site's
// directives do. Passing a request from each to the next takes time for every
// endpoint, so the first looks up whose it is. Each still guards its own path.
type row struct {
	handlers []*Handler
	byPath   ingress.GuardIndex
}

// linkRows gives the first handler of each row its row.
func linkRows(handlers []caddyhttp.MiddlewareHandler) {
	var current *row
	for _, handler := range handlers {
		h, ours := handler.(*Handler)
		if !ours || h.guard == nil {
			current = nil
			continue
		}
		if current == nil {
			current = new(row)
		}
		current.byPath.Add(*h.guard, len(current.handlers))
		current.handlers = append(current.handlers, h)
		if len(current.handlers) == 2 {
			current.handlers[0].row = current
		}
	}
}

// find returns the first handler that covers a path, or nil.
func (r *row) find(path string) *Handler {
	for _, i := range r.byPath.Candidates(path) {
		if r.handlers[i].covers(path) {
			return r.handlers[i]
		}
	}
	return nil
}
