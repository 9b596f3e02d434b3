// Command bench measures the gateway against a bare reverse_proxy in the same
// run, and prints Markdown tables. docs/performance.md gives the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

type bench struct {
	binary, dir string
	rounds      int
	length      time.Duration
	events      int
	only        string
	postgres    *rig.Postgres
}

func main() {
	var b bench
	suite := flag.String("suite", "main", "main, wide (other loads and configs), scale (a large store), postgres (nodes, rows, churn), or all")
	flag.StringVar(&b.binary, "caddy", "", "binary to measure (default: build this checkout)")
	flag.StringVar(&b.dir, "dir", "", "where the stores go; it must be on a real disk (default: the temporary directory)")
	flag.IntVar(&b.rounds, "rounds", 21, "interleaved rounds")
	flag.DurationVar(&b.length, "for", time.Second, "length of a round")
	flag.IntVar(&b.events, "events", 1_000_000, "events in the scale suite")
	flag.StringVar(&b.only, "only", "", "measure only the rows whose name has this text")
	flag.Parse()
	if err := b.run(*suite); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(suite string) (err error) {
	suites := map[string][]func() error{"main": {b.main}, "wide": {b.wide, b.idleEndpoints}, "scale": {b.scale}, "postgres": {b.cluster}, "all": {b.main, b.wide, b.idleEndpoints, b.scale, b.cluster}}
	if suites[suite] == nil || b.rounds < 1 || b.events < 1000 {
		return errors.New("-suite must be main, wide, scale, postgres or all, -rounds at least 1, and -events at least 1000")
	}
	b.dir, err = os.MkdirTemp(b.dir, "bonafide-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	defer func() { b.postgres.Remove() }()
	if b.binary == "" {
		b.binary, err = rig.Build(b.dir)
		if err != nil {
			return err
		}
	}
	fmt.Printf("%s/%s, %d cores, %s; the median of %d rounds of %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), b.rounds, b.length)
	for _, part := range suites[suite] {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// wants reports whether -only leaves a row in.
func (b *bench) wants(name string) bool { return strings.Contains(name, b.only) }

func (b *bench) database() (_ string, err error) {
	if b.postgres == nil {
		b.postgres, err = rig.StartPostgres()
		if err != nil {
			return "", err
		}
	}
	return b.postgres.NewDatabase()
}

func heading(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

// result is all the rounds of one setup.
type result struct {
	name          string
	rates, ratios []float64
	sent
	cpu     time.Duration
	peak    int
	startup time.Duration
}

func (r *result) cpuPerEvent() time.Duration {
	return (r.cpu / time.Duration(max(1, len(r.latencies)))).Round(time.Microsecond)
}

func (r *result) ratio() string {
	text := fmt.Sprintf("%.2f", quantile(r.ratios, 0.5))
	if r.unexpected > 0 {
		text += fmt.Sprintf(" (%d other answers)", r.unexpected)
	}
	return text
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// compare measures setups against a bare proxy, whose result is the first.
func (b *bench) compare(l load, setups ...setup) ([]*result, error) {
	return b.compareWithFirst(l, append([]setup{bare}, setups...))
}

// compareWithFirst runs a load on each setup in turn, round after round. A setup that lacks a program is left out.
func (b *bench) compareWithFirst(l load, setups []setup) ([]*result, error) {
	var (
		subjects []*subject
		results  []*result
	)
	for _, s := range setups {
		running, err := b.start(s, l)
		if errors.Is(err, rig.ErrMissing) {
			log.Printf("left out %q: %v", s.name, err)
			continue
		} else if err != nil {
			return nil, err
		}
		defer running.stop()
		subjects = append(subjects, running)
		results = append(results, &result{name: s.name, startup: running.startup})
	}
	for n := range b.rounds + 1 {
		var baseline float64
		for i, s := range subjects {
			r, err := s.run(l, b.length, math.MaxInt32)
			if err != nil {
				return nil, err
			}
			if i == 0 {
				baseline = r.perSecond
			}
			if n > 0 { // the first round only warms up
				all := results[i]
				all.rates = append(all.rates, r.perSecond)
				all.ratios = append(all.ratios, r.perSecond/baseline)
				all.latencies = append(all.latencies, r.latencies...)
				all.unexpected += r.unexpected
				all.cpu += r.cpu
				all.peak = max(all.peak, r.memory)
			}
		}
	}
	return results, nil
}

func (b *bench) main() error {
	var setups []setup
	for _, s := range []setup{passThrough, acknowledge, endToEnd, passThrough.with(onPostgres), endToEnd.with(onPostgres), rival} {
		if b.wants(s.name + "$") {
			setups = append(setups, s)
		}
	}
	results, err := b.compare(standardLoad, setups...)
	heading("2 KiB, 64 connections", "÷ bare proxy", "Range", "Events/s", "p50", "p99", "CPU/event", "Peak memory")
	for _, r := range results {
		fmt.Printf("| %s | %s | %.2f–%.2f | %.0f | %s | %s | %d µs | %d MiB |\n", r.name, r.ratio(), quantile(r.ratios, 0), quantile(r.ratios, 0.999),
			quantile(r.rates, 0.5), milliseconds(quantile(r.latencies, 0.5)), milliseconds(quantile(r.latencies, 0.99)), r.cpuPerEvent().Microseconds(), r.peak)
	}
	return err
}
