package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

func TestFaultNo2xxPrecedesItsSync(t *testing.T) {
	t.Parallel()
	a, n := startApp(t, "sender"), newNode(t)
	trace := filepath.Join(n.Dir, "trace")
	// Slow syncs give an answer that does not wait for one the time to overtake it.
	n.underStrace("-y", "-s", "100000", "-e", "trace=write,pwrite64,fdatasync", "-e", "inject=fdatasync:delay_enter=10000", "-o", trace)
	inbox := strings.Replace(hook("name inbox", newApp(t, "sender").deliver("app")), hookPath, "/inbox", 1)
	n.start("", "header >X-Id {http.bonafide.id}\n"+hook()+inbox+a.proxy())
	var sending sync.WaitGroup
	for sender := range 10 {
		sending.Go(func() {
			for i := range 10 {
				n.try(webhook{id: fmt.Sprintf("evt_%d%d", sender, i), target: []string{hookPath, "/inbox"}[i%2]})
			}
		})
	}
	sending.Wait()
	n.expect("202 accepted", webhook{id: "evt_xx", target: "/inbox", body: strings.Repeat("x", 5<<19)})
	n.Stop()
	eventually(t, "the trace is complete", func() bool { return strings.Contains(read(t, trace), "X-Id: evt_xx") })

	// An id is written, then synced by a call that began after the write, and only then answered.
	var (
		id        = regexp.MustCompile(`evt_[\dx]{2}`)
		logWrite  = regexp.MustCompile(`^\d+ +pwrite64\(\d+<[^>]*\.log>`)
		largePart = regexp.MustCompile(`"\.\.\., \d{6,}, `)
		logSync   = regexp.MustCompile(`^\d+ +fdatasync\(\d+<[^>]*\.log>`)
		success   = regexp.MustCompile(`^\d+ +(<\.\.\. )?fdatasync.* = 0\b`)
		answer    = regexp.MustCompile(`write\(.*"HTTP/1.1 20[24].*X-Id: (evt_..)`)

		written, syncing []string
		syncingThread    string
		synced           = map[string]bool{}
		answered         int
	)
	for line := range strings.Lines(read(t, trace)) {
		thread, _, _ := strings.Cut(line, " ")
		switch {
		case logWrite.MatchString(line):
			written = append(written, id.FindAllString(line, -1)...)
			if largePart.MatchString(line) { // it takes several writes, and only the first has its id
				written, synced["evt_xx"] = append(written, "evt_xx"), false
			}
		case logSync.MatchString(line):
			syncing, syncingThread = written, thread
			written = nil
		}
		if thread == syncingThread && success.MatchString(line) {
			for _, found := range syncing {
				synced[found] = true
			}
			syncingThread = ""
		}
		match := answer.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		answered++
		equal(t, match[1]+" was synced before its answer", synced[match[1]], true)
	}
	equal(t, "answers traced", answered, 101)
}
