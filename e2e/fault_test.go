package e2e

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var (
	faultSeed   = flag.Uint64("fault.seed", 1, "seed of the fault tests")
	faultRounds = flag.Int("fault.rounds", 8, "faults that each looping fault test injects")
)

// flaky fails one request in ten, at random.
func flaky() behaviour {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(*faultSeed, 1))
	return func(http.ResponseWriter, *request) int {
		mu.Lock()
		defer mu.Unlock()
		if n := random.IntN(30); n < 3 {
			return []int{500, 404, 503}[n]
		}
		return 204
	}
}

const (
	senders     = 8
	concurrency = 4
)

// underFaults runs each form under traffic and a flaky app, with a fault at random moments.
func underFaults(t *testing.T, repeatsPerRound func(inFlight int) int, fault func(n *node, reload func())) {
	t.Parallel()
	for form, inFlight := range map[string]int{"pass-through": senders, "inbox": concurrency} {
		t.Run(form, func(t *testing.T) {
			a := startApp(t, "sender")
			a.set(flaky())
			site := func(round int) string {
				tolerance := fmt.Sprintf("tolerance %dm", 5+round)
				if form == "inbox" {
					return hook(tolerance, a.deliver("app", fmt.Sprint("concurrency ", concurrency)))
				}
				return hook(tolerance) + a.proxy()
			}
			n, random := start(t, "", site(0)), rand.New(rand.NewPCG(*faultSeed, 2))
			tr := startTraffic(t, senders, n)
			for round := range *faultRounds {
				tr.advance(t, 1+random.IntN(200))
				fault(n, func() { n.reload("", site(round+1)) })
			}
			ids := tr.stop()
			a.set(always(204))
			n.awaitDrained()
			if repeats, most := a.audit(ids), *faultRounds*repeatsPerRound(inFlight); repeats > most {
				t.Errorf("%d repeats, where at most %d were in flight", repeats, most)
			}
			equal(t, "genuine requests refused", form == "inbox" && tr.refused.Load() > 0, false)
			lacks(t, "warnings", n.warnings(), "damaged")
		})
	}
}

func TestFaultKill9(t *testing.T) {
	underFaults(t, func(inFlight int) int { return inFlight }, func(n *node, reload func()) {
		reload()
		n.Kill()
		n.restart()
	})
}

func TestFaultReloadStormsAndShutdowns(t *testing.T) {
	underFaults(t, func(int) int { return 0 }, func(n *node, reload func()) {
		for range 4 {
			reload()
		}
		equal(n.t, "exit status", n.Stop(), 0)
		n.restart()
	})
}

func TestFaultBadApps(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(func(w http.ResponseWriter, r *request) int {
		switch kind, _, _ := strings.Cut(r.id, "-"); {
		case len(a.seen(r.id)) > 1:
			return 204
		case kind == "hang":
			<-r.Context().Done()
		case kind == "reset":
			panic(http.ErrAbortHandler)
		case kind == "cut":
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "half")
		case kind == "endless":
			for range 1 << 16 {
				if _, err := w.Write(make([]byte, 64<<10)); err != nil {
					break
				}
			}
		}
		return 0
	})
	n := start(t, "", hook("timeout 2s")+a.proxy())
	for kind, want := range map[string]string{"hang": "504 failed", "reset": "502 failed", "cut": "502 failed"} {
		n.expect(want, webhook{id: kind})
		n.expect("204 delivered", webhook{id: kind})
	}
	n.expect("200 delivered", webhook{id: "endless"})

	n.reload("", hook("timeout 2s", a.deliver("app")))
	for kind, attempts := range map[string]int{"hang": 2, "reset": 2, "cut": 2, "endless": 1} {
		n.accept(kind + "-inbox")
		equal(t, "attempts at "+kind, n.awaitState(kind+"-inbox", "delivered").Deliveries[0].AttemptCount, attempts)
	}
}

func TestFaultUnsignedUploads(t *testing.T) {
	a := startApp(t, "sender")
	n := start(t, "", hook()+a.proxy())
	upload := webhook{id: "flood", signers: "thief", body: strings.Repeat("x", 10<<20)}.text(n.Address)
	for name, sent := range map[string]int{"stalled": 1 << 10, "stalled near the end": len(upload) - 1, "fast": len(upload)} {
		var (
			flood sync.WaitGroup
			conns []net.Conn
		)
		for range 200 {
			conn, err := net.Dial("tcp", n.Address)
			must(t, err)
			conns = append(conns, conn)
			flood.Go(func() {
				if _, err := io.Copy(conn, io.LimitReader(strings.NewReader(upload), int64(sent))); err == nil {
					_, _ = conn.Read(make([]byte, 1))
				}
			})
		}
		time.Sleep(time.Second)
		n.expect("204 delivered", webhook{id: "small beside " + name})
		n.expect("204 delivered", webhook{id: "large beside " + name, body: strings.Repeat("y", 3<<20)})
		time.Sleep(2 * time.Second)
		for _, conn := range conns {
			_ = conn.Close()
		}
		flood.Wait()
	}
	peak := n.Usage().Peak
	if t.Logf("peak memory: %d MiB", peak); peak > 512 && !raced {
		t.Errorf("peak memory is %d MiB", peak)
	}
	if lines := strings.Count(n.log(), "refused a webhook"); lines == 0 || lines > 30 {
		t.Errorf("600 uploads made %d log lines", lines)
	}
	equal(t, "uploads that reached the app or the store", len(a.seen("flood"))+len(n.events("id=flood")), 0)
}

func TestFaultFullDisk(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if _, err := rig.Run(".", "mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk); err != nil {
		must(t, fmt.Errorf("the right to mount a small disk is %w: %w", rig.ErrMissing, err))
	}
	t.Cleanup(func() { _, _ = rig.Run(".", "umount", "-l", disk) })
	filler := filepath.Join(disk, "filler")
	a := startApp(t, "sender")
	n := start(t, "debug\n"+global("store badger "+disk+"/store", "min_free_disk 128MiB"), hook(a.deliver("app"))+"respond /other 200")
	tr := startTraffic(t, senders, n)
	refusing := func() {
		eventually(t, "webhooks get 503", func() bool { return n.try(webhook{id: "probe"}).status == 503 })
		equal(t, "the rest of the site", fetch(t, "GET", "http://"+n.Address+"/other", "").status, 200)
		// If a write met the full disk first, the advice comes when the store tries to reopen.
		eventually(t, "a warning gives the remedy", func() bool { return strings.Contains(n.warnings(), "free some space") })
	}

	for _, stop := range []func(){nil, func() { equal(t, "exit status", n.Stop(), 0) }, func() { n.Kill() }} {
		tr.advance(t, 200)
		_, err := rig.Run(".", "dd", "if=/dev/zero", "of="+filler, "bs=1M", "count=300")
		contains(t, "filling the disk", fmt.Sprint(err), "No space left")
		if refusing(); stop == nil {
			eventually(t, "Caddy's event has fired", func() bool { return strings.Contains(n.log(), "bonafide_disk_low") })
		} else {
			stop()
			n.restart()
			refusing()
		}
		must(t, os.Remove(filler))
	}
	tr.advance(t, 200)
	ids := tr.stop()
	n.awaitDrained()
	a.audit(ids)
}

func TestFaultStoreInUse(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	first := start(t, "", hook()+a.proxy())
	first.expect("204 delivered", webhook{id: "a"})
	second := start(t, global("store badger "+first.StoreDir()), hook()+"respond /other 200\n"+a.proxy())
	second.expect("503 unavailable", webhook{id: "a"})
	equal(t, "the rest of the site", fetch(t, "GET", "http://"+second.Address+"/other", "").status, 200)
	contains(t, "the log", second.log(), "another process has it open")
	first.Stop()
	eventually(t, "it recovers", func() bool { return second.try(webhook{id: "a"}).String() == "200 duplicate" })
}

// Whatever happens to one file, each event is delivered whole or the damage is reported.
func TestFaultDamagedFiles(t *testing.T) {
	t.Parallel()
	large := func(id string) string { return bodyOf(id) + strings.Repeat(" ", 3000) }
	origin := start(t, "", hook(newApp(t, "sender").deliver("app")))
	origin.cli("pause app")
	ids := numbered("evt_", 60)
	for i, id := range ids {
		if origin.expect("202 accepted", webhook{id: id, body: large(id)}); i == 40 {
			origin.Stop()
			origin.restart()
		}
	}
	origin.Kill()
	random := rand.New(rand.NewPCG(*faultSeed, 3))
	for _, pattern := range []string{"*.sst", "*.payloads", "JOURNAL-*", "MANIFEST", "*.mem"} {
		for _, truncate := range []bool{true, false} {
			a, n := startApp(t, "sender"), newNode(t)
			must(t, os.CopyFS(n.StoreDir(), os.DirFS(origin.StoreDir())))
			name := spoil(t, filepath.Join(n.StoreDir(), pattern), truncate, random)
			n.start("", hook(a.deliver("app"))+"respond /other 200")
			if _, err := n.Do("bonafide", "resume", "app"); err == nil {
				n.awaitDrained()
			}
			for _, r := range a.seen("") {
				equal(t, "a delivered body", r.body, large(r.id))
			}
			reported := regexp.MustCompile("damaged|503").MatchString(n.warnings())
			t.Logf("%s, truncated %v: %d of %d delivered, reported %v", name, truncate, len(a.taken()), len(ids), reported)
			equal(t, "events lost in silence", len(a.taken()) < len(ids) && !reported, false)
			equal(t, "the rest of the site", fetch(t, "GET", "http://"+n.Address+"/other", "").status, 200)
			n.Kill()
		}
	}
}

// spoil cuts short, or flips bits in, the written part of the fullest file that matches pattern.
func spoil(t *testing.T, pattern string, truncate bool, random *rand.Rand) string {
	names, _ := filepath.Glob(pattern)
	var (
		name    string
		written int
	)
	for _, candidate := range names {
		if size := len(strings.TrimRight(read(t, candidate), "\x00")); size > written {
			name, written = candidate, size
		}
	}
	content := []byte(read(t, name))
	for range 3 {
		content[random.IntN(written)] ^= 1 << random.IntN(8)
	}
	if truncate {
		content = []byte(read(t, name))[:random.IntN(written)]
	}
	write(t, name, string(content))
	return filepath.Base(name)
}

func TestFaultNo2xxPrecedesItsSync(t *testing.T) {
	t.Parallel()
	must(t, rig.Need("strace"))
	a, n := startApp(t, "sender"), newNode(t)
	trace := filepath.Join(n.Dir, "trace")
	n.Wrapper = []string{"strace", "--seccomp-bpf", "-f", "-y", "-s", "100000", "-e", "trace=write,pwrite64,fdatasync", "-o", trace}
	inbox := strings.Replace(hook("name inbox", newApp(t, "sender").deliver("app")), hookPath, "/inbox", 1)
	n.start("", "header >X-Id {http.bonafide.id}\n"+hook()+inbox+a.proxy())
	pid, _ := strconv.Atoi(strings.Fields(read(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", n.Cmd.Process.Pid)))[0])
	server, err := os.FindProcess(pid)
	must(t, err)
	defer func() { _ = server.Kill() }()
	var sending sync.WaitGroup
	for sender := range 10 {
		sending.Go(func() {
			for i := range 10 {
				n.try(webhook{id: fmt.Sprintf("evt_%d%d", sender, i), target: []string{hookPath, "/inbox"}[i%2]})
			}
		})
	}
	sending.Wait()
	n.expect("202 accepted", webhook{id: "evt_large", target: "/inbox", body: strings.Repeat("x", 1<<20)})
	must(t, server.Signal(syscall.SIGTERM))
	<-n.Exited

	// An id is written, then synced by a call that began after the write, and only then answered.
	written, syncing, synced, answered := map[string]bool{}, map[string]bool{}, map[string]bool{}, 0
	id, answer := regexp.MustCompile(`evt_\d\d`), regexp.MustCompile(`write\(.*"HTTP/1.1 20[24].*X-Id: (evt_\d\d)`)
	for line := range strings.Lines(read(t, trace)) {
		if strings.Contains(line, "pwrite64(") && strings.Contains(line, "JOURNAL") {
			for _, found := range id.FindAllString(line, -1) {
				written[found] = true
			}
		}
		if strings.Contains(line, "fdatasync(") && strings.Contains(line, "JOURNAL") {
			syncing, written = written, map[string]bool{}
		}
		if strings.Contains(line, "fdatasync") && strings.HasSuffix(line, "= 0\n") {
			for found := range syncing {
				synced[found] = true
			}
		}
		if match := answer.FindStringSubmatch(line); match != nil {
			answered++
			equal(t, match[1]+" was synced before its answer", synced[match[1]], true)
		}
	}
	equal(t, "answers traced", answered, 100)

	// A large payload is not in the journal, so it is synced before the journal points to it.
	order := `(?s)pwrite64\(\d+<[^>]*payloads>[^\n]*\.\.\., 10\d{5}, .*fdatasync\(\d+<[^>]*payloads>.*pwrite64\([^\n]*JOURNAL[^\n]*evt_large` +
		`.*fdatasync\([^\n]*JOURNAL.*X-Id: evt_large`
	equal(t, "a large payload's syncs are in order", regexp.MustCompile(order).MatchString(read(t, trace)), true)
}
