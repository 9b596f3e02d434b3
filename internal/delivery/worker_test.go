package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// queueTest is a scheduler on a real store, under the fake clock of synctest. It is its own app.
type queueTest struct {
	*storetest.Fixture
	scheduler *Scheduler
	monitor   *monitor.Monitor
	store     *faultyStore

	mu sync.Mutex
	// answer is how the app answers an event.
	answer func(ctx context.Context, id string) Answer
	// sent has the id of each request, in order.
	sent []string
}

// faultyStore counts calls of Lease, and fails every write while it is told to.
type faultyStore struct {
	dedup.Store
	leaseCalls atomic.Int64
	failing    atomic.Bool
}

func (s *faultyStore) Lease(ctx context.Context, request dedup.LeaseRequest) ([]dedup.Lease, time.Duration, error) {
	s.leaseCalls.Add(1)
	return s.Store.Lease(ctx, request)
}

func (s *faultyStore) Apply(ctx context.Context, changes ...*dedup.Change) error {
	if s.failing.Load() {
		return errors.New("the disk is away")
	}
	return s.Store.Apply(ctx, changes...)
}

func inQueueTest(t *testing.T, test func(*queueTest)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		store, err := badgerstore.Open(t.Context(), badgerstore.Options{Dir: t.TempDir(), MinFreeDisk: func() int64 { return 0 }, Log: log})
		if err != nil {
			t.Fatal(err)
		}
		q := &queueTest{monitor: monitor.New(log), store: &faultyStore{Store: store}, answer: status(204)}
		q.Fixture = storetest.NewFixture(t, storetest.Backend{New: func(*testing.T) func() dedup.Store {
			return func() dedup.Store { return q.store }
		}})
		q.scheduler = NewScheduler(q.Ledger, q.monitor)
		defer q.stop(0)
		test(q)
	})
}

func (q *queueTest) stop(limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	q.scheduler.Stop(ctx)
}

// configure gives the scheduler one destination, with the defaults for what d leaves out.
func (q *queueTest) configure(d Destination) {
	_, secret := signature.Generate()
	d.Queue = storetest.App
	d.Sender = q
	d.Secrets = func(time.Time) []signature.Secret { return []signature.Secret{secret} }
	d.Timeout = cmp.Or(d.Timeout, DefaultTimeout)
	d.Concurrency = cmp.Or(d.Concurrency, DefaultConcurrency)
	d.RetryFor = cmp.Or(d.RetryFor, DefaultRetryFor)
	q.scheduler.Configure([]*Destination{&d})
	synctest.Wait()
}

func (q *queueTest) Send(r *http.Request, p *Parcel) Answer {
	q.mu.Lock()
	q.sent = append(q.sent, p.Key.ID)
	answer := q.answer
	q.mu.Unlock()
	return answer(r.Context(), p.Key.ID).conclude(r.Context())
}

func (q *queueTest) answerWith(answer func(ctx context.Context, id string) Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.answer = answer
}

func status(code int) func(context.Context, string) Answer { return slowly(0, code) }

func slowly(wait time.Duration, code int) func(context.Context, string) Answer {
	return func(ctx context.Context, _ string) Answer {
		if wait > 0 && !sleep.For(ctx, wait) {
			return Answer{Err: ctx.Err()}
		}
		return Answer{Status: code}
	}
}

func refused(context.Context, string) Answer {
	return Answer{Err: &net.OpError{Op: "dial", Err: errors.New("connection refused")}}
}

// add stores events with the ids prefix0, prefix1 and so on.
func (q *queueTest) add(prefix string, events int) {
	for i := range events {
		q.Add(storetest.Arrival(fmt.Sprint(prefix, i), ""))
	}
	synctest.Wait()
}

// after lets time pass, and returns the ids that were sent since the last call.
func (q *queueTest) after(wait time.Duration) []string {
	time.Sleep(wait)
	synctest.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	sent := q.sent
	q.sent = nil
	return sent
}

func (q *queueTest) count(state dedup.State) int {
	return len(q.Find(dedup.Query{States: []dedup.State{state}}))
}

// notices counts those of a kind, and drops the others.
func (q *queueTest) notices(name string) (count int) {
	for len(q.monitor.Notices()) > 0 {
		if (<-q.monitor.Notices()).Name == name {
			count++
		}
	}
	return count
}

func TestConcurrencyBoundsTheAttemptsInFlight(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(slowly(time.Second, 204))
		q.add("e", 10)
		q.configure(Destination{Concurrency: 4})
		q.Equal("at first", len(q.after(0)), 4)
		q.configure(Destination{Concurrency: 4})
		q.Equal("after a reload", len(q.after(0)), 0)
		q.Equal("after a second", len(q.after(time.Second)), 4)
		q.Equal("later", len(q.after(time.Minute)), 2)
		q.Equal("delivered", q.count(dedup.Delivered), 10)
	})
}

func TestAnAttemptKeepsItsPlaceUntilItIsSettled(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.add("e", 5)
		q.store.failing.Store(true)
		q.configure(Destination{Concurrency: 2})
		q.Equal("sent while nothing can be recorded", len(q.after(time.Minute)), 2)
		q.store.failing.Store(false)
		q.Equal("sent afterwards", slices.Sorted(slices.Values(q.after(time.Second))), []string{"e2", "e3", "e4"})
		q.Equal("delivered", q.count(dedup.Delivered), 5)
	})
}

func TestAFailingEventBacksOffAndIsGivenUpOn(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(status(500))
		q.configure(Destination{RetryFor: 20 * time.Second})
		q.add("e", 1)
		q.Equal("attempts before the first backoff", len(q.after(700*time.Millisecond)), 1)
		q.Equal("attempts after 1, 2, 4 and 8 s", len(q.after(19*time.Second)), 4)
		q.Equal("the last attempt, as retry_for ends", len(q.after(time.Minute)), 1)
		q.Equal("failed", q.count(dedup.Failed), 1)
		q.Equal("notices", q.notices(monitor.DeliveryFailed), 1)
	})
}

func TestEventsThatAreSlowToFailLeaveRoomForNewOnes(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(status(500))
		q.configure(Destination{Concurrency: 4})
		q.add("bad", 8)
		q.after(0)
		q.answerWith(slowly(20*time.Second, 500))
		q.Equal("retries in flight", len(q.after(5*time.Second)), 3)
		q.add("new", 1)
		q.Equal("sent at once", q.after(0), []string{"new0"})
	})
}

func TestADownDestinationIsProbedAndThenDrained(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(refused)
		q.configure(Destination{Target: Target{Timeout: time.Second}})
		q.add("e", 40)
		q.after(5 * time.Second)
		q.Equal("notices that it is down", q.notices(monitor.DestinationDown), 1)
		q.Equal("probes in 30 s", len(q.after(30*time.Second)), 30)
		q.answerWith(status(204))
		q.Equal("sent once it is back", len(q.after(2*time.Second)), 40)
		q.Equal("notices that it is up", q.notices(monitor.DestinationUp), 1)
	})
}

func TestAnOutageOutlastsRetryFor(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(refused)
		q.configure(Destination{RetryFor: 10 * time.Second})
		q.add("e", 40)
		q.after(9 * time.Second)
		q.Equal("failed early", q.count(dedup.Failed), 0)
		q.after(4 * time.Second)
		q.Equal("failed", q.count(dedup.Failed), 40)
		q.Equal("notices", q.notices(monitor.DeliveryFailed), 40)
	})
}

func TestADeliveryThatWasDiscardedInFlightIsNotToldAsFailed(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(slowly(5*time.Second, 500))
		q.configure(Destination{RetryFor: time.Second})
		q.add("e", 1)
		q.OK(q.Discard(q.Context(), dedup.Query{}, time.Now(), func(string) {}))
		q.Equal("sent", len(q.after(time.Minute)), 1)
		q.Equal("notices", q.notices(monitor.DeliveryFailed), 0)
	})
}

func TestRateSpacesAttempts(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.add("e", 20)
		q.configure(Destination{Rate: Rate{Events: 3, Per: time.Second}})
		q.Equal("at first", len(q.after(0)), 1)
		q.Equal("in three seconds", len(q.after(3100*time.Millisecond)), 9)
		q.configure(Destination{})
		q.Equal("without the rate", len(q.after(0)), 10)
	})
}

func TestRetryAfterStopsTheWholeQueue(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(func(context.Context, string) Answer {
			return Answer{Status: 429, Header: http.Header{"Retry-After": {"30"}}}
		})
		q.configure(Destination{})
		q.add("first", 1)
		q.answerWith(status(204))
		q.add("second", 1)
		q.Equal("during the wait", q.after(29*time.Second), []string{"first0"})
		q.Equal("after it", len(q.after(2*time.Second)), 2)
	})
}

func TestAPauseStopsAttemptsAndRetryFor(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(status(500))
		q.OK(q.SetPaused(q.Context(), storetest.App, true, time.Now()))
		q.configure(Destination{RetryFor: 10 * time.Second})
		q.add("e", 1)
		q.Equal("sent while paused", len(q.after(20*time.Second)), 0)
		q.OK(q.SetPaused(q.Context(), storetest.App, false, time.Now()))
		q.Equal("sent on resuming", len(q.after(0)), 1)
		q.Equal("pending", q.count(dedup.Pending), 1)
	})
}

func TestAStopWaitsForAttemptsAndCountsNoneThatItCutsShort(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.answerWith(func(ctx context.Context, id string) Answer {
			if id == "quick0" {
				return slowly(time.Second, 204)(ctx, id)
			}
			return slowly(20*time.Second, 204)(ctx, id)
		})
		q.configure(Destination{})
		q.add("quick", 1)
		q.add("slow", 1)
		start := time.Now()
		q.stop(10 * time.Second)
		q.Equal("the stop took", time.Since(start), 10*time.Second)
		q.Equal("the quick one", q.Get("quick0").State(), dedup.Delivered)
		q.Equal("the slow one", q.Get("slow0").State(), dedup.Pending)
		q.Equal("its attempts", q.Get("slow0").Deliveries[0].Tries, 0)
	})
}

func TestAnIdleWorkerSleepsThroughOtherQueuesTraffic(t *testing.T) {
	inQueueTest(t, func(q *queueTest) {
		q.configure(Destination{})
		before := q.store.leaseCalls.Load()
		for i := range 20 {
			_, err := q.Accept(q.Context(), storetest.Arrival(fmt.Sprint(i), ""), []string{"other"})
			q.OK(err)
			synctest.Wait()
		}
		q.Equal("calls of Lease", q.store.leaseCalls.Load()-before, 0)
	})
}
