package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/pgstore"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// cluster measures what is particular to PostgreSQL. -only picks among nodes, rows and churn.
func (b *bench) cluster() error {
	for _, part := range []struct {
		name    string
		measure func(dsn string) error
	}{{"nodes", b.nodesAddUp}, {"rows", b.manyRows}, {"churn", b.churn}} {
		if !b.wants(part.name) {
			continue
		}
		dsn, err := b.database()
		if err != nil {
			return err
		}
		if err := part.measure(dsn); err != nil {
			return err
		}
	}
	return nil
}

// nodesAddUp gives each node the same number of senders, and a distant database.
func (b *bench) nodesAddUp(dsn string) error {
	link, err := rig.NewLink(dsn, 20*time.Millisecond)
	if err != nil {
		return err
	}
	defer link.Close()
	var nodes []*subject
	for range 3 {
		node, err := b.start(acknowledge.with(func(s *setup) { s.global = "store postgres " + link.DSN }), standardLoad)
		if err != nil {
			return err
		}
		defer node.stop()
		nodes = append(nodes, node)
	}
	if _, err := acknowledged(nodes, 5*time.Second); err != nil { // connections prepare their statements
		return err
	}
	var ones, threes, ratios []float64
	for range b.rounds {
		one, err := acknowledged(nodes[:1], b.length)
		if err != nil {
			return err
		}
		three, err := acknowledged(nodes, b.length)
		if err != nil {
			return err
		}
		ones = append(ones, one)
		threes = append(threes, three)
		ratios = append(ratios, three/one)
	}
	heading("20 ms each way to PostgreSQL, 64 connections a node", "Measured")
	row("One node acknowledges", "%.0f events/s", quantile(ones, 0.5))
	row("Three nodes acknowledge", "%.0f events/s", quantile(threes, 0.5))
	row("Three ÷ one", "%.2f (%.2f–%.2f)", quantile(ratios, 0.5), quantile(ratios, 0), quantile(ratios, 0.999))
	return nil
}

// acknowledged loads all nodes at once, and returns the events that they take in a second.
func acknowledged(nodes []*subject, length time.Duration) (float64, error) {
	var loads sync.WaitGroup
	results, errs := make([]sent, len(nodes)), make([]error, len(nodes))
	start := time.Now()
	for i, node := range nodes {
		loads.Go(func() { results[i], errs[i] = standardLoad.run(node.address, length, math.MaxInt32, false) })
	}
	loads.Wait()
	events := 0
	for _, result := range results {
		events += len(result.latencies)
		if result.unexpected > 0 {
			errs = append(errs, fmt.Errorf("%d events were not acknowledged", result.unexpected))
		}
	}
	return float64(events) / time.Since(start).Seconds(), errors.Join(errs...)
}

// manyRows measures reads of a store that is mostly delivered, with a backlog at its end.
func (b *bench) manyRows(dsn string) error {
	small := load{size: 400, connections: 64} // no read that is measured depends on the payloads' size
	s, err := b.start(endToEnd.with(func(s *setup) {
		s.global = "store postgres " + dsn
		s.site += "vars user bench\nbonafide_inspector /inspector {\nuser {vars.user}\n}"
	}), small)
	if err != nil {
		return err
	}
	defer s.stop()
	const samples = 500
	first, backlog := sequence.Load(), b.events/100
	if _, err := s.run(small, time.Hour, samples); err != nil {
		return err
	}
	if err := multiply(dsn, b.events-samples-backlog); err != nil {
		return err
	}
	if _, err := s.caddy.Do("bonafide", "pause", "app"); err != nil {
		return err
	}
	if _, err := small.run(s.address, time.Hour, backlog, false); err != nil {
		return err
	}
	heading(fmt.Sprintf("PostgreSQL with %d events, the last %d pending", b.events, backlog), "Measured")
	return queries(s, first, sequence.Load())
}

// multiply adds copies of the stored events under new names, which is quicker than to deliver so many.
func multiply(dsn string, copies int) error {
	ctx := context.Background()
	store, err := pgstore.Open(ctx, dsn)
	if err != nil {
		return err
	}
	defer store.Close()
	samples, err := store.List(ctx, dedup.Query{States: []dedup.State{dedup.Delivered}, Limit: 400})
	if err != nil {
		return err
	}
	payloads, err := store.Payloads(ctx, samples[0].Seq)
	if err != nil {
		return err
	}
	var changes []*dedup.Change
	for n := range uint64(copies) {
		e := samples[n%uint64(len(samples))].Clone()
		customer := sha256.Sum256(fmt.Append(nil, n/40))
		e.ID = "copy_" + scramble(n)
		e.Envelope = "env_copy_" + scramble(n/4)
		e.Vault.Index = customer[:len(e.Vault.Index)]
		e.ReceivedAt = dedup.At(time.Now())
		changes = append(changes, &dedup.Change{Key: e.Key(), Payload: payloads[0], Edit: func(*dedup.Event) *dedup.Event { return e.Clone() }})
		if len(changes) < 4096 && n+1 < uint64(copies) {
			continue
		}
		if err := store.Apply(ctx, changes...); err != nil {
			return err
		}
		changes = nil
	}
	return nil
}

// churn takes events through their whole life, until their ids are forgotten. A
// day passes in a second, and autovacuum looks every second in place of every minute.
func (b *bench) churn(dsn string) error {
	const days, perDay, retention = 100, 500, 3 * 24 * time.Hour
	for _, sql := range []string{"ALTER SYSTEM SET autovacuum_naptime = 1", "SELECT pg_reload_conf()"} {
		if err := rig.Exec(dsn, sql); err != nil {
			return err
		}
	}
	ctx := context.Background()
	store, err := pgstore.Open(ctx, dsn)
	if err != nil {
		return err
	}
	defer store.Close()
	ledger, err := dedup.NewLedger(ctx, store, seal.Keys{})
	if err != nil {
		return err
	}
	var sizes []string
	start := time.Now()
	for day := 1; day <= days; day++ {
		now := start.AddDate(0, 0, day)
		if err := acceptAndDeliver(ctx, ledger, perDay, now); err != nil {
			return err
		}
		if _, _, err := ledger.Prune(ctx, retention, now); err != nil {
			return err
		}
		time.Sleep(time.Until(start.Add(time.Duration(day) * time.Second)))
		if day%(days/10) == 0 {
			sizes = append(sizes, fmt.Sprintf("%.1f", float64(ledger.Health(ctx).Size)/(1<<20)))
		}
	}
	heading(fmt.Sprintf("PostgreSQL through %d days of %d events, kept for 3", days, perDay), "Measured")
	row("MiB of tables and indexes, by tenths", "%s", strings.Join(sizes, ", "))
	return nil
}

func acceptAndDeliver(ctx context.Context, ledger *dedup.Ledger, events int, now time.Time) error {
	queue := dedup.Queue{Endpoint: "default", Destination: "app"}
	err := inParallel(make([]request, events), func(r request) error {
		standardLoad.next(&r)
		arrival := &dedup.Arrival{Key: dedup.Key{Endpoint: queue.Endpoint, ID: r.id}, Facts: event.Read(r.body), Message: dedup.Message{Body: r.body}, At: now}
		_, err := ledger.Accept(ctx, arrival, []string{queue.Destination})
		return err
	})
	if err != nil {
		return err
	}
	leases, _, err := ledger.Lease(ctx, dedup.LeaseRequest{Queue: queue, Limit: events, TTL: time.Minute})
	if err != nil {
		return err
	}
	return inParallel(leases, func(lease dedup.Lease) error {
		_, err := ledger.Settle(ctx, lease, dedup.Result{Attempt: dedup.Attempt{At: dedup.At(now), Status: 204}})
		return err
	})
}

func inParallel[T any](items []T, do func(T) error) error {
	for some := range slices.Chunk(items, standardLoad.connections) {
		var running sync.WaitGroup
		errs := make([]error, len(some))
		for i, item := range some {
			running.Go(func() { errs[i] = do(item) })
		}
		running.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}
