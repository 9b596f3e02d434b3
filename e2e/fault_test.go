package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
)

var (
	faultSeed   = flag.Uint64("fault.seed", 1, "seed of the fault tests")
	faultRounds = flag.Int("fault.rounds", 4, "faults that each looping fault test injects")
)

// flaky fails one request in ten, at random.
func flaky() behaviour {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(*faultSeed, 1))
	return func(http.ResponseWriter, *request) int {
		mu.Lock()
		defer mu.Unlock()
		if n := random.IntN(30); n < 3 {
			return []int{500, 404, 503}[n]
		}
		return 204
	}
}

const (
	senders     = 8
	concurrency = 4
)

// underFaults runs each form under traffic and a flaky app, with a fault that stops the gateway at random moments.
// Only a crash may repeat anything, and then only what was in flight.
func underFaults(t *testing.T, crashes bool, fault func(n *node, reload func())) {
	t.Parallel()
	for _, form := range []string{"pass-through", "inbox"} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			a := startApp(t, "sender")
			a.set(flaky())
			site := func(round int) string {
				tolerance := fmt.Sprintf("tolerance %dm", 5+round)
				if form == "inbox" {
					return hook(tolerance, a.deliver("app", fmt.Sprint("concurrency ", concurrency), "header Run {env.RUN}"))
				}
				return hook(tolerance) + "request_header Run {env.RUN}\n" + a.proxy()
			}
			n, random := start(t, "", site(0), "RUN=0"), rand.New(rand.NewPCG(*faultSeed, 2))
			tr := startTraffic(t, senders, n)
			for round := range *faultRounds {
				tr.advance(t, 1+random.IntN(200))
				fault(n, func() { n.reload("", site(round+1)) })
				n.Env = append(n.Env, fmt.Sprint("RUN=", round+1))
				n.restart()
			}
			ids := tr.stop()
			a.set(always(204))
			n.awaitDrained()
			// A sender never repeats what was acknowledged, so only these copies show that the gateway remembers it.
			requests := len(a.seen(""))
			n.load("evt_", len(ids))
			n.awaitDrained()
			equal(t, "copies of acknowledged events that reached the app", len(a.seen(""))-requests, 0)
			a.audit(ids)
			expectOneSuccessOnRecord(n)
			for run, repeats := range repeatsByRun(a) {
				if !crashes {
					t.Errorf("%d deliveries of run %s were repeated after a graceful stop", repeats, run)
				}
				// In pass-through it is the senders that bound what is in flight.
				if form == "inbox" && repeats > concurrency {
					t.Errorf("%d deliveries of run %s were repeated, with %d in flight", repeats, run, concurrency)
				}
			}
			equal(t, "genuine requests refused", form == "inbox" && tr.refused.Load() > 0, false)
			lacks(t, "warnings", n.warnings(), "damaged")
		})
	}
}

// expectOneSuccessOnRecord fails if an event was sent again after its success had been recorded.
func expectOneSuccessOnRecord(n *node) {
	n.t.Helper()
	for _, e := range n.events("") {
		successes := 0
		for _, attempt := range e.Deliveries[0].Attempts {
			if attempt.Status/100 == 2 {
				successes++
			}
		}
		equal(n.t, "successes on record for "+e.ID, successes, 1)
	}
}

// repeatsByRun counts the deliveries that were made again, by the run of the gateway that made them first.
// A bound on their sum would let one crash repeat what all may. It fails if a run repeated its own delivery.
func repeatsByRun(a *app) map[string]int {
	repeats, lastRun := map[string]int{}, map[string]string{}
	for _, r := range a.seen("") {
		if r.status/100 != 2 {
			continue
		}
		run := r.Header.Get("Run")
		earlier, taken := lastRun[r.id]
		if taken {
			repeats[earlier]++
		}
		if taken && earlier == run {
			a.t.Errorf("run %s delivered %s twice", run, r.id)
		}
		lastRun[r.id] = run
	}
	return repeats
}

func TestFaultKill9(t *testing.T) {
	underFaults(t, true, func(n *node, reload func()) {
		reload()
		n.Kill()
	})
}

func TestFaultReloadStormsAndShutdowns(t *testing.T) {
	underFaults(t, false, func(n *node, reload func()) {
		for range 4 {
			reload()
		}
		equal(n.t, "exit status", n.Stop(), 0)
	})
}
