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
	current := new(row)
	for _, handler := range handlers {
		h, ours := handler.(*Handler)
		if !ours || h.guard == nil {
			current.link()
			current = new(row)
			continue
		}
		current.byPath.Add(*h.guard, len(current.handlers))
		current.handlers = append(current.handlers, h)
	}
	current.link()
}

// link hands a row to its first handler, after which it must not change.
func (r *row) link() {
	if len(r.handlers) > 1 {
		r.handlers[0].row.Store(r)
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
