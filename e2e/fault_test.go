package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"testing"
)

var (
	faultSeed   = flag.Uint64("fault.seed", 1, "seed of the fault tests")
	faultRounds = flag.Int("fault.rounds", 8, "faults that each looping fault test injects")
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
func underFaults(t *testing.T, repeatsPerRound func(inFlight int) int, fault func(n *node, reload func())) {
	t.Parallel()
	for form, inFlight := range map[string]int{"pass-through": senders, "inbox": concurrency} {
		t.Run(form, func(t *testing.T) {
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
			// Senders alone can repeat no more than are in flight, so they also send a copy of everything.
			requests := len(a.seen(""))
			n.load("evt_", len(ids))
			n.awaitDrained()
			equal(t, "copies of acknowledged events that reached the app", len(a.seen(""))-requests, 0)
			a.audit(ids)
			for run, repeats := range repeatsByRun(a) {
				most := repeatsPerRound(inFlight)
				if run == strconv.Itoa(*faultRounds) {
					most = 0 // no fault ended it
				}
				if repeats > most {
					t.Errorf("%d deliveries of run %s were repeated, and at most %d may be", repeats, run, most)
				}
			}
			equal(t, "genuine requests refused", form == "inbox" && tr.refused.Load() > 0, false)
			lacks(t, "warnings", n.warnings(), "damaged")
		})
	}
}

// repeatsByRun counts the deliveries that were made again, by the run of the gateway that made them first.
// A bound on their sum would let one crash repeat what eight may.
func repeatsByRun(a *app) map[string]int {
	repeats, lastRun := map[string]int{}, map[string]string{}
	for _, r := range a.seen("") {
		if r.status/100 != 2 {
			continue
		}
		if run, taken := lastRun[r.id]; taken {
			repeats[run]++
		}
		lastRun[r.id] = r.Header.Get("Run")
	}
	return repeats
}

func TestFaultKill9(t *testing.T) {
	underFaults(t, func(inFlight int) int { return inFlight }, func(n *node, reload func()) {
		reload()
		n.Kill()
	})
}

func TestFaultReloadStormsAndShutdowns(t *testing.T) {
	underFaults(t, func(int) int { return 0 }, func(n *node, reload func()) {
		for range 4 {
			reload()
		}
		equal(n.t, "exit status", n.Stop(), 0)
	})
}
