package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var (
	binary string
	// raced is true if the tests, and so the binary, have the race detector.
	raced bool

	sharedPostgres *rig.Postgres
	startPostgres  = sync.OnceValue(func() (err error) {
		sharedPostgres, err = rig.StartPostgres(noSyncs)
		return err
	})
)

// noSyncs keeps PostgreSQL from waiting for a busy disk. Only a crash of the machine could tell.
const noSyncs = "fsync=off"

func TestMain(m *testing.M) {
	info, _ := debug.ReadBuildInfo()
	raced = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	// Tests spend most of their time waiting, so more of them run than there are cores.
	perCore := 4
	if raced {
		perCore = 2
	}
	if err := flag.Set("test.parallel", strconv.Itoa(min(perCore*runtime.GOMAXPROCS(0), 16))); err != nil {
		return err
	}
	flag.Parse() // after that, so that -parallel still counts

	// Whatever a program leaves in the temporary folder goes with this one.
	dir, err := os.MkdirTemp("", "bonafide-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, 0o755); err != nil { // some programs run as another user
		return err
	}
	if err := os.Setenv("TMPDIR", dir); err != nil {
		return err
	}
	binary, err = rig.Build(filepath.Join(dir, "bin"), fmt.Sprint("-race=", raced), "-ldflags=-s -w") // which links sooner
	if err != nil {
		return err
	}
	m.Run()
	sharedPostgres.Remove()
	stopChromium()
	return nil
}

func TestBinaryIsOfThisCheckout(t *testing.T) {
	t.Parallel()
	// Go caches a test's result by the files that it looks at, and the binary is made of all of these.
	must(t, filepath.WalkDir(rig.Path(), func(path string, entry os.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		_, err = os.Lstat(path)
		return err
	}))
	modules, err := rig.Run(".", binary, "list-modules")
	must(t, err)
	contains(t, "modules", modules, "http.handlers.bonafide_webhooks", "http.handlers.bonafide_inspector", "admin.api.bonafide")
}

func must(t testing.TB, err error) {
	t.Helper()
	rig.Require(t, err)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%s lacks %q:\n%.6000s", what, part, text)
		}
	}
}

func lacks(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%s has %q:\n%.6000s", what, part, text)
		}
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !rig.Until(rig.Timeout, done) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// eventuallyContains is contains for a text that takes a while to come.
func eventuallyContains(t testing.TB, what string, get func() string, parts ...string) {
	t.Helper()
	var text string
	rig.Until(rig.Timeout, func() bool {
		text = get()
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
	contains(t, what, text, parts...)
}

func write(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func newDatabase(t testing.TB) string {
	must(t, startPostgres())
	dsn, err := sharedPostgres.NewDatabase()
	must(t, err)
	return dsn
}

func global(options ...string) string {
	return "bonafide_webhooks {\n" + strings.Join(options, "\n") + "\n}"
}

// onBothStores runs a test with the store option of each kind.
func onBothStores(t *testing.T, test func(t *testing.T, store string)) {
	t.Parallel()
	t.Run("badger", func(t *testing.T) { t.Parallel(); test(t, "") })
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, "store postgres "+newDatabase(t)) })
}

// hook is the directive under the sender's secret, with options.
func hook(options ...string) string {
	return "bonafide_webhooks " + hookPath + " {\nsecret {env.SECRET}\n" + strings.Join(options, "\n") + "\n}\n"
}

// node is a Caddy under test. Its methods fail the test on an error.
type node struct {
	*rig.Caddy
	t testing.TB
	// earlier has what its earlier runs printed.
	earlier string
}

// lazyCollector saves a quarter of the CPU that a command takes to start. Servers run as they do for users.
const lazyCollector = "GOGC=400"

func newNode(t testing.TB, env ...string) *node {
	n := &node{t: t, Caddy: rig.NewCaddy(binary, t.TempDir(), append([]string{
		"SECRET=" + secret("sender"), "APP_SECRET=" + secret("app"), "BONA_FIDE_WEBHOOK_SECRET=" + secret("developer"), "GORACE=atexit_sleep_ms=0",
	}, env...)...)}
	n.CommandEnv = []string{lazyCollector}
	t.Cleanup(func() {
		if n.Process == nil {
			return
		}
		n.Kill()
		if t.Failed() {
			t.Logf("the gateway's log ends:\n%s", n.log()[max(0, len(n.log())-5000):])
		}
		if _, report, found := strings.Cut(n.log(), "DATA RACE"); found {
			t.Errorf("the gateway has a data race:%.12000s", report)
		}
		lacks(t, "the log", n.log(), "panic", secret("sender")[6:], secret("app")[6:])
	})
	return n
}

func start(t testing.TB, globals, site string, env ...string) *node {
	t.Helper()
	return newNode(t, env...).start(globals, site)
}

func (n *node) start(globals, site string) *node {
	n.t.Helper()
	must(n.t, n.Configure(globals, site))
	n.restart()
	return n
}

// restart starts the node again, after it was stopped or killed.
func (n *node) restart(args ...string) {
	n.t.Helper()
	if n.Process != nil {
		n.earlier += n.Output()
	}
	must(n.t, n.Start(args...))
	if n.Wrapper == nil { // a test that slows a start down means to step into it
		n.awaitRecovery()
	}
}

// awaitRecovery waits out the 503s of a store that is slow to open. It does not mind one that cannot.
func (n *node) awaitRecovery() {
	n.t.Helper()
	eventually(n.t, "the store has recovered", func() bool {
		r, _ := exchange(n.Admin, "GET /bonafide/status HTTP/1.1\r\nHost: "+n.Admin+"\r\n\r\n") // a config may have no admin endpoint
		return !strings.Contains(r.body, "still opening") && !strings.Contains(r.body, "% done; it resumes by itself")
	})
}

func (n *node) log() string { return n.earlier + n.Output() }

func (n *node) tryReload(globals, site string) error {
	must(n.t, n.Configure(globals, site))
	return n.Reload()
}

func (n *node) reload(globals, site string) {
	n.t.Helper()
	must(n.t, n.tryReload(globals, site))
}

// cli runs "caddy bonafide" with the words of command, then args.
func (n *node) cli(command string, args ...string) string {
	n.t.Helper()
	stdout, err := n.Do(slices.Concat([]string{"bonafide"}, strings.Fields(command), args)...)
	if err != nil {
		n.t.Fatalf("%v\n%s", err, stdout)
	}
	return stdout
}

// fails is cli for a command that must fail. It returns all that was printed.
func (n *node) fails(command string, args ...string) string {
	n.t.Helper()
	stdout, err := n.Do(slices.Concat([]string{"bonafide"}, strings.Fields(command), args)...)
	if err == nil {
		n.t.Fatalf("%s succeeded:\n%s", command, stdout)
	}
	return stdout + err.Error()
}

// background starts a command that runs on.
func (n *node) background(command string) *rig.Process {
	p, err := rig.Start(n.Command(append([]string{"bonafide"}, strings.Fields(command)...)...), "")
	must(n.t, err)
	n.t.Cleanup(p.Kill)
	return p
}

func (n *node) admin(path string) string {
	n.t.Helper()
	return fetch(n.t, "GET", "http://"+n.Admin+path, "").body
}

func (n *node) status() (status health.Status) {
	n.t.Helper()
	must(n.t, json.Unmarshal([]byte(n.admin("/bonafide/status")), &status))
	return status
}

func (n *node) warnings() string { return strings.Join(n.status().Warnings, "\n") }

func (n *node) awaitWarnings(parts ...string) {
	n.t.Helper()
	eventuallyContains(n.t, "the warnings", n.warnings, parts...)
}

// events waits while the store is away, as it is while its index is rebuilt.
func (n *node) events(query string) (events []export.Summary) {
	n.t.Helper()
	var r reply
	rig.Until(rig.Timeout, func() bool {
		r = fetch(n.t, "GET", "http://"+n.Admin+"/bonafide/events?skip_missing=true&"+query, "")
		return r.status != http.StatusServiceUnavailable
	})
	if r.status != http.StatusOK {
		n.t.Fatalf("events?%s: %d %s", query, r.status, r.body)
	}
	for line := range strings.Lines(r.body) {
		var e export.Summary
		must(n.t, json.Unmarshal([]byte(line), &e))
		events = append(events, e)
	}
	return events
}

func (n *node) event(id string) export.Summary {
	n.t.Helper()
	events := n.events("id=" + id)
	equal(n.t, "events with id "+id, len(events), 1)
	return events[0]
}

func (n *node) awaitState(id, state string) export.Summary {
	n.t.Helper()
	eventually(n.t, id+" is "+state, func() bool { return string(n.event(id).State) == state })
	return n.event(id)
}

func (n *node) awaitDrained() {
	n.t.Helper()
	eventually(n.t, "the backlog is gone", func() bool { return n.admin("/bonafide/count?state=pending") == `{"events":0}`+"\n" })
}
