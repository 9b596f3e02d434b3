package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const (
	segmentFiles = "log/*.log"
	indexFiles   = "index/badger-*/"
	// otherRoute is a part of the site that has nothing to do with webhooks.
	otherRoute = "respond /other 200\n"
)

// files returns the paths in the default store that match a pattern.
func (n *node) files(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(n.StoreDir(), pattern)) // the patterns are well formed
	return paths
}

// filesWith returns the files under dir that contain text.
func filesWith(t testing.TB, dir, text string) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // a folder, or a file that has just gone
		if bytes.Contains(content, []byte(text)) {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// logBytes is the size of the default store's log.
func (n *node) logBytes() (total int64) {
	for _, path := range n.files(segmentFiles) {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// ageLog makes the segments of a stopped store a day older. Their names say when they were started.
func (n *node) ageLog() {
	for _, path := range n.files(segmentFiles) {
		var number, started int64
		_, err := fmt.Sscanf(filepath.Base(path), "%d-%d.log", &number, &started)
		must(n.t, err)
		older := fmt.Sprintf("%08d-%d.log", number, started-(24*time.Hour).Milliseconds())
		must(n.t, os.Rename(path, filepath.Join(filepath.Dir(path), older)))
	}
}

func (n *node) deleteIndex() { must(n.t, os.RemoveAll(filepath.Join(n.StoreDir(), "index"))) }

// slowDown delays each of some system calls from the next start on, so that a test can step into what is over in a moment.
func (n *node) slowDown(calls string, delay time.Duration) {
	n.underStrace("-o", os.DevNull, "-e", "trace="+calls, "-e", fmt.Sprintf("inject=%s:delay_enter=%d", calls, delay.Microseconds()))
}

// underStrace leaves the server as the test's own child, for signals to reach.
func (n *node) underStrace(options ...string) {
	must(n.t, rig.Need("strace"))
	n.Wrapper = append([]string{"strace", "-D", "--seccomp-bpf", "-f"}, options...)
}

// awaitOpen waits until the store takes events.
func (n *node) awaitOpen() {
	n.t.Helper()
	eventually(n.t, "the store takes events", func() bool { return n.status().Store.Error == "" })
}

// awaitOutput waits for texts in the log of this run.
func (n *node) awaitOutput(texts ...string) {
	n.t.Helper()
	eventuallyContains(n.t, "the log", n.Output, texts...)
}

func (n *node) expectSiteServes() {
	n.t.Helper()
	equal(n.t, "the rest of the site", fetch(n.t, "GET", "http://"+n.Address+"/other", "").status, 200)
}

// pause and resume go by the API, which costs far less than a start of the binary.
func (n *node) pause(name string) {
	n.t.Helper()
	n.post("pause?name=" + name)
}

func (n *node) resume(name string) {
	n.t.Helper()
	n.post("resume?name=" + name)
}

// post calls a route of the API that must succeed.
func (n *node) post(route string) string {
	n.t.Helper()
	r := fetch(n.t, "POST", "http://"+n.Admin+"/bonafide/"+route, "")
	if r.status != 200 {
		n.t.Fatalf("%s: %d %s", route, r.status, r.body)
	}
	return r.body
}
