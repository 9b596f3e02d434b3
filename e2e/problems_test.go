package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/notify"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/problem"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func (n *node) problem(kind problem.Kind) (p problem.Problem, holds bool) {
	problems := n.status().Problems
	i := slices.IndexFunc(problems, func(p problem.Problem) bool { return p.Kind == kind })
	if i < 0 {
		return p, false
	}
	return problems[i], true
}

func (n *node) awaitProblem(kind problem.Kind) (p problem.Problem) {
	n.t.Helper()
	eventually(n.t, "the status has "+string(kind), func() (holds bool) {
		p, holds = n.problem(kind)
		return holds
	})
	return p
}

func (n *node) awaitNoProblem() {
	n.t.Helper()
	eventually(n.t, "no problem is left", func() bool { return len(n.status().Problems) == 0 })
}

// expectTold waits for a problem, and checks that every face shows it.
func (n *node) expectTold(c *chat, kind problem.Kind, words ...string) {
	n.t.Helper()
	contains(n.t, "the message", c.await(kind, notify.Began), words...)
	n.awaitProblem(kind) // another node may have sent the message
	contains(n.t, "status --check", n.fails("status --check"), append(words, string(kind))...)
	contains(n.t, "metrics", n.admin("/metrics"), `kind="`+string(kind)+`"`)
}

func (n *node) expectCleared(c *chat, kind problem.Kind) {
	n.t.Helper()
	c.await(kind, notify.Cleared)
	n.awaitNoProblem()
	n.cli("status --check")
	equal(n.t, "messages of its beginning", len(c.told(kind, notify.Began)), 1)
}

// together runs a subtest beside all others. These spend their time waiting, so the limit on parallel tests is not for them.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	t.Parallel()
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func TestEachProblemIsToldAndClears(t *testing.T) {
	type scenario func(n *node, a *app, c *chat, serve func(site string))
	tests := map[string]func(*testing.T){}
	for name, play := range map[string]scenario{
		"an app that answers 500": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook(a.deliver("app")))
			a.set(always(500))
			n.accept(numbered("evt_", 10)...)
			n.expectTold(c, problem.DestinationFailing, "default/app", "500 Internal Server Error", "envelope.completed")
			equal(n.t, "its condition", n.status().Endpoints[0].Destinations[0].Condition, "failing")
			a.set(always(204))
			n.expectCleared(c, problem.DestinationFailing)
		},
		"a down app with nothing left waiting": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook(a.deliver("app")))
			a.down()
			n.accept("a", "b", "c")
			n.expectTold(c, problem.DestinationFailing, "has been down", "connection refused")
			n.cli("discard --all")
			n.expectCleared(c, problem.DestinationFailing)
		},
		"a pass-through app that is not listening": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook() + a.proxy())
			a.down()
			for _, id := range numbered("evt_", 10) {
				n.expect("502 failed", webhook{id: id})
			}
			n.expectTold(c, problem.DestinationFailing, "default/site", "connection refused")
			n.expectTold(c, problem.DeliveriesFailed, "failed deliver") // of as many as had come by then
			n.awaitWarnings("10 failed deliveries")
			a.up()
			n.cli("replay --state failed")
			n.expectCleared(c, problem.DeliveriesFailed)
		},
		"a wrong secret": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook(a.deliver("app")))
			for _, id := range numbered("evt_", 3) {
				n.expect("401 bad_signature", webhook{id: id, signers: "another"})
			}
			n.expectTold(c, problem.NothingVerifies, "3 requests since", "no signature matches")
			n.accept("a")
			n.expectCleared(c, problem.NothingVerifies)
		},
		"a wrong clock": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook(a.deliver("app")))
			for _, id := range numbered("evt_", 3) {
				n.expect("401 stale", webhook{id: id, timestamp: strconv.FormatInt(time.Now().Unix()+3600, 10)})
			}
			n.expectTold(c, problem.NothingVerifies, "clock")
			n.accept("a")
			n.expectCleared(c, problem.NothingVerifies)
		},
		"a filter that matches nothing": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook(a.deliver("app", "events invoice.*")))
			for _, id := range numbered("evt_", 20) {
				n.expect("202 ignored", webhook{id: id, body: payload(id, "<!channel> @everyone", "env", 0)})
			}
			n.expectTold(c, problem.FilterMatchesNone, "default/app", "20 events")
			lacks(n.t, "the message", fmt.Sprint(c.all()), "channel", "everyone", "customer-of")
			serve(hook(a.deliver("app", "events envelope.*")))
			n.expectCleared(c, problem.FilterMatchesNone)
		},
		"a type that cannot be read": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook("events envelope.*", a.deliver("app")))
			n.expect("202 ignored", webhook{id: "odd", body: `{"event_type":"envelope.completed"}`})
			n.expectTold(c, problem.TypeUnreadable, "type cannot be read")
			n.accept("a")
			n.expectCleared(c, problem.TypeUnreadable)
		},
		"silence": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook("expect_every 3s", a.deliver("app")))
			n.expectTold(c, problem.Silence, "expected every 3s")
			startTraffic(n.t, 1, n).pace.Store(int64(200 * time.Millisecond))
			c.await(problem.Silence, notify.Cleared) // it may rightly come back, if the machine holds the sender up
			n.awaitNoProblem()
		},
		"a 503 that is not the store's": func(n *node, a *app, c *chat, serve func(string)) {
			serve(hook())
			n.expect("503 unavailable", webhook{id: "a"})
			n.expectTold(c, problem.Unavailable, "no handler answered")
			serve(hook() + a.proxy())
			n.expect("204 delivered", webhook{id: "a"})
			n.expectCleared(c, problem.Unavailable)
		},
	} {
		tests[name] = func(t *testing.T) {
			n, c := newNode(t), startChat(t)
			play(n, startApp(t, "sender"), c, func(site string) {
				if n.Process == nil {
					n.start(global(c.option("1s")), site)
				} else {
					n.reload(global(c.option("1s")), site)
				}
			})
		}
	}
	together(t, tests)
}

// A backlog is as old as a backup says.
func TestAnOldBacklogIsTold(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, c := startApp(t, "sender"), startChat(t)
		a.set(always(500))
		n := start(t, global(store, c.option("1s"), "retention off"), hook(a.deliver("app", "retry_for 36500d")))
		write(t, filepath.Join(n.Dir, "backup"), agedBackup(t, 20*time.Minute))
		n.cli("restore backup")
		// The age is 20 minutes, and however long the test has taken.
		n.expectTold(c, problem.BacklogOld, "backlog of 1 event", "has waited 2")
		n.expectTold(c, problem.DestinationFailing, "has been failing an event for 2", "envelope.completed")
		a.set(always(204))
		n.expectCleared(c, problem.BacklogOld)
	})
}

// agedBackup has one event, which first failed so long ago.
func agedBackup(t *testing.T, age time.Duration) string {
	f := storetest.NewFixture(t, storetest.Backend{New: func(t *testing.T) func() dedup.Store {
		return func() dedup.Store {
			store, err := badgerstore.Open(t.Context(), badgerstore.Options{Dir: t.TempDir(), MinFreeDisk: func() int64 { return 0 }, Log: slog.New(slog.DiscardHandler)})
			must(t, err)
			return store
		}
	}})
	arrival := storetest.Arrival("old", "env")
	arrival.At = time.Now().Add(-age)
	f.Add(arrival)
	then := dedup.At(arrival.At)
	must(t, f.Record(f.Take(1, false)[0], dedup.Result{Attempt: dedup.Attempt{At: then, Status: 500}, RetryAt: then}))
	var saved strings.Builder
	must(t, backup.Write(t.Context(), f.Ledger, &saved))
	return saved.String()
}

func TestAStoreThatIsAwayIsToldAndStopsTheHeartbeat(t *testing.T) {
	test := func(t *testing.T, store string, comeBack func()) {
		a, c := newApp(t, "sender"), startChat(t)
		mailServer, mails := startMailServer(t)
		mail := block("notify smtp://"+mailServer+"/?from=gateway@example.com&to=ops@example.com&auth=None&encryption=None&usestarttls=no", "after 1s")
		n := start(t, global(store, c.option("1s"), mail, "heartbeat "+c.url+" 1s"), hook(a.deliver("app"))+"bonafide_ready /ready")
		ready := func() reply { return fetch(t, "GET", "http://"+n.Address+"/ready", "") }
		n.expect("503 unavailable", webhook{id: "a"})
		n.expectTold(c, problem.StoreUnavailable, "Webhooks get 503")
		eventually(t, "a mail tells it", func() bool { return strings.Contains(mails(), "Webhooks get 503") })
		contains(t, "the mail", mails(), "Subject: Webhooks on ")
		equal(t, "heartbeats", c.beats.Load(), 0)
		equal(t, "a probe", fmt.Sprint(ready().status, ready().body), "503")
		n.fails("ready")
		lacks(t, "status", n.admin("/bonafide/status"), `"pending"`)
		lacks(t, "metrics", n.admin("/metrics"), "caddy_bonafide_backlog")

		comeBack()
		n.expectCleared(c, problem.StoreUnavailable)
		n.accept("a")
		eventually(t, "heartbeats come", func() bool { return c.beats.Load() >= 2 })
		eventually(t, "a probe passes, though the app is down", func() bool { return ready().status == 200 })
		n.cli("ready")
		lacks(t, "the log and status", n.log()+n.admin("/bonafide/status"), notifyToken)
	}
	together(t, map[string]func(*testing.T){
		"badger": func(t *testing.T) {
			holder := start(t, "", hook("deliver app localhost:1"))
			holder.awaitOpen()
			test(t, "store badger "+holder.StoreDir(), func() { holder.Stop() })
		},
		"postgres": func(t *testing.T) {
			dsn := newDatabase(t)
			later := strings.Replace(dsn, "/db_", "/later_db_", 1)
			test(t, "store postgres "+later, func() {
				must(t, rig.Exec(dsn, "CREATE DATABASE "+regexp.MustCompile(`later_\w+`).FindString(later)))
			})
		},
	})
}

func TestANotificationThatCannotBeSent(t *testing.T) {
	t.Parallel()
	good, bad := startChat(t), startChat(t)
	bad.broken.Store(true)
	n := start(t, global(good.option("1s"), "notify {env.CHAT}"), hook("deliver app localhost:1"), "CHAT="+bad.url)
	output := n.fails("notify")
	contains(t, "the test", output, "Sent to notify 1 (http)", "Could not send to notify 2 (http)", "410")
	good.await("test", notify.Test)
	n.expectTold(good, problem.NotifyFailing, "notify 2", "410 Gone")
	lacks(t, "what was said", output+n.log()+n.admin("/bonafide/status")+fmt.Sprint(good.all()), notifyToken)
	bad.broken.Store(false)
	n.cli("notify")
	n.expectCleared(good, problem.NotifyFailing)

	n.reload("", hook("deliver app localhost:1"))
	contains(t, "with no URL", n.fails("notify"), "no notify URL")
}

func TestSeveralNodesSendOneMessage(t *testing.T) {
	t.Parallel()
	a, c := startApp(t, "sender"), startChat(t)
	globals, site := global("store postgres "+newDatabase(t), c.option("1s")), hook(a.deliver("app"))
	nodes := []*node{start(t, globals, site), start(t, globals, site), start(t, globals, site)}
	a.set(always(500))
	nodes[0].accept(numbered("evt_", 12)...)
	for _, n := range nodes {
		n.expectTold(c, problem.DestinationFailing)
	}
	a.set(always(204))
	for _, n := range nodes {
		n.expectCleared(c, problem.DestinationFailing)
	}
	equal(t, "messages", len(c.all()), 2)
}

// awaitStatisticsSaved has two requests refused for their method, and waits for each to be in the store. All that
// came before was due by the second of those saves. The node must trust this machine as a proxy.
func (n *node) awaitStatisticsSaved() {
	n.t.Helper()
	for _, address := range []string{"198.51.100.1", "198.51.100.2"} {
		n.expect("405 wrong_method", webhook{id: "scan", method: http.MethodGet, headers: []string{"X-Forwarded-For: " + address}})
		eventually(n.t, "a refusal is saved", func() bool { return strings.Contains(n.admin("/bonafide/backup"), address) })
	}
}

func TestProblemsRefusalsAndTrafficSurviveAKill(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, c := startApp(t, "sender"), startChat(t)
		globals := block("servers", "trusted_proxies static 127.0.0.1/32") + global(store, c.option("1s"))
		n := start(t, globals, hook(a.deliver("app"))+basicAuth(t)+"bonafide_inspector /ops")
		n.accept(numbered("evt_", 7)...)
		for _, id := range numbered("wrong_", 3) {
			n.expect("401 bad_signature", webhook{id: id, signers: "another", headers: []string{"X-Forwarded-For: 192.0.2.7"}})
		}
		for range 150 {
			n.expect("405 wrong_method", webhook{id: "scan", method: http.MethodGet})
		}
		n.expectTold(c, problem.NothingVerifies)
		before, _ := n.problem(problem.NothingVerifies)
		n.awaitStatisticsSaved()
		n.Kill()
		n.restart()

		after, holds := n.problem(problem.NothingVerifies)
		equal(t, "the problem", fmt.Sprint(holds, after.Since, after.Count), fmt.Sprint(true, before.Since, 3))
		var groups []string
		for _, r := range n.status().Refusals {
			groups = append(groups, fmt.Sprint(r.Outcome, " ", r.Count, " ", r.Remote, " ", r.FirstAt.Before(r.At)))
		}
		equal(t, "refusals", fmt.Sprint(groups), "[wrong_method 152 198.51.100.2 true bad_signature 3 192.0.2.7 true]")
		contains(t, "the overview", fetch(t, "GET", "http://"+n.Address+"/ops/", "", "Authorization", credentials).body, `">7</a></dd>`, "verified none")
		n.accept("a")
		n.expectCleared(c, problem.NothingVerifies)
	})
}

func TestForwardedHeadersNeedATrustedProxy(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app")))
	for i, want := range []string{"http " + n.Address, "https public.example"} {
		id := fmt.Sprint("evt_", i)
		n.expect("202 accepted", webhook{id: id, headers: []string{"X-Forwarded-Proto: https", "X-Forwarded-Host: public.example"}})
		got := a.await(id, 1).Header
		equal(t, "what the app is told", got.Get("X-Forwarded-Proto")+" "+got.Get("X-Forwarded-Host"), want)
		n.reload(block("servers", "trusted_proxies static 127.0.0.1/32"), hook(a.deliver("app")))
	}
}

// An app that fails now and then, a forgery between events and a deploy are all in a day's work.
func TestHealthyTrafficSendsNothing(t *testing.T) {
	test := func(site func(*app) string) func(*testing.T) {
		return func(t *testing.T) {
			a, c := startApp(t, "sender"), startChat(t)
			a.set(flaky())
			n := start(t, global(c.option("8s")), site(a))
			tr := startTraffic(t, 2, n)
			tr.pace.Store(int64(100 * time.Millisecond))
			for range 10 {
				tr.advance(t, 1)
				n.expect("401 bad_signature", webhook{id: "forged", signers: "thief"})
				time.Sleep(time.Second)
			}
			equal(t, "messages", fmt.Sprint(c.all()), "[]")

			// The deploy lasts until the gateway has seen it, which is well within the default wait.
			n.reload(global("notify "+c.url), site(a))
			a.down()
			n.awaitOutput(`"kind":"` + string(problem.DestinationFailing))
			a.set(always(204))
			a.up()
			n.awaitNoProblem()
			equal(t, "messages after the deploy", fmt.Sprint(c.all()), "[]")
		}
	}
	together(t, map[string]func(*testing.T){
		"inbox":        test(func(a *app) string { return hook(a.deliver("app")) }),
		"pass-through": test(func(a *app) string { return hook() + a.proxy() }),
	})
}

func TestReadyNeverAcknowledgesAWebhook(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	start(t, "", "bonafide_ready\n"+hook()+a.proxy()).expect("204 delivered", webhook{id: "a"})
}
