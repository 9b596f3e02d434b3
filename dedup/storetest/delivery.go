package storetest

import (
	"errors"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
)

func deduplicates(f *Fixture) {
	changed := f.Store.Changed()
	f.Equal("first copy", f.Add(Arrival("a", "env")), dedup.Scheduled)
	f.Await("the first copy", changed)
	other := Arrival("a", "env")
	other.Message.Body = []byte("other bytes")
	f.Equal("copy of a waiting event", f.Add(other), dedup.Waiting)
	f.Equal("stored body", f.Body("a"), string(Arrival("a", "").Message.Body))

	f.Answer(f.Take(9, false)[0], 500, -1)
	f.Equal("state after giving up", f.Get("a").State(), dedup.Failed)
	f.Equal("copy of a failed event", f.Add(other), dedup.Scheduled)
	f.Answer(f.Take(9, false)[0], 204, 0)
	f.Equal("copy of a delivered event", f.Add(other), dedup.Done)
	f.Equal("duplicates", f.Get("a").Duplicates, 3)
	f.Equal("left to lease", Leased(f.Take(9, false)), "[]")

	other.Key.Endpoint = "billing"
	f.Equal("same id at another endpoint", f.Add(other), dedup.Scheduled)

	verdict, err := f.Accept(f.Context(), Arrival("b", ""), nil)
	f.OK(err)
	f.Equal("filtered", []any{verdict, f.Get("b").State()}, []any{dedup.Filtered, dedup.Ignored})
	f.Equal("copy under a wider filter", f.Add(Arrival("b", "")), dedup.Scheduled)
}

func claims(f *Fixture) {
	ctx, a := f.Context(), Arrival("a", "env")
	first, stored, err := f.Store.Claim(ctx, a.Key, time.Minute)
	f.OK(err)
	f.Equal("stored before the first copy", stored != nil, false)
	_, _, err = f.Store.Claim(ctx, a.Key, time.Minute)
	f.Equal("second claim", err, dedup.ErrBusy)

	f.OK(f.Forwarded(ctx, a, first, dedup.Attempt{At: dedup.At(a.At), Status: 500}, &dedup.Response{Body: []byte("no")}))
	second, stored, err := f.Store.Claim(ctx, a.Key, time.Minute)
	f.OK(err)
	f.Equal("after a 500", stored.State(), dedup.Failed)
	response, err := f.Response(stored, stored.Deliveries[0].Attempts[0])
	f.OK(err)
	f.Equal("saved response", string(response.Body), "no")

	f.Equal("use of a spent claim", f.Forwarded(ctx, a, first, dedup.Attempt{Status: 204}, nil), dedup.ErrTicketLost)
	f.Equal("after that", f.Get("a").State(), dedup.Failed)
	f.OK(f.Release(ctx, a.Key, 0, second))

	f.Equal("copy after the endpoint became an inbox", f.Add(a), dedup.Scheduled)
	f.Answer(f.Take(1, false)[0], 204, 0)
	f.Equal("in the end", f.Get("a").State(), dedup.Delivered)
}

func lanes(f *Fixture) {
	for _, id := range []string{"poison", "later", "released"} {
		f.Add(Arrival(id, ""))
	}
	leases := f.Take(3, false)
	f.Equal("while all are leased", Leased(f.Take(9, false)), "[]")
	f.Answer(leases[0], 500, 0)
	f.Answer(leases[1], 500, time.Hour)
	f.OK(f.Release(f.Context(), leases[2].Event.Key(), leases[2].Event.Seq, leases[2].Ticket))
	f.Equal("a released lease used an attempt", f.Get("released").Deliveries[0].Tries, 0)
	f.Add(Arrival("new", ""))

	f.Equal("untried events go first", Leased(f.Take(2, false)), "[released new]")
	none, _, err := f.Lease(f.Context(), dedup.LeaseRequest{Queue: App, Limit: 9, TTL: time.Minute})
	f.OK(err)
	f.Equal("with no room for failing events", Leased(none), "[]")
	f.Equal("then those that are due", Leased(f.Take(9, false)), "[poison]")
	f.Equal("settling twice", f.Record(leases[0], dedup.Result{}), dedup.ErrTicketLost)
}

func ordered(f *Fixture) {
	add := func(id, envelope string, second int64) {
		a := Arrival(id, envelope)
		a.Facts.CreatedAt = time.Unix(1_800_000_000+second, 0)
		f.Add(a)
	}
	add("a4", "A", 4)
	add("a2", "A", 2)
	add("b1", "B", 1)
	add("a3", "A", 3)
	add("none1", "", 1)
	add("none2", "", 1)
	first := f.Take(9, true)
	f.Equal("one for each envelope", Leased(first), "[a2 b1 none1 none2]")

	add("a1", "A", 1)
	f.Equal("an earlier event, while one is in flight", Leased(f.Take(9, true)), "[]")
	f.Answer(first[0], 204, 0)
	late := f.Take(9, true)
	f.Equal("next", Leased(late), "[a1]")
	f.Equal("a1, a2 and b1 are superseded", []bool{late[0].Superseded, first[0].Superseded, first[1].Superseded}, "[true false false]")
	f.Answer(late[0], 500, time.Hour)
	f.Equal("behind an event that waits to be retried", Leased(f.Take(9, true)), "[]")
	err := f.Discard(f.Context(), dedup.Query{IDs: []string{"a1"}}, time.Now(), func(string) {})
	f.OK(err)
	third := f.Take(9, true)
	f.Equal("once that is discarded", Leased(third), "[a3]")
	f.Equal("it is superseded", third[0].Superseded, false)
	f.Equal("once the destination is no longer ordered", Leased(f.Take(9, false)), "[a4]")

	f.replay(f.Get("a1"))
	f.Equal("a replay is superseded, in any queue", f.Take(9, false)[0].Superseded, true)
}

func operatorCrossesFlight(f *Fixture) {
	f.Add(Arrival("replayed", ""))
	f.Add(Arrival("discarded", ""))
	leases := f.Take(2, false)
	f.replay(leases[0].Event)
	err := f.Discard(f.Context(), dedup.Query{IDs: []string{"discarded"}}, time.Now(), func(string) {})
	f.OK(err)
	f.Equal("while both are still in flight", Leased(f.Take(9, false)), "[]")

	f.Answer(leases[0], 204, 0)
	f.Answer(leases[1], 500, 0)
	again := f.Take(9, false)
	f.Equal("the replay is still owed, and the discard stands", Leased(again), "[replayed]")
	f.Equal("marked as a replay", again[0].Delivery().Replay, true)
	f.Equal("the sender's copy during a replay", f.Add(Arrival("replayed", "")), dedup.Done)
}

func pause(f *Fixture) {
	ctx, start := f.Context(), time.Now()
	f.Add(Arrival("a", ""))
	f.OK(f.SetPaused(ctx, App, true, start))
	f.Reopen()
	f.Equal("while paused", Leased(f.Take(9, false)), "[]")

	var expired []string
	expire := func(after time.Duration) {
		f.OK(f.Expire(ctx, App, time.Hour, start.Add(after), func(e *dedup.Event) { expired = append(expired, e.ID) }))
	}
	f.OK(f.SetPaused(ctx, App, false, start.Add(10*time.Hour)))
	expire(10*time.Hour + 59*time.Minute)
	f.Equal("expired with the pause counted", expired, "[]")
	expire(11*time.Hour + time.Minute)
	f.Equal("expired an hour after the pause", []any{expired, f.Get("a").State()}, "[[a] failed]")
}

func clockJump(f *Fixture) {
	// All of this happens while the clock is a year ahead; it is then set right.
	future := time.Now().AddDate(1, 0, 0)
	for _, id := range []string{"tried", "untried"} {
		a := Arrival(id, "")
		a.At = future
		f.Add(a)
	}
	result := dedup.Result{Attempt: dedup.Attempt{At: dedup.At(future), Status: 500}, RetryAt: dedup.At(future.Add(time.Millisecond))}
	f.OK(f.Record(f.Take(1, false)[0], result))
	f.Add(Arrival("today", ""))
	time.Sleep(20 * time.Millisecond)
	f.Equal("due", Leased(f.Take(9, false)), "[tried untried today]")
	f.Equal("found by time", idsOf(f.Find(dedup.Query{Until: dedup.At(time.Now())})), "[today]")
}

func survivesReopening(f *Fixture) {
	for _, id := range []string{"delivered", "retrying", "waiting"} {
		f.Add(Arrival(id, "env"))
	}
	leases := f.Take(2, false)
	f.Answer(leases[0], 204, 0)
	f.Answer(leases[1], 500, time.Hour)
	f.Reopen()

	f.Equal("copy of the delivered one", f.Add(Arrival("delivered", "env")), dedup.Done)
	f.Equal("due", Leased(f.Take(9, false)), "[waiting]")
	f.Equal("body", f.Body("waiting"), string(Arrival("waiting", "").Message.Body))
	f.Add(Arrival("next", "env"))
	f.Equal("the next seq is higher", f.Get("next").Seq > f.Get("waiting").Seq, true)
	if health := f.Store.Health(f.Context()); health.Refusing != nil || len(health.Damage) > 0 || health.Size == 0 {
		f.Fatalf("health: %+v", health)
	}
	f.OK(f.Store.Close())
	if _, err := f.Accept(f.Context(), Arrival("late", ""), nil); err == nil || errors.Is(err, dedup.ErrDamaged) {
		f.Fatalf("a closed store answered %v", err)
	}
}

// One envelope's long line must not hide the events behind it, and must drain in order.
func longLine(f *Fixture) {
	for i := range 150 {
		f.Add(Arrival(strconv.Itoa(i), "long"))
	}
	f.Add(Arrival("other", "short"))
	var leases []dedup.Lease
	for wait := time.Duration(0); wait == 0; {
		more, next, err := f.Lease(f.Context(), dedup.LeaseRequest{Queue: App, Limit: 4, Ordered: true, TTL: time.Minute})
		f.OK(err)
		leases = append(leases, more...)
		wait = next
	}
	f.Equal("leased", Leased(leases), "[0 other]")
	for i := 1; i < 150; i++ {
		f.Answer(leases[0], 204, 0)
		leases = f.Take(4, true)
		f.Equal("next", Leased(leases), []int{i})
	}
}
