package e2e

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func (a *app) deliverToMany(destinations int) string {
	var blocks []string
	for _, name := range numbered("app", destinations) {
		blocks = append(blocks, a.deliver(name))
	}
	return hook(blocks...)
}

func TestFaultFailingDestinationsDoNotGrowTheStore(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(func(w http.ResponseWriter, _ *request) int {
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, strings.Repeat("x", 1<<10))
		return 0
	})
	n := start(t, "", a.deliverToMany(11))
	n.load("evt_", 300)
	logged := n.logBytes()
	eventually(t, "each has failed twice on average", func() bool { return len(a.seen("")) >= 2*11*300 })
	size := n.status().Store.SizeBytes
	t.Logf("the store takes %d MiB", size>>20)
	equal(t, "the store takes under 100 MiB", size < 100<<20, true)
	// Statistics are saved by the clock. Even 32 bytes for each attempt would be more than this.
	equal(t, "the log grew by no more than some statistics", n.logBytes()-logged < 192<<10, true)
}

var heapAlloc = regexp.MustCompile(`# HeapAlloc = (\d+)`)

// heap returns the bytes that the server's heap keeps.
func (n *node) heap() int {
	bytes, err := strconv.Atoi(heapAlloc.FindStringSubmatch(n.admin("/debug/pprof/heap?gc=1&debug=1"))[1])
	must(n.t, err)
	return bytes
}

func TestFaultVarietyDoesNotGrowTheHeap(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		destinations, events int
		prefix               string
	}{
		"50 destinations":    {50, 100, "evt_"},
		"a type every event": {1, 2500, ownTypePrefix},
	} {
		t.Run(name, func(t *testing.T) {
			n := start(t, "", startApp(t, "sender").deliverToMany(c.destinations))
			n.load("first_", 40)
			n.awaitDrained()
			before, grown := n.heap(), 0
			n.load(c.prefix, c.events)
			n.awaitDrained()
			settled := rig.Until(rig.Timeout, func() bool { // a memtable may still be being flushed
				grown = n.heap() - before
				return grown < 3<<20
			})
			t.Logf("the heap grew by %d KiB", grown>>10)
			equal(t, "the heap grew by under 3 MiB", settled, true)
		})
	}
}
