package storetest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// nodes returns the fixture and, if its store can be shared, two more on it.
func (f *Fixture) nodes() []*Fixture {
	if !f.backend.Shared {
		return []*Fixture{f}
	}
	return []*Fixture{f, f.Node(), f.Node()}
}

// A cursor that stays behind the settled head sees every event once, whatever order they commit in.
func cursorMissesNothing(f *Fixture) {
	const senders, each = 6, 50
	var (
		sending sync.WaitGroup
		done    atomic.Int64
	)
	nodes := f.nodes()
	for sender := range senders {
		sending.Go(func() {
			defer done.Add(1)
			for i := range each {
				if _, err := nodes[sender%len(nodes)].Accept(f.Context(), Arrival(fmt.Sprint(sender, "_", i), ""), nil); err != nil {
					f.Error(err)
				}
			}
		})
	}
	defer sending.Wait()
	seen, cursor := 0, uint64(0)
	for finished := false; !finished; time.Sleep(time.Millisecond) {
		finished = done.Load() == senders
		head, err := f.Head(f.Context())
		f.OK(err)
		if head.Settled > cursor {
			seen += len(f.Find(dedup.Query{After: cursor, Before: head.Settled + 1}))
			cursor = head.Settled
		}
	}
	f.Equal("events seen", seen, senders*each)
}

// While events arrive out of order and workers race, an envelope never has two in flight, and none is left behind.
func orderedUnderContention(f *Fixture) {
	const events = 120
	var (
		workers   sync.WaitGroup
		inFlight  sync.Map
		delivered atomic.Int64
	)
	nodes, deadline := f.nodes(), time.Now().Add(time.Minute)
	for worker := range 6 {
		node := nodes[worker%len(nodes)]
		workers.Go(func() {
			for delivered.Load() < events && time.Now().Before(deadline) && !f.Failed() {
				leases := node.Take(2, true)
				for _, lease := range leases {
					if other, busy := inFlight.LoadOrStore(lease.Event.Envelope, lease.Event.ID); busy {
						f.Errorf("%s was leased while %s was in flight", lease.Event.ID, other)
					}
				}
				time.Sleep(2 * time.Millisecond)
				for _, lease := range leases {
					inFlight.Delete(lease.Event.Envelope)
					node.Answer(lease, 204, 0)
					delivered.Add(1)
				}
			}
		})
	}
	random := rand.New(rand.NewPCG(3, 4))
	for i := range events {
		a := Arrival(fmt.Sprint(i), fmt.Sprint("env_", random.IntN(4)))
		a.Facts.CreatedAt = time.Unix(1_800_000_000+random.Int64N(1000), 0)
		nodes[i%len(nodes)].Add(a)
	}
	workers.Wait()
	f.Equal("delivered", delivered.Load(), events)
}

func anyTextRoundTrips(f *Fixture) {
	pieces := []string{"\x00", "\xff", "\xef\xbf", "\ufffd", "00", "ff", `\`, `"`, "'", "%s", "{,}", "NULL", " ", "ש"}
	random, seen := rand.New(rand.NewPCG(5, 6)), map[string]bool{}
	for range 40 {
		var built strings.Builder
		for range 1 + random.IntN(4) {
			built.WriteString(pieces[random.IntN(len(pieces))])
		}
		text := built.String()
		if seen[text] {
			continue
		}
		seen[text] = true
		a := Arrival(text, text)
		a.Facts.Type = text
		a.Facts.Status = text
		a.SignedBy = []string{text}
		f.Equal("a new id", f.Add(a), dedup.Scheduled)
		f.OK(f.Record(f.Take(1, true)[0], dedup.Result{Attempt: dedup.Attempt{Error: text}}))
		found := f.Find(dedup.Query{IDs: []string{text}, Envelope: text, Types: event.Patterns{"=" + text}, SoleSigner: text})
		f.Equal(fmt.Sprintf("found by %q", text), len(found), 1)
		e := found[0]
		for _, got := range []string{e.ID, e.Type, e.Envelope, e.EnvelopeStatus, e.SignedBy[0], e.Deliveries[0].Attempts[0].Error} {
			f.Equal("stored text", []byte(got), []byte(text))
		}
	}
}

// A command on one node stops a lease that is on its way to a worker on another.
func commandsWithdrawLeases(f *Fixture) {
	ctx, nodes := f.Context(), f.nodes()
	operator, err := dedup.NewLedger(ctx, f.Store, seal.Keys{})
	f.OK(err)
	worker := operator
	if f.backend.Shared {
		worker = nodes[1].Ledger
	}
	for _, id := range []string{"discarded", "erased", "paused"} {
		f.Add(Arrival(id, ""))
	}
	asked := time.Now()
	leases := f.Take(3, false)

	f.OK(operator.Discard(ctx, dedup.Query{IDs: []string{"discarded"}}, time.Now(), func(string) {}))
	f.is("after discard", worker.Confirm(ctx, leases[0], asked), dedup.ErrWithdrawn)
	f.OK(worker.Confirm(ctx, leases[1], asked))

	asked = time.Now()
	f.OK(operator.Erase(ctx, []uint64{leases[1].Event.Seq}, time.Now()))
	f.is("after erase", worker.Confirm(ctx, leases[1], asked), dedup.ErrWithdrawn)

	asked = time.Now()
	f.OK(operator.SetPaused(ctx, App, true, time.Now()))
	f.is("after pause", worker.Confirm(ctx, leases[2], asked), dedup.ErrWithdrawn)
}
