package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func (n *node) accept(ids ...string) {
	n.t.Helper()
	for _, id := range ids {
		n.expect("202 accepted", webhook{id: id})
	}
}

func numbered(prefix string, count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

func TestInboxRetriesGivesUpAndRevives(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, other, copied := startApp(t, "app"), startApp(t, "sender"), make(chan struct{})
		a.set(func(w http.ResponseWriter, r *request) int {
			switch r.id + r.Header.Get("Bonafide-Attempt") {
			case "patient1":
				<-copied
				w.Header().Set("Retry-After", "2")
				return 429
			case "patient2":
				return 204
			case "doomed1":
				w.Header().Set("Location", "http://"+other.address+"/elsewhere")
				return 307
			}
			return 500
		})
		site := func(retryFor string) string {
			return hook("tolerance 2h", a.deliver("app", "retry_for "+retryFor, "app_secret {env.APP_SECRET}"), other.deliver("other"))
		}
		n := start(t, global(store), site("1h"))
		old := fmt.Sprint(time.Now().Add(-time.Hour).Unix())
		n.expect("202 accepted", webhook{id: "patient", timestamp: old, target: hookPath + "/alias?q=1"})
		n.expect("202 duplicate", webhook{id: "patient"})
		close(copied)
		n.accept("doomed", "operator")

		first, second := a.await("patient", 1), a.await("patient", 2)
		equal(t, "Retry-After is honoured", second.at.Sub(first.at) >= 2*time.Second, true)
		equal(t, "the request", fmt.Sprint(second.verified, second.Host, second.RequestURI, second.Header["Content-Type"]),
			fmt.Sprint(true, n.Address, hookPath+"/alias?q=1", []string{"application/json"}))
		// Their time runs out only once they have been retried.
		a.await("doomed", 1)
		n.reload(global(store), site("1ms"))
		attempts := n.awaitState("doomed", "failed").Deliveries[0].Attempts
		equal(t, "what was recorded", attempts[0].Location+" "+attempts[1].Response, "http://"+other.address+"/elsewhere the app's complaint")
		n.awaitState("operator", "failed")
		contains(t, "warnings", n.warnings(), "default/app has 2 failed deliveries")

		a.set(always(204))
		n.accept("doomed")
		n.awaitState("doomed", "delivered")
		contains(t, "replay", n.cli("replay --state failed"), "delivered  operator")
		n.expect("200 duplicate", webhook{id: "operator"})
		equal(t, "repeats at the healthy destination", other.audit([]string{"patient", "doomed", "operator"}), 0)
	})
}

func TestOutageIsProbedThenDrained(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, healthy, ids := startApp(t, "sender"), startApp(t, "sender"), numbered("evt_", 60)
		a.set(always(503))
		n := start(t, "debug\n"+global(store), hook(a.deliver("app", "concurrency 32"), healthy.deliver("healthy"), newApp(t, "sender").deliver("brief", "retry_for 2s")))
		n.accept(ids...)
		eventually(t, "the other destination has them all", func() bool { return len(healthy.taken()) == len(ids) })
		eventually(t, "the brief one has given up on them all", func() bool { return n.status().Endpoints[0].Destinations[2].Failed == len(ids) })
		n.awaitWarnings("default/app has been down")

		began := time.Now()
		before := len(a.seen(""))
		a.await("", before+4)
		probes, took := a.seen("")[before:], time.Since(began)
		// One a second, and one or two that were already on their way.
		if len(probes) > 3+int(took/time.Second) || probes[2].id == probes[3].id {
			t.Fatalf("%d probes in %s, the third for %s and the fourth for %s", len(probes), took, probes[2].id, probes[3].id)
		}
		a.set(always(204))
		n.awaitDrained()
		equal(t, "repeats", a.audit(ids), 0)
		n.awaitOutput("bonafide_destination_down", "bonafide_delivery_failed", "bonafide_destination_up")
	})
}

func TestFailingEventsLeaveRoomForHealthyOnes(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, release := startApp(t, "sender"), make(chan struct{})
		defer close(release)
		var stuck atomic.Int64
		a.set(func(_ http.ResponseWriter, r *request) int {
			if strings.HasPrefix(r.id, "healthy") {
				return 204
			}
			if r.Header.Get("Bonafide-Attempt") != "1" {
				stuck.Add(1)
				<-release
			}
			return 500
		})
		n := start(t, global(store), hook(a.deliver("app", "concurrency 4", "timeout 10m")))
		n.accept(numbered("poison", 60)...)
		eventually(t, "retries fill their slots", func() bool { return stuck.Load() >= 3 })
		n.accept(numbered("healthy", 20)...)
		eventually(t, "the healthy ones are through", func() bool { return len(a.taken()) == 20 })
		equal(t, "slots that failing events hold", stuck.Load(), 3)
	})
}

func TestOrderedRateAndPause(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, limited, otherEnvelope := startApp(t, "sender"), startApp(t, "sender"), make(chan struct{})
		a.set(func(_ http.ResponseWriter, r *request) int {
			switch r.id + r.Header.Get("Bonafide-Attempt") {
			case "a21": // so this passes only if envelopes go in parallel
				<-otherEnvelope
				return 500
			case "b11":
				close(otherEnvelope)
			}
			return 204
		})
		n := start(t, global(store), hook(a.deliver("app", "ordered"), limited.deliver("limited", "rate 4/1s")))
		send := func(ids ...string) {
			for _, id := range ids {
				n.expect("202 accepted", webhook{id: id, body: payload(id, "recipient.signed", id[:1], int(id[1]-'0'))})
			}
		}
		n.pause("app")
		n.pause("default/limited")
		send("a4", "a2", "a3", "b1")
		n.Kill()
		n.restart()
		contains(t, "warnings", n.warnings(), "default/app is paused, with 4 events waiting")
		equal(t, "sent while paused", len(a.seen("")), 0)
		n.resume("app")
		resumed := time.Now()
		n.resume("limited")
		n.awaitDrained()
		send("a1", "a5")
		n.awaitDrained()

		order := ""
		for _, r := range a.seen("") {
			if r.id[0] == 'a' {
				order += r.id + r.Header.Get("Bonafide-Superseded") + " "
			}
		}
		equal(t, "order", order, "a2 a2 a3 a4 a1true a5 ")
		equal(t, "the rate holds", limited.seen("")[3].at.Sub(resumed) > 700*time.Millisecond, true)
	})
}

func TestDestinationsOfEveryKind(t *testing.T) {
	t.Parallel()
	must(t, rig.Need("php-cgi"))
	dir, err := os.MkdirTemp("", "sock") // short enough for a socket
	must(t, err)
	defer os.RemoveAll(dir)
	socket, err := net.Listen("unix", filepath.Join(dir, "app.sock"))
	must(t, err)
	viaSocket, viaURL, left, right := newApp(t, "sender").serve(socket), startApp(t, "sender"), startApp(t, "sender"), startApp(t, "sender")

	write(t, filepath.Join(dir, "index.php"), `<?php file_put_contents(__DIR__."/".$_SERVER["HTTP_WEBHOOK_ID"], file_get_contents("php://input"));`)
	fastCGI := rig.FreeAddress()
	php, err := rig.Start(rig.Command(dir, nil, "php-cgi", "-b", fastCGI), fastCGI)
	must(t, err)
	defer php.Kill()

	n := start(t, "", hook(
		"deliver socket unix/"+socket.Addr().String()+" {\nevents recipient.*\n}",
		"deliver url http://u:pw@"+viaURL.address+"/in?token=1 {\nwhen {http.bonafide.envelope.id} == 'env_b' && !{http.bonafide.test_mode}\n}",
		"deliver pair {\nroute {\nrewrite * /{http.bonafide.id}\nreverse_proxy "+left.address+" "+right.address+" {\nlb_policy round_robin\n}\n}\n}",
		"deliver php {\nroute {\nroot * "+dir+"\nphp_fastcgi "+fastCGI+"\n}\n}",
	))
	n.accept("a", "b")
	n.expect("202 accepted", webhook{id: "c", body: payload("c", "recipient.sent", "env_c", 0)})
	n.awaitDrained()
	equal(t, "over the socket", fmt.Sprint(viaSocket.taken(), viaSocket.seen("")[0].RequestURI), fmt.Sprint([]string{"c"}, hookPath))
	user, _, _ := viaURL.seen("")[0].BasicAuth()
	equal(t, "at the URL", fmt.Sprint(viaURL.taken(), viaURL.seen("")[0].RequestURI, user), "[b]/in?token=1u")
	equal(t, "spread over the pair", len(left.taken())*len(right.taken()), 2)
	equal(t, "rewritten", left.seen("")[0].RequestURI, "/"+left.taken()[0])
	equal(t, "through FastCGI", read(t, filepath.Join(dir, "a")), bodyOf("a"))
	lacks(t, "status", n.cli("status"), "pw@", "token")

	n.cli("replay a b")
	n.cli("replay a --destination socket")
	equal(t, "replays follow the filters unless told", fmt.Sprint(viaURL.taken(), viaSocket.taken()), "[b b] [c a]")
}

func TestConfigChangesLoseNothing(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		dead, moved, trap := newApp(t, "sender"), startApp(t, "sender"), startApp(t, "sender")
		n := start(t, global(store), hook()+moved.proxy())
		n.expect("204 delivered", webhook{id: "passed"})
		n.reload(global(store), hook(dead.deliver("app")))
		n.expect("200 duplicate", webhook{id: "passed"})
		n.accept("a", "b")

		// Apps start in no set order, so some of these fail after the gateway's own Start.
		for range 6 {
			taken := hook(trap.deliver("app")) + "}\nhttp://:" + rig.Port(trap.address) + " {"
			contains(t, "a reload on a taken port", fmt.Sprint(n.tryReload(global(store), taken)), "address already in use")
		}
		contains(t, "a change of store", fmt.Sprint(n.tryReload(global("store badger elsewhere"), hook(trap.deliver("app")))), "backlog of 2 events")
		n.accept("c")

		n.reload(global(store), hook()+moved.proxy())
		contains(t, "without deliver", n.warnings(), "default/app was removed from the config, and its backlog of 3 events is kept")
		n.reload(global(store), hook("name renamed")+moved.proxy())
		contains(t, "without the endpoint", n.warnings(), "default/app was removed")
		n.cli("discard c")
		n.reload(global(store), hook(moved.deliver("app")))
		n.awaitDrained()
		equal(t, "repeats", moved.audit([]string{"passed", "a", "b"}), 0)
		equal(t, "sent after a discard, or under a config that failed", len(moved.seen("c"))+len(trap.seen("")), 0)

		n.reload(global("store badger elsewhere"), hook(moved.deliver("app")))
		n.accept("passed")
	})
}

func TestShutdownUsesNoAttempt(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(func(_ http.ResponseWriter, r *request) int {
		if r.id == "slow" {
			time.Sleep(time.Second)
			return 204
		}
		<-r.Context().Done()
		return 0
	})
	n := start(t, "", hook(a.deliver("app", "timeout 10m")))
	n.accept("hung", "slow")
	a.await("", 2)
	equal(t, "exit status", n.Stop(), 0)
	a.set(always(204))
	n.restart()
	n.awaitDrained()
	equal(t, "the hung one's attempt", a.seen("hung")[1].Header.Get("Bonafide-Attempt"), "1")
	equal(t, "requests for the slow one", len(a.seen("slow")), 1)
}

func TestChangeOfStoreUnderTrafficStrandsNothing(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	site := hook(a.deliver("app"))
	n := start(t, "", site)
	tr := startTraffic(t, 2, n)
	for i := range 4 {
		tr.advance(t, 20)
		eventually(t, "a reload finds no backlog", func() bool { return n.tryReload(global(fmt.Sprint("store badger store", i)), site) == nil })
	}
	ids := tr.stop()
	n.awaitDrained()
	a.audit(ids)
}
