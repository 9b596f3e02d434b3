package module

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestARowFindsTheHandlerThatARequestWouldReach(t *testing.T) {
	var site strings.Builder
	for i, path := range []string{"/a", "/ab", "/b/c", "/b/a*", "/c/*"} {
		fmt.Fprintf(&site, "bonafide_webhooks %s {\nname e%d\nsecret whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0\ndeliver app localhost:1\n}\n", path, i)
	}
	handlers := provisionApp(t, "http://:8001 {\n"+site.String()+"}").handlers
	if handlers[0].row == nil || len(handlers[0].row.handlers) != len(handlers) {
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
		if handlers[0].row.find(path) != want {
			t.Fatalf("%q goes to another handler", path)
		}
	}
	if covered < 100 {
		t.Errorf("only %d paths were covered", covered)
	}
}
