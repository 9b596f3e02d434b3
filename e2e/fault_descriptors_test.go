package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const outOfDescriptors = "too many open files"

// Without a check beforehand, each higher limit would let Badger get one file further.
func TestFaultOutOfDescriptorsAtStart(t *testing.T) {
	t.Parallel()
	must(t, rig.Need("prlimit"))
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app")))
	n.pause("app")
	ids := n.load("flushed_", 20)
	n.Stop()
	n.restart()
	ids = append(ids, n.load("evt_", 20)...)
	n.Kill()

	refusals := 0
	for limit := 9; limit <= 20; limit++ {
		opened := false
		n.Wrapper = []string{"prlimit", fmt.Sprint("--nofile=", limit)}
		if n.Start() == nil { // or Caddy had none for its own listeners
			eventually(t, "the store has been tried", func() bool {
				opened = strings.Contains(n.Output(), "store opened")
				return opened || strings.Contains(n.Output(), "the store cannot open") || !n.Running()
			})
			equal(t, "Caddy runs on", n.Running(), true)
			if !opened {
				contains(t, "the cause", n.Output(), outOfDescriptors)
				refusals++
			}
		}
		n.Kill()
		lacks(t, "the log", n.Output(), "panic", "damaged")
	}
	equal(t, "some limit kept the store from opening", refusals > 0, true)

	n.Wrapper = []string{"prlimit", "--nofile=100"}
	n.restart()
	n.awaitOpen()
	n.resume("app")
	n.awaitDrained()
	equal(t, "repeats", a.audit(ids), 0)
	equal(t, "damage", n.status().Store.Damaged, false)
}

func TestFaultOutOfDescriptorsWhileServing(t *testing.T) {
	t.Parallel()
	must(t, rig.Need("prlimit"))
	for needs, prefix := range map[string]string{"a segment of the log": largePrefix, "a file of the index": "evt_"} {
		t.Run(needs, func(t *testing.T) {
			a := startApp(t, "sender")
			n := start(t, "", hook(a.deliver("app")))
			limit := func(soft string) {
				_, err := rig.Run(".", "prlimit", "--pid", fmt.Sprint(n.Cmd.Process.Pid), "--nofile="+soft+":")
				must(t, err)
			}
			tr := startLoad(t, n, prefix, mostEvents)
			tr.advance(t, 100)
			limit("3")
			eventually(t, "a webhook is refused for it", func() bool {
				for line := range strings.Lines(n.Output()) {
					if strings.Contains(line, outOfDescriptors) && (strings.Contains(line, "/log/") || strings.Contains(line, "index")) {
						return true
					}
				}
				return false
			})
			time.Sleep(1500 * time.Millisecond) // for a try at repair to fail too
			equal(t, "Caddy runs on", n.Running(), true)
			limit("1024")
			tr.advance(t, 100)
			ids := tr.stop()
			n.awaitDrained()
			equal(t, "repeats", a.audit(ids), 0)
		})
	}
}
