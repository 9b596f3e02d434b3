package module

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
)

func TestARowFindsTheHandlerThatARequestWouldReach(t *testing.T) {
	var site strings.Builder
	for i, path := range []string{"/a", "/ab", "/b/c", "/b/a*", "/c/*"} {
		fmt.Fprintf(&site, "bonafide_webhooks %s {\nname e%d\nsecret whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0\ndeliver app localhost:1\n}\n", path, i)
	}
	handlers := provisionApp(t, "http://:8001 {\n"+site.String()+"}").handlers
	row := handlers[0].row.Load()
	if row == nil || len(row.handlers) != len(handlers) {
		t.Fatal("Caddy no longer puts a site's directives in one route")
	}
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "A", "b", "c", "/", "/", "/..", ".", ";", `\`}
	covered := 0
	for range 5000 {
		path := "/"
		for range random.IntN(7) {
			path += pieces[random.IntN(len(pieces))]
		}
		var want *Handler
		if i := slices.IndexFunc(handlers, func(h *Handler) bool { return h.covers(path) }); i >= 0 {
			want = handlers[i]
			covered++
		}
		if row.find(path) != want {
			t.Fatalf("%q goes to another handler", path)
		}
	}
	if covered < 100 {
		t.Errorf("only %d paths were covered", covered)
	}
}

// With handlers only in named routes, Caddy may be serving before the routes are checked.
func TestARequestNeverSeesHalfARow(t *testing.T) {
	handlers := make([]caddyhttp.MiddlewareHandler, 20_000)
	for i := range handlers {
		handlers[i] = &Handler{guard: new(ingress.GuardOf(fmt.Sprintf("/%d", i), false))}
	}
	var linking sync.WaitGroup
	defer linking.Wait()
	linking.Go(func() { linkRows(handlers) })
	first := handlers[0].(*Handler)
	for first.row.Load() == nil {
		runtime.Gosched()
	}
	if first.row.Load().find("/19999") != handlers[19_999] {
		t.Error("the row lacks its last handler")
	}
}
