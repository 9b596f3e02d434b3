package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func row(what, format string, args ...any) {
	fmt.Printf("| %s | %s |\n", what, fmt.Sprintf(format, args...))
}

// scale fills a paused inbox, and measures everything that users do with a large store.
// With "-only PostgreSQL", the store is that, and with "-only fill" it stops once the store is full.
func (b *bench) scale() error {
	inbox := acknowledge.with(func(s *setup) { s.site += "vars user bench\nbonafide_inspector /inspector {\nuser {vars.user}\n}" })
	if b.only == "PostgreSQL" {
		onPostgres(&inbox)
	}
	proxy, err := b.start(bare, standardLoad)
	if err != nil {
		return err
	}
	defer proxy.stop()
	s, err := b.start(inbox, standardLoad)
	if err != nil {
		return err
	}
	defer func() { s.stop() }()

	heading(fmt.Sprintf("A store of %d events of 2 KiB", b.events), "Measured")
	idle(proxy, s)
	first := sequence.Load()
	steps := []func() error{
		func() error { return b.fill(proxy, s) },
		func() error { return restart(s, "From a start after `kill -9` to the first 202") },
		func() error { return queries(s, first, sequence.Load()) },
		func() error { return b.scans(s) },
		func() error { return searchUnderLoad(s, b.events) },
		func() error { return eraseUnderLoad(s, first) },
		func() error { return b.watched(s) },
		func() error { return b.commands(s, first) },
		func() error { return rebuild(s) },
	}
	if b.only == "fill" {
		steps = steps[:2]
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func idle(proxy, s *subject) {
	const period = 10 * time.Second
	s.settle()
	proxyBefore, before := proxy.usage(), s.usage()
	time.Sleep(period)
	row("Idle and empty, beyond bare Caddy", "%d MiB, %.1f%% of a core", s.usage().Anonymous-proxy.usage().Anonymous,
		100*(s.usage().CPU-before.CPU-(proxy.usage().CPU-proxyBefore.CPU)).Seconds()/period.Seconds())
}

// fill sends the events in tenths. A short round of the bare proxy follows each, to cancel the machine's drift.
func (b *bench) fill(proxy, s *subject) error {
	var rates, ratios, memory []string
	for range 10 {
		tenth, err := s.run(standardLoad, time.Hour, b.events/10)
		if err != nil {
			return err
		}
		baseline, err := proxy.run(standardLoad, b.length, b.events/10)
		if err != nil {
			return err
		}
		rates = append(rates, fmt.Sprintf("%.1f", tenth.perSecond/1000))
		ratios = append(ratios, fmt.Sprintf("%.2f", tenth.perSecond/baseline.perSecond))
		memory = append(memory, strconv.Itoa(tenth.memory))
	}
	row("Thousands acknowledged a second, by tenths", "%s", strings.Join(rates, ", "))
	row("The same ÷ bare proxy", "%s", strings.Join(ratios, ", "))
	row("Peak memory in each tenth, MiB", "%s", strings.Join(memory, ", "))
	return nil
}

func rebuild(s *subject) error {
	if s.global != "" {
		return nil // PostgreSQL
	}
	s.caddy.Kill()
	if err := os.RemoveAll(filepath.Join(s.caddy.StoreDir(), "index")); err != nil {
		return err
	}
	return restart(s, "From a start with no index, after the drain, to the first 202")
}

func restart(s *subject, what string) error {
	s.caddy.Kill()
	start := time.Now()
	if err := s.caddy.Start(); err != nil {
		return err
	}
	s.processes = []*rig.Process{s.caddy.Process}
	peakMemory := s.watchMemory()
	accepted := rig.Until(10*time.Minute, func() bool {
		one, _ := load{size: standardLoad.size, connections: 1}.run(s.address, time.Minute, 1, false)
		return len(one.latencies) == 1
	})
	row(what, "%.1f s, in %d MiB", time.Since(start).Seconds(), peakMemory())
	if !accepted {
		return errors.New("the gateway did not recover")
	}
	s.settle()
	return nil
}

func get(url string) (time.Duration, error) { return call(http.MethodGet, url, nil) }

func call(method, address string, form url.Values) (time.Duration, error) {
	start := time.Now()
	request, err := http.NewRequestWithContext(context.Background(), method, address, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", address, response.Status)
	}
	return time.Since(start), err
}

// queries reports the slowest of each kind, taking the median of three tries of each.
func queries(s *subject, first, last uint64) error {
	n := first + 44 // among the oldest
	id := "evt_" + scramble(n)
	envelope := "env_" + scramble(n/4)
	customer := fmt.Sprint("customer_", n/40)
	for _, kind := range []struct {
		name, base string
		paths      []string
	}{
		{"API: lookup by id, envelope, external id, pending or failed", s.caddy.Admin + "/bonafide/events?", []string{
			"id=" + id, "id=evt_" + scramble(last), "envelope=" + envelope, "external_id=" + customer, "external_id=nobody",
			"state=pending&limit=50", "state=failed",
		}},
		{"API: first 50 of a selection", s.caddy.Admin + "/bonafide/events?limit=50&", []string{
			"", "type=recipient.*", "endpoint=default&state=pending&type=envelope.created",
			"since=1h", "until=30s", "until=7d", "since=2m&until=1m&type=envelope.completed", "after=0",
		}},
		{"API: status and metrics", s.caddy.Admin + "/", []string{"bonafide/status", "metrics"}},
		{"Inspector: any page", s.address + "/inspector/", []string{
			"", "?range=day", "events", "events?q=" + customer, "events?state=failed", "event?id=" + id, "envelope?id=" + envelope, "failed", "preview?all=1", "refusals",
		}},
	} {
		var worst time.Duration
		for _, path := range kind.paths {
			tries := make([]time.Duration, 3)
			for i := range tries {
				var err error
				tries[i], err = get("http://" + kind.base + path)
				if err != nil {
					return err
				}
			}
			worst = max(worst, quantile(tries, 0.5))
		}
		row(kind.name+", slowest", "%s", milliseconds(worst))
	}
	return nil
}

// scans times selections that match nothing, and so read every record.
func (b *bench) scans(s *subject) error {
	var worst time.Duration
	for _, filter := range []string{"type=webhook.test", "signed_by=00000000", "mode=test"} {
		took, err := get("http://" + s.caddy.Admin + "/bonafide/events?" + filter)
		if err != nil {
			return err
		}
		worst = max(worst, took)
	}
	row("API: a filter that reads every record, slowest", "%.0f events/s", float64(b.events)/worst.Seconds())
	return nil
}

// searchUnderLoad looks for text that no payload has, beside one sender.
func searchUnderLoad(s *subject, events int) error {
	var searched atomic.Bool
	slowest := make(chan time.Duration)
	go func() {
		var worst time.Duration
		for more := true; more; more = !searched.Load() {
			result, _ := load{size: standardLoad.size, connections: 1}.run(s.address, time.Second, math.MaxInt32, false)
			worst = slices.Max(append(result.latencies, worst))
		}
		slowest <- worst
	}()
	// The bound leaves out the sender's events, so that the number searched is known.
	form := url.Values{"contains": {"nobody@example.com"}, "before": {strconv.Itoa(events + 1)}}
	took, err := call(http.MethodPost, "http://"+s.caddy.Admin+"/bonafide/count", form)
	searched.Store(true)
	row("API: `count` with `contains`, over all events", "%.0f events/s; the slowest webhook meanwhile took %s", float64(events)/took.Seconds(), milliseconds(<-slowest))
	return err
}

// erasedEnvelopes of four events each are erased at once, beside one sender.
const erasedEnvelopes = 50

func eraseUnderLoad(s *subject, first uint64) error {
	form := url.Values{}
	for i := range uint64(erasedEnvelopes) {
		form.Add("envelope", "env_"+scramble(first/4+100+i*(sequence.Load()-first)/4/(2*erasedEnvelopes)))
	}
	intake := make(chan sent)
	go func() {
		result, _ := load{size: standardLoad.size, connections: 1}.run(s.address, time.Second, math.MaxInt32, false)
		intake <- result
	}()
	time.Sleep(300 * time.Millisecond)
	took, err := call(http.MethodPost, "http://"+s.caddy.Admin+"/bonafide/erase", form)
	row(fmt.Sprintf("API: erasing %d envelopes", erasedEnvelopes), "%s; the slowest webhook meanwhile took %s", milliseconds(took), milliseconds(slices.Max(append((<-intake).latencies, 0))))
	return err
}

// watched measures what an open overview costs.
func (b *bench) watched(s *subject) error {
	const refreshes = 200
	before := s.usage().CPU
	for range refreshes {
		if _, err := get("http://" + s.address + "/inspector/"); err != nil {
			return err
		}
	}
	each := (s.usage().CPU - before) / refreshes
	row("An open overview, refreshed every 2 s", "%s of CPU a refresh, %.2f%% of a core", milliseconds(each), 100*each.Seconds()/2)
	return nil
}

func (b *bench) commands(s *subject, first uint64) error {
	app, some := s.app.Addr().String(), b.events/10
	peakMemory := s.watchMemory()
	defer peakMemory()
	limit := fmt.Sprint(some)
	export := filepath.Join(s.dir, "export")
	backup := filepath.Join(s.dir, "backup")
	for _, c := range []struct {
		name, command, stdout string
		events                int
	}{
		{name: "status", command: "status"},
		{name: "show", command: "show evt_" + scramble(first+44)},
		{name: "events --json", command: "events --json", events: b.events},
		{name: "export", command: "export", events: b.events},
		{name: "export --redact", command: "export --redact --limit " + limit, stdout: export, events: some},
		{name: "replay --file --to", command: "replay --file " + export + " --to " + app, events: some},
		{name: "replay --to", command: "replay --limit " + limit + " --to " + app, events: some},
		{name: "replay --to --concurrency 16", command: "replay --concurrency 16 --limit " + limit + " --to " + app, events: some},
		{name: "backup", command: "backup " + backup, events: b.events},
		{name: "restore --store", command: "restore " + backup + " --store " + filepath.Join(s.dir, "restored"), events: b.events},
		{name: "erase", command: "erase --yes --envelope env_" + scramble((first+44)/4)},
		{name: "discard", command: "discard --limit " + limit, events: some},
		{name: "replay --no-wait", command: "replay --no-wait --limit " + limit, events: some},
	} {
		took, peak, err := timeCommand(s.caddy, c.command, c.stdout)
		if err != nil {
			return err
		}
		if c.events == 0 {
			row("`"+c.name+"`", "%.2f s", took.Seconds())
		} else {
			row("`"+c.name+"`", "%.0f events/s, in %d MiB", float64(c.events)/took.Seconds(), peak)
		}
	}

	start, owed := time.Now(), s.app.requests.Load()+int64(b.events)-4*(erasedEnvelopes+1)
	if _, err := s.caddy.Do("bonafide", "resume", "app"); err != nil {
		return err
	}
	if !rig.Until(time.Hour, func() bool { return s.app.requests.Load() >= owed }) {
		return errors.New("the backlog did not drain")
	}
	row("Draining the backlog", "%.0f events/s", float64(b.events)/time.Since(start).Seconds())
	row("The gateway's peak memory through the commands and the drain", "%d MiB", peakMemory())
	s.settle()
	return nil
}

func timeCommand(c *rig.Caddy, command, stdout string) (took time.Duration, peak int, err error) {
	if stdout == "" {
		stdout = os.DevNull
	}
	// The shell becomes the command, so the process is the one to measure.
	start := time.Now()
	p, err := rig.Start(rig.Command(c.Dir, c.Env, append([]string{"sh", "-c", `exec "$@" >"$0"`, stdout, c.Binary, "bonafide"}, strings.Fields(command)...)...), "")
	if err != nil {
		return 0, 0, err
	}
	rig.Until(time.Hour, func() bool {
		peak = max(peak, p.Usage().Anonymous)
		return !p.Running()
	})
	if !p.Cmd.ProcessState.Success() {
		err = fmt.Errorf("%s: %s", command, p.Output())
	}
	return time.Since(start), peak, err
}
