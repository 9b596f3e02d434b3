// Package storetest is the conformance suite that every [dedup.Store] passes.
package storetest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Backend makes stores of one kind.
type Backend struct {
	// New returns a function that opens one new, empty store, and again after it is closed.
	New func(*testing.T) (open func() dedup.Store)
	// Shared is true if a store can be open several times at once.
	Shared bool
	// Omit names tests that another backend runs on the same code.
	Omit []string
}

// Run runs the suite.
func Run(t *testing.T, backend Backend) {
	for name, test := range map[string]func(*Fixture){
		"Deduplicates":          deduplicates,
		"Claims":                claims,
		"Lanes":                 lanes,
		"Ordered":               ordered,
		"OperatorCrossesFlight": operatorCrossesFlight,
		"LongLine":              longLine,
		"LargestBody":           largestBody,
		"ForgottenAndBack":      forgottenAndBack,
		"Pause":                 pause,
		"ClockJump":             clockJump,
		"SurvivesReopening":     survivesReopening,
		"ListsAsModel":          listsAsModel,
		"Linearizable":          linearizable,
		"Erase":                 erase,
		"Prune":                 prune,
		"Encryption":            encryption,
		"BackupAndRestore":      backupAndRestore,
		"Merge":                 merge,
		"BackupCrossesErasure":  backupCrossesErasure,
		"CursorMissesNothing":   cursorMissesNothing,
		"OrderedContention":     orderedUnderContention,
		"QueueSignals":          queueSignals,
		"AnyText":               anyTextRoundTrips,
		"CommandsWithdraw":      commandsWithdrawLeases,
	} {
		if slices.Contains(backend.Omit, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(NewFixture(t, backend))
		})
	}
}

// Fixture is a ledger on a new store, with helpers that fail the test.
type Fixture struct {
	*testing.T
	*dedup.Ledger
	Store   dedup.Store
	backend Backend
	open    func() dedup.Store
}

// App is the queue that tests use.
var App = dedup.Queue{Endpoint: "default", Destination: "app"}

// NewFixture opens a new store.
func NewFixture(t *testing.T, backend Backend) *Fixture {
	return (&Fixture{T: t, backend: backend, open: backend.New(t)}).Node()
}

// unshared spares a ledger the half second that each command waits for other nodes' workers.
type unshared struct{ dedup.Store }

func (unshared) Shared() bool { return false }

// Node opens the fixture's store once more.
func (f *Fixture) Node() *Fixture {
	store := f.open()
	f.Cleanup(func() { _ = store.Close() })
	ledger, err := dedup.NewLedger(f.Context(), unshared{store}, seal.Keys{})
	f.OK(err)
	return &Fixture{T: f.T, Ledger: ledger, Store: store, backend: f.backend, open: f.open}
}

// Reopen closes the store and opens it again.
func (f *Fixture) Reopen() {
	f.OK(f.Store.Close())
	node := f.Node()
	f.Ledger = node.Ledger
	f.Store = node.Store
}

// OK fails the test on an error.
func (f *Fixture) OK(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// Equal fails the test unless two values print the same.
func (f *Fixture) Equal(what string, got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Arrival returns an arrival whose body and external id can be told from its id and envelope.
func Arrival(id, envelope string) *dedup.Arrival {
	return &dedup.Arrival{
		Key: dedup.Key{Endpoint: App.Endpoint, ID: id}, At: time.Now(), SignedBy: []string{"aaaaaaaa"},
		Facts:   event.Facts{Type: "envelope.completed", Envelope: envelope, ExternalID: "customer of " + envelope},
		Message: dedup.Message{Path: "/hook", Body: []byte("the body of " + id + "\xff\x00")},
	}
}

// Add accepts an arrival for [App].
func (f *Fixture) Add(a *dedup.Arrival) dedup.Verdict {
	f.Helper()
	verdict, err := f.Accept(f.Context(), a, []string{App.Destination})
	f.OK(err)
	return verdict
}

// AddWithRetries is Add for an event that a busy machine may not store in time. It tries again, as a sender does.
func (f *Fixture) AddWithRetries(a *dedup.Arrival) (verdict dedup.Verdict) {
	f.Helper()
	f.retry(func() (err error) {
		verdict, err = f.Accept(f.Context(), a, []string{App.Destination})
		return err
	})
	return verdict
}

func (f *Fixture) retry(try func() error) {
	f.Helper()
	err := try()
	for deadline := time.Now().Add(2 * time.Minute); err != nil && time.Now().Before(deadline); {
		f.Log("trying again after:", err)
		time.Sleep(time.Second)
		err = try()
	}
	f.OK(err)
}

// Find returns the events of a query, all of them if it has no limit.
func (f *Fixture) Find(query dedup.Query) (events []*dedup.Event) {
	f.Helper()
	f.OK(f.Each(f.Context(), query, func(e *dedup.Event) error {
		events = append(events, e)
		return nil
	}))
	return events
}

// Get returns the event with an id.
func (f *Fixture) Get(id string) *dedup.Event {
	f.Helper()
	events := f.Find(dedup.Query{IDs: []string{id}})
	f.Equal("events with id "+id, len(events), 1)
	return events[0]
}

func (f *Fixture) seqs(ids ...string) (seqs []uint64) {
	for _, id := range ids {
		seqs = append(seqs, f.Get(id).Seq)
	}
	return seqs
}

// Body returns the stored body of an event.
func (f *Fixture) Body(id string) string {
	f.Helper()
	message, err := f.Message(f.Context(), f.Get(id), nil)
	f.OK(err)
	return string(message.Body)
}

// Take leases up to limit deliveries of [App], in order of Seq.
func (f *Fixture) Take(limit int, ordered bool) []dedup.Lease {
	f.Helper()
	leases, _, err := f.Lease(f.Context(), dedup.LeaseRequest{Queue: App, Limit: limit, FailingLimit: limit, Ordered: ordered, TTL: time.Minute})
	f.OK(err)
	slices.SortFunc(leases, func(a, b dedup.Lease) int { return int(a.Event.Seq) - int(b.Event.Seq) })
	return leases
}

// Answer settles a lease with a status. A failure is retried after retryIn, or with a negative one given up on.
func (f *Fixture) Answer(lease dedup.Lease, status int, retryIn time.Duration) {
	f.Helper()
	now := time.Now()
	result := dedup.Result{Attempt: dedup.Attempt{At: dedup.At(now), Status: status}}
	if retryIn >= 0 {
		result.RetryAt = dedup.At(now.Add(retryIn))
	}
	if status/100 != 2 {
		result.Response = &dedup.Response{Body: []byte("the app's complaint")}
	}
	f.OK(f.Record(lease, result))
}

// Record is [dedup.Ledger.Settle], for a test that wants only its error.
func (f *Fixture) Record(lease dedup.Lease, result dedup.Result) error {
	_, err := f.Settle(f.Context(), lease, result)
	return err
}

// replay starts a new round of an event to [App].
func (f *Fixture) replay(e *dedup.Event) {
	f.Helper()
	_, err := f.Replay(f.Context(), []*dedup.Event{e}, map[uint64]dedup.Routing{e.Seq: {Destinations: []string{App.Destination}}}, time.Now())
	f.OK(err)
}

// Leased returns the ids of leases.
func Leased(leases []dedup.Lease) (ids []string) {
	for _, lease := range leases {
		ids = append(ids, lease.Event.ID)
	}
	return ids
}

func idsOf(events []*dedup.Event) (ids []string) {
	for _, e := range events {
		ids = append(ids, e.ID)
	}
	return ids
}
