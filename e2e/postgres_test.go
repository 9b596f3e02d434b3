package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func startLinked(t *testing.T, dsn string, delay time.Duration, site string) (*node, *rig.Link) {
	link, err := rig.NewLink(dsn, delay)
	must(t, err)
	t.Cleanup(link.Close)
	return start(t, global("store postgres "+link.DSN), site), link
}

func TestFaultClusterGoesOnPastABlackholedNode(t *testing.T) {
	t.Parallel()
	dsn, a, laptop := newDatabase(t), startApp(t, "sender"), startApp(t, "developer")
	site := hook(a.deliver("app", "timeout 4s"))
	sick, link := startLinked(t, dsn, 0, site)
	healthy := []*node{start(t, global("store postgres "+dsn), site), start(t, global("store postgres "+dsn), site)}
	healthy[0].background("replay --follow --all --to " + laptop.address)

	// A slow app, so that the sick node has attempts in flight when it is cut off.
	a.set(func(http.ResponseWriter, *request) int {
		time.Sleep(100 * time.Millisecond)
		return http.StatusNoContent
	})
	ids := numbered("early_", 60)
	sick.accept(ids...)
	link.CutWhen(func(chunk []byte) (int, bool) { return len(chunk) / 2, bytes.Contains(chunk, []byte("env_contested")) })
	go sick.try(webhook{id: "contested"})
	eventually(t, "the link is cut", link.IsCut)
	a.set(always(http.StatusNoContent))

	for i, id := range append(numbered("late_", 40), "contested") {
		healthy[i%2].expect("202 accepted", webhook{id: id})
		ids = append(ids, id)
	}
	equal(t, "a page that follows an acknowledgement", len(healthy[1].events("after=0")), len(ids))
	healthy[0].awaitDrained()
	eventually(t, "the follower has them all", func() bool { return len(laptop.taken()) >= len(ids) })
	equal(t, "repeats at the follower", laptop.audit(ids), 0)
	equal(t, "a healthy node's store error", healthy[0].status().Store.Error, "")
	sick.awaitWarnings("Webhooks get 503")

	link.Mend()
	eventually(t, "the node is back", func() bool { return sick.try(webhook{id: "contested"}).String() == "200 duplicate" })
	if repeats := a.audit(ids); repeats > 16 {
		t.Errorf("%d repeats, with 16 in flight on the sick node", repeats)
	}
}

func TestCursorWaitsForAnEarlierCommit(t *testing.T) {
	t.Parallel()
	site := hook(startApp(t, "sender").deliver("app"))
	// The database ends a transaction whose node is silent for 3 s, and a slow machine may take longer.
	eventually(t, "the earlier transaction has committed", func() bool {
		dsn := newDatabase(t)
		slow, link := startLinked(t, dsn, 0, site)
		quick := start(t, global("store postgres "+dsn), site)
		quick.accept("first")
		link.CutWhen(func(chunk []byte) (int, bool) { return 0, bytes.Contains(chunk, []byte("env_second")) })
		answer := make(chan reply, 1)
		go func() { answer <- slow.try(webhook{id: "second"}) }()
		eventually(t, "the link is cut", link.IsCut)
		quick.accept("third")
		time.AfterFunc(300*time.Millisecond, link.Mend)
		var page []string
		for _, e := range quick.events("after=1") {
			page = append(page, e.ID)
		}
		if r := <-answer; r.status == http.StatusServiceUnavailable {
			return false
		}
		equal(t, "the page", fmt.Sprint(page), "[second third]")
		return true
	})
}

func TestNothingIsSentAfterACommandReturns(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"pause app", "discard --state pending", "erase --yes --envelope env_all"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			dsn, a := newDatabase(t), startApp(t, "sender")
			operator := start(t, global("store postgres "+dsn), hook(a.deliver("app", "rate 1/h")))
			for _, id := range numbered("evt_", 40) {
				operator.expect("202 accepted", webhook{id: id, body: payload(id, "envelope.completed", "env_all", 0)})
			}
			// The far node is granted a lease, and hears of it only after the command.
			operator.pause("app")
			far, link := startLinked(t, dsn, 0, hook(a.deliver("app")))
			far.status()
			eventually(t, "the far node has leases", func() bool {
				link.CutWhen(func(chunk []byte) (int, bool) { return len(chunk), isLease(chunk) })
				fetch(t, "POST", "http://"+operator.Admin+"/bonafide/resume?name=app", "")
				leased := rig.Until(5*time.Second, func() bool {
					leases, err := rig.Value[int](dsn, "SELECT count(*) FROM bonafide_leases")
					return err == nil && leases >= 16 && link.IsCut()
				})
				if !leased { // it asked just before the resume, and got nothing
					operator.pause("app")
					link.CutWhen(nil)
					link.Mend()
					far.status()
				}
				return leased
			})
			operator.cli(command)
			sent := len(a.seen(""))
			link.Mend()
			eventually(t, "the far node is done with its leases", func() bool {
				leases, err := rig.Value[int](dsn, "SELECT count(*) FROM bonafide_leases")
				return err == nil && leases == 0
			})
			equal(t, "requests after the command", len(a.seen(""))-sent, 0)
		})
	}
}

// isLease tells the request for a lease by two parameters in a row, each after its length: its queue's endpoint and destination.
func isLease(chunk []byte) bool {
	return bytes.Contains(chunk, []byte("\x07default\x00\x00\x00\x03app"))
}

func TestReadOnlyDatabaseIsReported(t *testing.T) {
	t.Parallel()
	dsn, a := newDatabase(t), startApp(t, "sender")
	n := start(t, global("store postgres "+dsn), hook(a.deliver("app")))
	n.accept("before")
	n.awaitDrained()
	database, err := rig.Value[string](dsn, "SELECT current_database()")
	must(t, err)
	must(t, rig.Exec(dsn, "ALTER DATABASE "+database+" SET default_transaction_read_only = on"))
	must(t, rig.Exec(dsn, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"))
	eventually(t, "the status says so", func() bool { return strings.Contains(n.warnings(), "read-only") })
	n.expect("503 unavailable", webhook{id: "during"})
	contains(t, "the check", n.fails("status --check"), "point the connection string at the primary")
	contains(t, "the metrics", n.admin("/metrics"), "bonafide_store_up 0")

	must(t, rig.Exec(dsn, "BEGIN READ WRITE; ALTER DATABASE "+database+" RESET ALL; COMMIT"))
	eventually(t, "it recovers", func() bool { return n.try(webhook{id: "during"}).status == http.StatusAccepted })
	a.await("during", 1)
	n.awaitNoProblem()
	n.cli("status --check")
}

func TestClusterThroughPgBouncer(t *testing.T) {
	t.Parallel()
	dsn, a := newDatabase(t), startApp(t, "sender")
	bouncer, pooled, err := sharedPostgres.StartBouncer(dsn, 4)
	must(t, err)
	t.Cleanup(bouncer.Kill)
	nodes := startCluster(t, pooled, hook(a.deliver("app", "ordered")))
	tr := startTraffic(t, senders, nodes...)
	tr.advance(t, 100)
	ids := tr.stop()
	nodes[0].awaitDrained()
	equal(t, "repeats", a.audit(ids), 0)
}
