package storetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// listsAsModel compares random queries with a filter over all events. There are
// enough events that a store has some in every one of its layers.
func listsAsModel(f *Fixture) {
	const events = 2500
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now().Add(-time.Hour)
	pick := func(prefix string, n int) string { return fmt.Sprint(prefix, random.IntN(n)) }
	var adding sync.WaitGroup
	for i := range events {
		a := Arrival(fmt.Sprint("evt_", i), pick("env_", 300))
		a.Key.Endpoint = []string{"default", "other"}[random.IntN(2)]
		a.Facts.Type = pick("type.", 4)
		a.Facts.ExternalID = pick("customer_", 7)
		a.At = start.Add(time.Duration(i+random.IntN(50)) * time.Second)
		a.Facts.Mode = []event.Mode{event.Either, event.Live, event.Test}[random.IntN(3)]
		a.SignedBy = []string{"aaaaaaaa", "bbbbbbbb"}[random.IntN(2):]
		destinations := []string{App.Destination, "crm"}[random.IntN(3):]
		adding.Go(func() {
			if _, err := f.Accept(f.Context(), a, destinations); err != nil {
				f.Error(err)
			}
		})
		if i%100 == 99 {
			adding.Wait()
		}
	}
	for _, lease := range f.Take(90, false) {
		f.Answer(lease, []int{204, 500}[random.IntN(2)], []time.Duration{-1, time.Hour}[random.IntN(2)])
	}
	f.OK(f.Erase(f.Context(), f.seqs("evt_2", "evt_500", "evt_2000"), time.Now()))
	all, externalIDs := f.Find(dedup.Query{}), map[uint64]string{}
	f.Equal("events", len(all), events)
	for _, e := range all {
		externalIDs[e.Seq], _ = f.ExternalID(e)
	}

	matched := 0
	for range 200 {
		q := dedup.Query{NewestFirst: random.IntN(2) == 0, Limit: 1 + random.IntN(400)}
		externalID := ""
		sometimes := func() bool { return random.IntN(8) == 0 }
		eventType, state := pick("type.", 5), dedup.States[random.IntN(len(dedup.States))]
		for _, narrow := range []func(){
			func() { q.Envelope = pick("env_", 310) },
			func() { externalID = pick("customer_", 8); q.Indexes = f.Indexes(externalID) },
			func() {
				q.Types = event.Patterns{eventType, []string{"type.[12]", "t?pe.3", "*.0", "type", `type\.[^0-2]`}[random.IntN(5)]}
			},
			func() { q.States = []dedup.State{state, dedup.Pending}[:1+random.IntN(2)] },
			func() { q.Endpoint = "default" },
			func() {
				q.Endpoint = App.Endpoint
				q.Destination = App.Destination
				q.States = []dedup.State{dedup.Pending}
			},
			func() { q.Destination = []string{App.Destination, "crm"}[random.IntN(2)] },
			func() { q.Mode = []event.Mode{event.Live, event.Test}[random.IntN(2)] },
			func() { q.Answers = []dedup.Answers{"500", "5xx", "2xx", "404", dedup.NoAnswer}[random.IntN(5)] },
			func() { q.SoleSigner = "bbbbbbbb" },
			func() { q.Finished = random.IntN(2) == 0; q.Unfinished = !q.Finished },
			func() { q.Payloads = []dedup.PayloadState{dedup.PayloadErased, dedup.PayloadHeld}[:1+random.IntN(2)] },
			func() { q.Since = dedup.At(start.Add(time.Duration(random.IntN(2600)) * time.Second)) },
			func() { q.Until = dedup.At(start.Add(time.Duration(random.IntN(2600)) * time.Second)) },
			func() { q.After = random.Uint64N(events) },
			func() { q.Before = random.Uint64N(events + 9) },
		} {
			if sometimes() {
				narrow()
			}
		}
		if random.IntN(16) == 0 {
			for range 1 + random.IntN(600) { // which may be more than a page
				q.Seqs = append(q.Seqs, random.Uint64N(events+9))
			}
		}
		if random.IntN(16) == 0 {
			q.IDs = []string{pick("evt_", events), pick("evt_", events), "absent"}
		}
		want := slices.DeleteFunc(slices.Clone(all), func(e *dedup.Event) bool {
			return !q.Matches(e) || (externalID != "" && externalIDs[e.Seq] != externalID)
		})
		if q.NewestFirst {
			slices.Reverse(want)
		}
		if len(want) > 0 {
			matched++
		}
		f.Equal(fmt.Sprintf("%+v", q), idsOf(f.Find(q)), idsOf(want[:min(len(want), q.Limit)]))
		q.Limit = 0
		count, err := f.Count(f.Context(), q)
		f.OK(err)
		f.Equal(fmt.Sprintf("the count of %+v", q), count, len(want))
	}

	f.Equal("most queries match something", matched > 100, true)
	head, err := f.Head(f.Context())
	f.OK(err)
	f.Equal("the head is at the last event", head.Last >= all[events-1].Seq && head.Settled == head.Last, true)
	want := dedup.NewTotals()
	for _, e := range all {
		want.Count(e, +1)
	}
	totals, err := f.Totals(f.Context())
	f.OK(err)
	f.Equal("totals", totals, want)
}

// An id's life, as callers on any node must see it.
type idState struct {
	stored          dedup.State // "" if it is not stored
	claimed, leased bool
}

type operation struct{ kind, id string }

var idModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		byID := map[string][]porcupine.Operation{}
		for _, op := range history {
			byID[op.Input.(operation).id] = append(byID[op.Input.(operation).id], op)
		}
		for _, part := range byID {
			parts = append(parts, part)
		}
		return parts
	},
	Init: func() any { return idState{} },
	Step: func(state, input, output any) (bool, any) {
		s := state.(idState)
		switch input.(operation).kind {
		case "accept":
			verdict := map[dedup.State]dedup.Verdict{"": dedup.Scheduled, dedup.Failed: dedup.Scheduled, dedup.Pending: dedup.Waiting, dedup.Delivered: dedup.Done}[s.stored]
			if verdict == dedup.Scheduled {
				s.stored = dedup.Pending
			}
			return output == verdict, s
		case "lease":
			return s.stored == dedup.Pending && !s.leased, idState{stored: s.stored, leased: true}
		case "claim":
			if output == "busy" {
				return s.claimed, s
			}
			return !s.claimed && output == s.stored, idState{stored: s.stored, claimed: true}
		default: // the end of a claim or a lease, with the state that it left
			return s.claimed || s.leased, idState{stored: output.(dedup.State)}
		}
	},
}

// linearizable records what concurrent senders and workers see, and has porcupine find an order that explains it.
func linearizable(f *Fixture) {
	var (
		mu      sync.Mutex
		history []porcupine.Operation
		clients sync.WaitGroup
	)
	begin, nodes := time.Now(), f.nodes()
	for client := range 9 {
		node, random := nodes[client/3%len(nodes)], rand.New(rand.NewPCG(uint64(client), 7))
		var called time.Duration
		record := func(kind, id string, output any, err error) {
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				f.Error(err)
			}
			history = append(history, porcupine.Operation{
				ClientId: client, Input: operation{kind, id}, Output: output, Call: int64(called), Return: int64(time.Since(begin)),
			})
			called = time.Since(begin)
		}
		clients.Go(func() {
			for i := range 80 {
				called = time.Since(begin)
				id := fmt.Sprint(i/8 + random.IntN(3))
				status := 500
				ending := dedup.Failed
				if random.IntN(4) == 0 {
					status = 204
					ending = dedup.Delivered
				}
				attempt := dedup.Attempt{At: dedup.At(time.Now()), Status: status}
				switch client % 3 {
				case 0:
					verdict, err := node.Accept(f.Context(), Arrival("inbox"+id, ""), []string{App.Destination})
					record("accept", "inbox"+id, verdict, err)
				case 1:
					for _, lease := range node.Take(1, false) {
						record("lease", lease.Event.ID, nil, nil)
						record("settle", lease.Event.ID, ending, node.Record(lease, dedup.Result{Attempt: attempt}))
					}
					time.Sleep(time.Millisecond)
				default:
					passThrough(node, Arrival("site"+id, ""), attempt, ending, record)
				}
			}
		})
	}
	clients.Wait()
	kinds := map[string]bool{}
	for _, op := range history {
		kinds[op.Input.(operation).kind] = true
	}
	f.Equal("kinds of operation recorded", len(kinds), 5)
	f.Equal("the history", porcupine.CheckOperationsTimeout(idModel, history, time.Minute), porcupine.Ok)
}

func passThrough(f *Fixture, a *dedup.Arrival, attempt dedup.Attempt, ending dedup.State, record func(kind, id string, output any, err error)) {
	claim, stored, err := f.Store.Claim(f.Context(), a.Key, time.Minute)
	if errors.Is(err, dedup.ErrBusy) {
		record("claim", a.Key.ID, "busy", nil)
		return
	}
	var seen dedup.State
	if stored != nil {
		seen = stored.State()
	}
	record("claim", a.Key.ID, seen, err)
	if seen == dedup.Delivered {
		ending = seen
	}
	record("forwarded", a.Key.ID, ending, f.Forwarded(f.Context(), a, claim, attempt, nil))
}
