package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// newKilledStore leaves events waiting in a store that has tables, a Badger log, and settings after the last event.
func newKilledStore(t *testing.T) (origin *node, ids []string) {
	origin = start(t, "", hook(newApp(t, "sender").deliver("app")))
	origin.pause("app")
	ids = origin.load("flushed_", 40)
	origin.Stop()
	origin.restart()
	ids = append(ids, origin.load("evt_", 20)...)
	origin.pause("app")
	origin.Kill()
	return origin, ids
}

func TestFaultDamagedFiles(t *testing.T) {
	t.Parallel()
	origin, ids := newKilledStore(t)
	random := rand.New(rand.NewPCG(*faultSeed, 3))
	flip := func(content []byte, written int) []byte {
		content[random.IntN(written)] ^= 1 << random.IntN(8)
		return content
	}
	cut := func(content []byte, written int) []byte { return content[:written/4+random.IntN(written/2)] }
	type damage struct {
		name, pattern string
		spoil         func(content []byte, written int) []byte
		withoutIndex  bool
		mostLost      int
		// mustReport is false where the bytes may be ones that nothing reads, or that the log makes good unnoticed.
		mustReport bool
	}
	var cases []damage
	for range max(1, *faultRounds/8) {
		cases = append(cases,
			damage{name: "flipped", pattern: segmentFiles, spoil: flip, mostLost: 1, mustReport: true},
			damage{name: "flipped, with no index", pattern: segmentFiles, spoil: flip, withoutIndex: true, mostLost: 1, mustReport: true},
			damage{name: "cut", pattern: segmentFiles, spoil: cut, mostLost: len(ids) * 4 / 5, mustReport: true},
			damage{name: "cut", pattern: indexFiles + "*.sst", spoil: cut, mustReport: true},
			damage{name: "cut", pattern: indexFiles + "*.mem", spoil: cut},
			damage{name: "cut", pattern: indexFiles + "MANIFEST", spoil: cut},
		)
		for _, pattern := range []string{"log/EXTENT", indexFiles + "*.sst", indexFiles + "*.mem", indexFiles + "*.vlog", indexFiles + "MANIFEST", indexFiles + "KEYREGISTRY"} {
			cases = append(cases, damage{name: "flipped", pattern: pattern, spoil: flip})
		}
	}
	for _, c := range cases {
		t.Run(filepath.Base(c.pattern)+" "+c.name, func(t *testing.T) {
			a, n := startApp(t, "sender"), newNode(t)
			must(t, os.CopyFS(n.StoreDir(), os.DirFS(origin.StoreDir())))
			path, written := fullest(t, n.files(c.pattern))
			write(t, path, string(c.spoil([]byte(read(t, path)), written)))
			if c.withoutIndex {
				n.deleteIndex()
			}
			n.start("", hook(a.deliver("app")))
			n.awaitOpen()
			n.resume("app")
			n.accept("new")
			n.awaitDrained()
			equal(t, "repeats", a.audit([]string{"new"}), 0)
			lost := len(ids) + 1 - len(a.taken())
			if lost > c.mostLost {
				t.Errorf("%d events were lost, and at most %d may be", lost, c.mostLost)
			}
			if c.mustReport || lost > 0 {
				eventually(t, "the damage is reported", func() bool { return n.status().Store.Damaged })
				n.awaitOutput("damaged")
			}
			t.Logf("%d lost, reported %v", lost, n.status().Store.Damaged)

			n.load("flushed_", 40) // as the sender's copies
			n.load("evt_", 20)
			n.awaitDrained()
			equal(t, "repeats, once the sender has made it good", a.audit(ids), 0)
		})
	}
}

// fullest returns the file with the most written, which is all but its trailing zeros.
func fullest(t *testing.T, paths []string) (path string, written int) {
	for _, candidate := range paths {
		if size := len(strings.TrimRight(read(t, candidate), "\x00")); size > written {
			path, written = candidate, size
		}
	}
	equal(t, "there is a file to damage", written > 0, true)
	return path, written
}

// A copy from macOS leaves such files beside each one.
func TestFaultStrayFiles(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n, ids := newKilledStore(t)
	for _, path := range append(n.files("log/*"), n.files(indexFiles+"*")...) {
		write(t, filepath.Join(filepath.Dir(path), "._"+filepath.Base(path)), "Mac OS X")
	}
	n.start("", hook(a.deliver("app")))
	n.awaitOpen()
	n.resume("app")
	n.awaitDrained()
	equal(t, "repeats", a.audit(ids), 0)
}

func TestFaultIndexDeleted(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	site := hook(a.deliver("app", "retry_for 1ms"))
	n := start(t, "", site)
	ids := n.load("evt_", 100)
	n.awaitDrained()
	a.set(always(422))
	n.accept("failed", "discarded", "erased")
	n.awaitDrained()
	a.set(always(204))
	n.cli("discard discarded")
	n.cli("erase --yes --envelope env_erased")
	n.pause("app")
	ids = append(ids, n.load("waiting_", 100)...)
	standing := func() (text string) {
		for _, e := range n.events("") {
			text += fmt.Sprintln(e.Seq, e.ID, e.State, e.Payload, e.ExternalID)
		}
		return text
	}
	want := standing()

	for name, fault := range map[string]func(){
		"after a stop":  func() { n.Stop(); n.deleteIndex() },
		"after a crash": func() { n.Kill(); n.deleteIndex() },
		"while serving": func() { n.deleteIndex(); equal(t, "exit status", n.Stop(), 0) },
	} {
		fault()
		n.restart()
		n.awaitOpen()
		equal(t, "events, with the index deleted "+name, standing(), want)
	}
	n.expect("200 duplicate", webhook{id: "erased"})
	n.expect("200 duplicate", webhook{id: "evt_1"})
	equal(t, "found by external id", len(n.events("external_id=customer-of-env_evt_1")), 1)
	n.resume("app")
	n.awaitDrained()
	equal(t, "repeats", a.audit(ids), 0)
	equal(t, "events delivered", len(a.taken()), len(ids))
}
