package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// format2Files must outlast an upgrade that is not finished, and no other.
var format2Files = []string{"*.sst", "*.payloads", "MANIFEST", "JOURNAL-A", "JOURNAL-B"}

func (n *node) copyFormat2(fixture string) {
	must(n.t, os.CopyFS(n.StoreDir(), os.DirFS(filepath.Join("testdata/formats/2", fixture))))
}

func (n *node) expectFormat2Files(present bool) {
	n.t.Helper()
	for _, pattern := range format2Files {
		equal(n.t, "there is "+pattern, len(n.files(pattern)) > 0, present)
	}
}

// The earlier build was killed between the app's 2xx and its commit.
func TestUpgradeKeepsASuccessThatWasOnlyNoted(t *testing.T) {
	t.Parallel()
	for notes, requests := range map[string]int{"kept": 0, "lost": 1} {
		a, n := startApp(t, "sender"), newNode(t)
		n.copyFormat2("noted")
		if notes == "lost" {
			must(t, os.Remove(filepath.Join(n.StoreDir(), "NOTES")))
		}
		n.start(global("retention off"), hook(a.deliver("app")))
		n.awaitState("evt_noted", "delivered")
		equal(t, "requests, with the notes "+notes, len(a.seen("")), requests)
	}
}

func TestUpgradeWaitsForRoom(t *testing.T) {
	t.Parallel()
	a, d := startApp(t, "sender"), newSmallDisk(t, "160m")
	d.Env = append(d.Env, fixtureKey)
	d.copyFormat2("store")
	for _, free := range []func(){func() { d.take(50 << 20) }, d.fill} {
		if d.Process != nil {
			d.Kill()
		}
		free()
		d.start(fixtureOptions(leastReserve), hook(a.deliver("app"))+otherRoute)
		d.expect("503 unavailable", webhook{id: "new"})
		d.expectSiteServes()
		d.awaitWarnings("format 2, whose files are kept", "needs 128 MiB of free disk", "free some space")
		d.expectFormat2Files(true)
	}
	d.empty()
	expectFixtureEvents(t, d.node, a)
	d.expectFormat2Files(false)
}

func TestFaultKill9DuringUpgrade(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"store", "store-stopped"} {
		t.Run(fixture, func(t *testing.T) {
			a, n := startApp(t, "sender"), newNode(t, fixtureKey)
			n.copyFormat2(fixture)
			must(t, n.Configure(fixtureOptions(), hook(a.deliver("app"))))
			has := func(pattern string) bool { return len(n.files(pattern)) > 0 }
			n.slowDown("fdatasync,unlinkat", 100*time.Millisecond)
			interrupted := 0
			for _, reached := range []func() bool{
				func() bool { return has(indexFiles + "MANIFEST") },
				func() bool { return n.logBytes() > 1<<10 },
				func() bool { return has("FORMAT-3") },
				func() bool { return !has("*.sst") },
				func() bool { return !has("MANIFEST") },
			} {
				n.restart()
				eventually(t, "the upgrade has reached its next step", reached)
				n.Kill()
				if !has("FORMAT-3") {
					n.expectFormat2Files(true)
				}
				if has("JOURNAL-A") {
					interrupted++
				}
			}
			t.Logf("%d kills interrupted an upgrade", interrupted)
			equal(t, "some kill interrupted an upgrade", interrupted > 0, true)

			n.Wrapper = nil
			n.restart()
			expectFixtureEvents(t, n, a)
			n.expectFormat2Files(false)
		})
	}
}

// An upgrade was interrupted, and the earlier build then ran for longer than its retention.
func TestUpgradeDoesNotReviveWhatTheEarlierBuildHasForgotten(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(newApp(t, "sender").deliver("app")), fixtureKey)
	n.accept("forgotten_since")
	n.Kill()
	for _, name := range []string{"FORMAT-3", "HEAD", "OWNER"} {
		must(t, os.Remove(filepath.Join(n.StoreDir(), name)))
	}
	n.copyFormat2("store")
	a := startApp(t, "sender")
	n.start(fixtureOptions(), hook(a.deliver("app")))
	expectFixtureEvents(t, n, a)
}

// A build of format 2 that could open the directory would start an empty store
// there, and acknowledge events into files that the next upgrade takes for leftovers.
func TestAnEarlierBuildCannotOpenTheStore(t *testing.T) {
	t.Parallel()
	for _, upgraded := range []bool{false, true} {
		n := newNode(t)
		if upgraded {
			n.copyFormat2("noted")
		}
		n.start("", hook(newApp(t, "sender").deliver("app")))
		n.accept("new")
		_, err := os.OpenFile(filepath.Join(n.StoreDir(), "HEAD"), os.O_RDWR|os.O_CREATE, 0o600) // as that build does first
		equal(t, "it would fail", err != nil, true)
	}
}
