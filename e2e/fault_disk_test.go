package e2e

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var suddenFills = flag.Int("fault.fills", 1, "times to fill the disk at once under full load")

const leastReserve = "min_free_disk 128MiB"

// smallDisk is a tmpfs at a node's default store.
type smallDisk struct {
	*node
	filler string
}

func newSmallDisk(t *testing.T, size string) smallDisk {
	n := newNode(t)
	must(t, os.MkdirAll(n.StoreDir(), 0o700))
	if _, err := rig.Run(".", "mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", n.StoreDir()); err != nil {
		must(t, fmt.Errorf("the right to mount a small disk is %w: %w", rig.ErrMissing, err))
	}
	t.Cleanup(func() { _, _ = rig.Run(".", "umount", "-l", n.StoreDir()) })
	return smallDisk{node: n, filler: filepath.Join(n.StoreDir(), "filler")}
}

// take writes up to size bytes, as another program would, and reports whether the disk ran out.
func (d smallDisk) take(size int64) (full bool) {
	file, err := os.OpenFile(d.filler, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(d.t, err)
	defer file.Close()
	zeros := make([]byte, 1<<20)
	for left := size; left > 0; left -= int64(len(zeros)) {
		if _, err := file.Write(zeros); err != nil {
			return true
		}
	}
	return false
}

// fill takes the last byte at once. That can crash a Badger that is writing.
func (d smallDisk) fill() { equal(d.t, "the disk is full", d.take(1<<30), true) }

// fillSlowly lets the store give up its index files, and then takes their room too.
func (d smallDisk) fillSlowly() {
	d.take(d.status().Store.FreeBytes - 64<<20)
	eventually(d.t, "the index has left the disk", func() bool { return len(d.files(indexFiles+"*")) == 0 })
	d.fill()
}

func (d smallDisk) empty() { must(d.t, os.Remove(d.filler)) }

// expectRefusing waits until all that the store refuses is new events, for want of room.
func (d smallDisk) expectRefusing() {
	d.t.Helper()
	eventually(d.t, "a warning gives the remedy", func() bool {
		status := d.status()
		return status.Store.Events > 0 && strings.Contains(status.Store.Error, "free some space")
	})
	d.expect("503 unavailable", webhook{id: largePrefix + "probe"})
	d.expectSiteServes()
}

func TestFaultFullDisk(t *testing.T) {
	t.Parallel()
	a, d := startApp(t, "sender"), newSmallDisk(t, "160m")
	d.start("debug\n"+global(leastReserve), hook(a.deliver("app", fmt.Sprint("concurrency ", concurrency)))+otherRoute)
	tr := startTraffic(t, senders, d.node)
	tr.advance(t, 100)
	d.fillSlowly()
	d.expectRefusing()
	d.awaitOutput("bonafide_disk_low")
	d.empty()

	for _, stop := range []func(){func() { equal(t, "exit status", d.Stop(), 0) }, func() { d.Kill() }} {
		tr.advance(t, 100)
		stop()
		d.fill()
		d.restart()
		d.expectRefusing()
		d.empty()
	}
	tr.advance(t, 100)
	ids := tr.stop()
	d.awaitDrained()
	if repeats := a.audit(ids); repeats > concurrency {
		t.Errorf("%d repeats after one crash", repeats)
	}
	eventually(t, "the index is back on the disk", func() bool { return len(d.files(indexFiles+"MANIFEST")) == 1 })
}

func TestFaultABacklogThatFillsTheDiskDrains(t *testing.T) {
	t.Parallel()
	for name, worsen := range map[string]func(smallDisk){
		"to the reserve":                    func(smallDisk) {},
		"to the reserve, and a restart":     func(d smallDisk) { d.Stop(); d.restart() },
		"to the last byte":                  func(d smallDisk) { d.fillSlowly() },
		"to the last byte, and then killed": func(d smallDisk) { d.fillSlowly(); d.Kill(); d.fill(); d.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, d := startApp(t, "sender"), newSmallDisk(t, "160m")
			a.set(func(w http.ResponseWriter, _ *request) int {
				w.WriteHeader(http.StatusInternalServerError)
				_, _ = io.WriteString(w, strings.Repeat("x", 1<<10))
				return 0
			})
			site := hook(a.deliver("app")) + otherRoute
			d.start(global(leastReserve), site)
			d.accept("victim")
			ids := d.load("evt_", 200)
			large := startLoad(t, d.node, largePrefix, 1000)
			eventually(t, "the backlog has filled the disk", func() bool { return d.try(webhook{id: largePrefix + "0"}).status == 503 })
			ids = append(ids, large.stop()...)
			worsen(d)
			d.awaitBackedUp(len(ids))
			d.expectSiteServes()

			contains(t, "erase", d.cli("erase --yes --envelope env_victim"), "Erased 1 event")
			equal(t, "files with the erased id", len(filesWith(t, filepath.Join(d.StoreDir(), "log"), "customer-of-env_victim")), 0)
			discarded := numbered(largePrefix, 101)[1:]
			contains(t, "discard", d.cli("discard", discarded...), "100")
			d.reload(global(leastReserve, "retention 1s"), site)
			eventually(t, "the discarded are pruned", func() bool { return d.event(discarded[99]).Payload == "pruned" })

			a.set(always(204))
			d.awaitDrained()
			ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(discarded, id) })
			equal(t, "repeats", a.audit(ids), 0)
			eventually(t, "retention has emptied the log", func() bool { return d.logBytes() < 2<<20 })
			_ = os.Remove(d.filler) // if there is one
			d.awaitOpen()
			d.accept("next")
			d.expect("200 duplicate", webhook{id: ids[0]})
			lacks(t, "warnings", d.warnings(), "damaged")
		})
	}
}

// awaitBackedUp waits out a move of the index into memory, and then takes a backup.
func (d smallDisk) awaitBackedUp(atLeast int) {
	d.t.Helper()
	eventually(d.t, "the store can be read", func() bool { return d.status().Store.Events >= atLeast })
	contains(d.t, "backup", d.cli("backup backup"), "Saved ")
}

func TestFaultABriefFullDiskRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"pass-through", "inbox"} {
		t.Run(form, func(t *testing.T) {
			a, d := startApp(t, "sender"), newSmallDisk(t, "140m")
			filled := make(chan struct{})
			a.set(func(_ http.ResponseWriter, r *request) int {
				select {
				case <-filled:
				case <-r.Context().Done():
				}
				return 204
			})
			site := map[string]string{"pass-through": hook() + a.proxy(), "inbox": hook(a.deliver("app", "concurrency 32"))}[form]
			d.start(global(leastReserve), site)
			tr := startLoad(t, d.node, "evt_", 32)
			eventually(t, "all are with the app", func() bool { return len(a.seen("")) == 32 })
			d.fill()
			close(filled)
			time.Sleep(300 * time.Millisecond)
			d.empty()
			eventually(t, "all are acknowledged", func() bool { return tr.acknowledged.Load() == 32 })
			d.awaitDrained()
			a.audit(tr.stop())
			equal(t, "requests to the app", len(a.seen("")), 32)
			equal(t, "delivered", len(d.events("state=delivered")), 32)
		})
	}
}

// Badger writes through memory maps, so a disk that fills during one of its writes is a SIGBUS.
func TestFaultSuddenFullDiskUnderLoad(t *testing.T) {
	t.Parallel()
	random, crashes := rand.New(rand.NewPCG(*faultSeed, 4)), 0
	for try := range *suddenFills {
		t.Run(fmt.Sprint(try), func(t *testing.T) {
			a, d := startApp(t, "sender"), newSmallDisk(t, "200m")
			d.start(global(leastReserve), hook(a.deliver("app", "concurrency 32")))
			tr := startLoad(t, d.node, "evt_", mostEvents)
			tr.advance(t, 1000+random.IntN(min(try+1, 9)*1000))
			d.fill()
			time.Sleep(300 * time.Millisecond)
			ids := tr.stop()
			d.empty()
			takesEvents := func() bool { return d.try(webhook{id: "next"}).status/100 == 2 }
			eventually(t, "it has recovered or crashed", func() bool { return !d.Running() || takesEvents() })
			mostRepeats := 0
			if !d.Running() {
				contains(t, "the log of the crash", d.Output(), "SIGBUS")
				crashes++
				mostRepeats = 32
				must(t, d.Start()) // without the stack trace, which would fail the test
				eventually(t, "it has recovered", takesEvents)
			}
			d.awaitDrained()
			if repeats := a.audit(ids); repeats > mostRepeats {
				t.Errorf("%d repeats", repeats)
			}
		})
	}
	t.Logf("%d crashes in %d tries", crashes, *suddenFills)
}
