package storetest

import (
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

// Await fails the test unless a channel is closed within a minute.
func (f *Fixture) Await(what string, changed <-chan struct{}) {
	f.Helper()
	select {
	case <-changed:
	case <-time.After(time.Minute):
		f.Fatalf("%s: no signal", what)
	}
}

// A worker that sleeps until its queue changes misses nothing, and those of other queues sleep on.
func queueSignals(f *Fixture) {
	ctx, nodes := f.Context(), f.nodes()
	worker := nodes[len(nodes)-1]
	idle := map[dedup.Queue]<-chan struct{}{}
	for _, queue := range []dedup.Queue{{Endpoint: "other", Destination: App.Destination}, {Endpoint: App.Endpoint, Destination: "other"}} {
		idle[queue] = worker.QueueChanged(queue)
	}
	wakes := func(what, id string, change func()) dedup.Lease {
		f.Helper()
		f.Equal("before "+what, Leased(worker.Take(9, true)), "[]")
		changed := worker.QueueChanged(App)
		change()
		f.Await(what, changed)
		leases := worker.Take(9, true)
		f.Equal("after "+what, Leased(leases), []string{id})
		return leases[0]
	}

	lease := wakes("an arrival", "a", func() { f.Add(Arrival("a", "env")) })
	f.Add(Arrival("b", "env"))
	f.Add(Arrival("c", "env"))
	lease = wakes("a release", "a", func() { f.OK(f.Release(ctx, lease.Event.Key(), lease.Event.Seq, lease.Ticket)) })
	lease = wakes("a failure", "a", func() { f.Answer(lease, 500, 0) })
	lease = wakes("a success ahead", "b", func() { f.Answer(lease, 204, 0) })
	f.Answer(lease, 500, time.Hour)
	lease = wakes("a discard ahead", "c", func() {
		f.OK(f.Discard(ctx, dedup.Query{IDs: []string{"b"}}, time.Now(), func(string) {}))
	})
	f.Answer(lease, 204, 0)
	lease = wakes("a replay", "c", func() { f.replay(lease.Event) })
	f.OK(f.SetPaused(ctx, App, true, time.Now()))
	f.Answer(lease, 500, 0)
	wakes("the end of a pause", "c", func() { f.OK(f.SetPaused(ctx, App, false, time.Now())) })

	for queue, changed := range idle {
		select {
		case <-changed:
			f.Errorf("%s was woken by the traffic of %s", queue, App)
		default:
		}
	}
	f.OK(worker.Store.Close())
	for _, changed := range idle {
		f.Await("closing", changed)
	}
}
