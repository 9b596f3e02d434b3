package storetest

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/backup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

const day = 24 * time.Hour

// Keys returns encryption keys made from short names.
func (f *Fixture) Keys(names ...string) seal.Keys {
	for i := range names {
		names[i] = strings.Repeat(names[i], 32)
	}
	keys, err := seal.NewKeys(names...)
	f.OK(err)
	return keys
}

func (f *Fixture) is(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func erase(f *Fixture) {
	for _, a := range [][2]string{{"retrying", "A"}, {"flying", "A"}, {"bystander", "B"}} {
		f.Add(Arrival(a[0], a[1]))
	}
	leases := f.Take(2, false)
	f.Answer(leases[0], 500, 0)
	f.Equal("by external id", idsOf(f.Find(dedup.Query{Indexes: f.Indexes("customer of A")})), "[retrying flying]")
	f.OK(f.Erase(f.Context(), f.seqs("retrying", "flying"), time.Now()))
	f.Answer(leases[1], 500, 0)

	for _, id := range []string{"retrying", "flying"} {
		f.Equal("a retry of "+id, f.Add(Arrival(id, "A")), dedup.Done)
		e := f.Get(id)
		externalID, _ := f.ExternalID(e)
		f.Equal("what is left", []any{e.State(), externalID, len(e.Vault.Sealed), len(e.Deliveries[0].Attempts[0].Response)}, []any{dedup.Erased, "", 0, 0})
		_, err := f.Message(f.Context(), e, nil)
		f.is("its message", err, dedup.ErrGone)
		payloads, err := f.Store.Payloads(f.Context(), e.Seq)
		f.OK(err)
		f.Equal("its payload", len(payloads[0]), 0)
	}
	f.Equal("by external id, afterwards", idsOf(f.Find(dedup.Query{Indexes: f.Indexes("customer of A")})), "[]")
	f.Equal("still waiting", Leased(f.Take(9, false)), "[bystander]")
	f.Equal("its body", f.Body("bystander"), string(Arrival("bystander", "").Message.Body))

	_, _, err := f.Prune(f.Context(), day, time.Now().Add(999*day))
	f.OK(err)
	f.Equal("years later", f.Get("retrying").State(), dedup.Erased)
}

func prune(f *Fixture) {
	for _, id := range []string{"failed", "delivered", "pending"} {
		f.Add(Arrival(id, "env"))
	}
	_, err := f.Accept(f.Context(), Arrival("ignored", "env"), nil)
	f.OK(err)
	leases := f.Take(2, false)
	f.Answer(leases[0], 500, -1)
	f.Answer(leases[1], 204, 0)
	pruneAfter := func(wait time.Duration) []int {
		payloads, ids, err := f.Prune(f.Context(), time.Hour, time.Now().Add(wait))
		f.OK(err)
		return []int{payloads, ids}
	}

	f.Equal("within the retention", pruneAfter(59*time.Minute), "[0 0]")
	f.Equal("after it", pruneAfter(7*day), "[2 0]")
	_, err = f.Message(f.Context(), f.Get("delivered"), nil)
	f.is("a pruned message", err, dedup.ErrGone)
	f.Equal("a late retry", f.Add(Arrival("delivered", "env")), dedup.Done)
	f.Equal("a copy of a pruned, ignored event", f.Add(Arrival("ignored", "env")), dedup.Scheduled)
	f.Equal("brings its payload back", f.Body("ignored"), string(Arrival("ignored", "").Message.Body))

	err = f.Discard(f.Context(), dedup.Query{IDs: []string{"ignored"}}, time.Now(), func(string) {})
	f.OK(err)
	f.Equal("after the ids' time too", pruneAfter(8*day), "[1 2]")
	f.Reopen()
	f.Equal("never pruned", idsOf(f.Find(dedup.Query{Envelope: "env"})), "[failed pending]")
	f.Equal("its body", f.Body("failed"), string(Arrival("failed", "").Message.Body))
	f.Equal("a forgotten id", f.Add(Arrival("delivered", "env")), dedup.Scheduled)
	f.Equal("its seq is a new one", f.Get("delivered").Seq > 4, true)
}

func encryption(f *Fixture) {
	f.Add(Arrival("plain", "env"))
	f.SetKeys(f.Keys("1"))
	f.Add(Arrival("old", "env"))
	f.SetKeys(f.Keys("2", "1"))
	f.Add(Arrival("new", "env"))
	for _, e := range f.Find(dedup.Query{}) {
		f.Equal("body", f.Body(e.ID), string(Arrival(e.ID, "").Message.Body))
		f.Equal("external id readable without a key in "+e.ID, bytes.Contains(e.Vault.Sealed, []byte("customer")), e.ID == "plain")
	}
	f.Equal("by external id", idsOf(f.Find(dedup.Query{Indexes: f.Indexes("customer of env")})), "[plain old new]")
	for _, keys := range []seal.Keys{{}, f.Keys("2"), f.Keys("3", "1")} {
		_, err := dedup.NewLedger(f.Context(), f.Store, keys)
		f.is("opening without every key", err, seal.ErrKeyMissing)
	}

	payloads, err := f.Store.Payloads(f.Context(), f.Get("old").Seq)
	f.OK(err)
	_, err = f.Message(f.Context(), f.Get("new"), payloads[0])
	f.is("another event's payload", err, dedup.ErrDamaged)
}

func backupAndRestore(f *Fixture) {
	ctx, keys := f.Context(), f.Keys("k")
	f.SetKeys(keys)
	for _, id := range []string{"delivered", "retrying", "erased", "waiting"} {
		f.Add(Arrival(id, "env_"+id))
	}
	leases := f.Take(2, false)
	f.Answer(leases[0], 204, 0)
	f.Answer(leases[1], 500, 0)
	f.OK(f.Erase(ctx, f.seqs("erased"), time.Now()))
	f.OK(f.SetPaused(ctx, App, true, time.Now()))
	var buffer bytes.Buffer
	f.OK(backup.Write(ctx, f.Ledger, &buffer))
	saved := buffer.Bytes()
	for _, plain := range []string{"the body of", "customer of", "complaint"} {
		f.Equal("the backup shows "+plain, bytes.Contains(saved, []byte(plain)), false)
	}

	target := NewFixture(f.T, f.backend)
	_, err := backup.Restore(ctx, target.Ledger, bytes.NewReader(saved), false)
	f.is("restoring without the key", err, seal.ErrKeyMissing)
	target.SetKeys(keys)
	for i := range saved {
		flipped := slices.Clone(saved)
		flipped[i] ^= 0x10
		for _, bad := range [][]byte{saved[:i], flipped} {
			if _, err := backup.Restore(ctx, target.Ledger, bytes.NewReader(bad), false); err == nil {
				f.Fatalf("a backup cut or changed at byte %d was restored", i)
			}
		}
	}
	f.Equal("left by bad backups", len(target.Find(dedup.Query{})), 0)

	info, err := backup.Restore(ctx, target.Ledger, bytes.NewReader(saved), false)
	f.OK(err)
	f.Equal("restored", []int{info.Events, info.Pending}, "[4 2]")
	for _, e := range f.Find(dedup.Query{}) {
		f.Equal(e.ID, *target.Get(e.ID), *e)
	}
	f.Equal("still paused", Leased(target.Take(9, false)), "[]")
	f.OK(target.SetPaused(ctx, App, false, time.Now()))
	f.Equal("backlog", Leased(target.Take(9, false)), "[retrying waiting]")
	f.Equal("body", target.Body("waiting"), f.Body("waiting"))
	f.Equal("by external id", idsOf(target.Find(dedup.Query{Indexes: target.Indexes("customer of env_waiting")})), "[waiting]")
	_, err = backup.Restore(ctx, target.Ledger, bytes.NewReader(saved), false)
	f.is("restoring again", err, backup.ErrNotEmpty)
}

// After a lost disk, traffic comes before the backup does.
func merge(f *Fixture) {
	ctx := f.Context()
	for _, id := range []string{"lost", "again", "erased before", "erased since", "sibling", "damaged"} {
		f.Add(Arrival(id, "env of "+id))
	}
	f.OK(f.Erase(ctx, []uint64{f.Get("erased before").Seq}, time.Now()))
	var saved bytes.Buffer
	f.OK(backup.Write(ctx, f.Ledger, &saved))

	live := NewFixture(f.T, f.backend)
	live.Add(Arrival("again", "env of again"))
	live.Add(Arrival("damaged", "env of damaged"))
	leases := live.Take(2, false)
	live.Answer(leases[0], 204, 0)
	f.OK(live.Record(leases[1], dedup.Result{Attempt: dedup.Attempt{At: dedup.At(time.Now()), Error: "damaged"}, Damaged: true}))
	live.Add(Arrival("erased before", "env of erased before"))
	live.Add(Arrival("erased since", "env of erased since"))
	live.Add(Arrival("new", "env of sibling"))
	f.OK(live.Erase(ctx, []uint64{live.Get("erased since").Seq, live.Get("new").Seq}, time.Now()))

	for _, present := range []int{4, 6} {
		info, err := backup.Restore(ctx, live.Ledger, bytes.NewReader(saved.Bytes()), true)
		f.OK(err)
		f.Equal("events that it had", info.Present, present)
	}
	for id, want := range map[string]dedup.State{
		"lost": dedup.Pending, "again": dedup.Delivered, "damaged": dedup.Failed,
		"erased before": dedup.Erased, "erased since": dedup.Erased, "sibling": dedup.Erased,
	} {
		f.Equal(id, live.Get(id).State(), want)
	}
	f.Equal("the mended body", live.Body("damaged"), f.Body("damaged"))
	f.Equal("the backlog", Leased(live.Take(9, false)), "[lost]")
}

func largestBody(f *Fixture) {
	a := Arrival("large", "")
	a.Message.Body = bytes.Repeat([]byte("0123456789abcdef"), dedup.MaxBodyBytes/16)
	f.AddWithRetries(a)
	f.Reopen()
	var message *dedup.Message
	f.retry(func() (err error) {
		message, err = f.Message(f.Context(), f.Get("large"), nil)
		return err
	})
	f.Equal("the same bytes", bytes.Equal(message.Body, a.Message.Body), true)
}

func forgottenAndBack(f *Fixture) {
	var changes []*dedup.Change
	for i := range 20 {
		a := Arrival(strconv.Itoa(i), "")
		_, err := f.Accept(f.Context(), a, nil)
		f.OK(err)
		changes = append(changes,
			&dedup.Change{Key: a.Key, Seq: f.Get(a.Key.ID).Seq, Edit: func(e *dedup.Event) *dedup.Event { e.Payload = dedup.PayloadForgotten; return e }},
			&dedup.Change{Key: a.Key, Edit: func(e *dedup.Event) *dedup.Event {
				return cmp.Or(e, &dedup.Event{Endpoint: a.Key.Endpoint, ID: a.Key.ID, Payload: dedup.PayloadPruned})
			}})
	}
	f.Reopen()
	f.OK(f.Store.Apply(f.Context(), changes...))
	f.Reopen()
	for i := range 20 {
		f.Equal("its seq is a new one", f.Get(strconv.Itoa(i)).Seq > 20, true)
	}
}
