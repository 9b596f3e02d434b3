package e2e

import (
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// restartIntoReclaim starts a stopped node on a log that has expired, with slow syncs, and returns as
// events begin to be copied forward. The segment that it returns is the last that the reclaim removes.
func (n *node) restartIntoReclaim(site string, delay time.Duration) (lastOld string) {
	n.ageLog()
	old, before := n.files(segmentFiles), n.logBytes()
	n.slowDown("fdatasync,unlinkat", delay)
	n.start(global("retention 1s"), site)
	n.Wrapper = nil
	lastOld = old[len(old)-1]
	eventually(n.t, "payloads are being copied", func() bool { return n.logBytes() > before+1<<20 || !exists(old[0]) })
	return lastOld
}

// failHalf fails the same half of the events at each attempt.
func failHalf(_ http.ResponseWriter, r *request) int {
	return []int{204, 422}[crc32.ChecksumIEEE([]byte(r.id))%2]
}

func TestFaultKill9DuringReclaim(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(failHalf)
	site := hook(a.deliver("app", "retry_for 1ms"))
	n := start(t, "", site)
	ids := n.load(largePrefix, 200)
	n.awaitDrained()
	n.Kill()

	random, interrupted := rand.New(rand.NewPCG(*faultSeed, 5)), 0
	// A kill may come too late on a busy machine, so there are more rounds until one is in time.
	for round := 0; round < max(2, *faultRounds/2) || (interrupted == 0 && round < 10); round++ {
		lastOld := n.restartIntoReclaim(site, 80*time.Millisecond)
		time.Sleep(time.Duration(random.IntN(min(interrupted, 3)*240+1)) * time.Millisecond)
		n.Kill()
		if exists(lastOld) {
			interrupted++
		}
		if round%2 == 1 {
			n.deleteIndex()
		}
	}
	t.Logf("%d kills interrupted a reclaim", interrupted)
	equal(t, "some kill interrupted a reclaim", interrupted > 0, true)

	a.set(always(204))
	n.restart()
	n.awaitOpen()
	equal(t, "damage", n.status().Store.Damaged, false)
	equal(t, "events", len(n.events("")), len(ids))
	n.cli("replay --state failed")
	n.awaitDrained()
	equal(t, "repeats", a.audit(ids), 0)
}

func TestFaultNothingWaitsForAReclaim(t *testing.T) {
	t.Parallel()
	site := hook(newApp(t, "sender").deliver("app"))
	n := start(t, "", site)
	n.pause("app")
	n.load(largePrefix, 450)
	n.Stop()
	lastOld := n.restartIntoReclaim(site, 400*time.Millisecond)
	contains(t, "the receipt", n.post("erase?envelope=env_large_400"), `"event_ids":["large_400"]`)
	n.pause("app")
	n.accept("new")
	equal(t, "the reclaim is still running", exists(lastOld), true)
}

func TestFaultKill9DuringRebuild(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app"))+otherRoute)
	ids := n.load("evt_", 1200)
	n.awaitDrained()
	n.pause("app")
	for _, prefix := range []string{"a_", "b_", "c_"} { // in segments of their own
		n.Kill()
		n.ageLog()
		n.restart()
		ids = append(ids, n.load(prefix, 600)...)
	}
	n.Kill()
	n.deleteIndex()

	n.slowDown("pread64", 700*time.Millisecond)
	progress := regexp.MustCompile(`rebuilding its index: \d+% done`)
	n.restart()
	eventually(t, "status has the progress", func() bool { return progress.MatchString(n.warnings()) })
	eventually(t, "the log has the progress", func() bool { return progress.MatchString(n.Output()) })
	n.expect("503 unavailable", webhook{id: ids[0]})
	n.expectSiteServes()
	n.Kill()
	lacks(t, "the log of the run that was killed", n.Output(), "store opened")

	n.slowDown("pread64", 30*time.Millisecond)
	random, interrupted := rand.New(rand.NewPCG(*faultSeed, 6)), 1
	for range *faultRounds / 2 {
		n.restart()
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		n.Kill()
		if strings.Contains(n.Output(), "store opened") {
			n.deleteIndex()
		} else {
			interrupted++
		}
	}
	t.Logf("%d kills interrupted a rebuild", interrupted)

	n.Wrapper = nil
	n.restart()
	n.awaitOpen()
	n.load("evt_", 1200) // as the sender's copies
	n.resume("app")
	n.awaitDrained()
	equal(t, "repeats", a.audit(ids), 0)
}

func TestExpiredPayloadsLeaveTheDisk(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	site := hook(a.deliver("app"))
	n := start(t, "", site)
	n.accept(largePrefix + "expired")
	n.awaitDrained()
	n.pause("app")
	waiting := n.load(largePrefix, 20) // so much lives on that the garbage alone is not worth a reclaim
	n.Stop()
	sealed := read(t, n.files(segmentFiles)[0])[30<<10:][:64]
	const externalID = "customer-of-env_large_expired"
	equal(t, "files with its external id, at first", len(filesWith(t, n.StoreDir(), externalID)), 1)

	n.ageLog()
	n.start(global("retention 1s"), site)
	eventually(t, "its sealed payload is in no file", func() bool { return len(filesWith(t, n.StoreDir(), sealed)) == 0 })
	eventually(t, "its external id is in no file", func() bool { return len(filesWith(t, n.StoreDir(), externalID)) == 0 })
	n.expect("200 duplicate", webhook{id: largePrefix + "expired"})
	n.resume("app")
	n.awaitDrained()
	equal(t, "repeats", a.audit(waiting), 0)
}
