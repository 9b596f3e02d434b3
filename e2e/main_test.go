package e2e

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var (
	binary string
	// raced is true if the tests, and so the binary, have the race detector.
	raced bool

	sharedPostgres *rig.Postgres
	startPostgres  = sync.OnceValue(func() (err error) {
		sharedPostgres, err = rig.StartPostgres()
		return err
	})
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "bonafide-e2e-")
	if err != nil {
		log.Fatal(err)
	}
	info, _ := debug.ReadBuildInfo()
	raced = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if binary, err = rig.Build(dir, fmt.Sprint("-race=", raced)); err != nil {
		log.Fatal(err)
	}
	// Go caches a test's result by the files that it opens, and the binary is made of all of these.
	_ = filepath.WalkDir(rig.Path(), func(path string, entry os.DirEntry, _ error) error {
		if entry.Name() == ".git" || entry.Name() == "node_modules" {
			return filepath.SkipDir
		}
		sources = append(sources, path)
		return nil
	})
	status := m.Run()
	sharedPostgres.Remove()
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

var sources []string

func TestBinaryIsOfThisCheckout(t *testing.T) {
	for _, path := range sources {
		_, _ = os.Stat(path)
	}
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
	if !rig.Until(90*time.Second, done) {
		t.Fatalf("gave up waiting until %s", what)
	}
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
	// log has what its earlier runs printed.
	earlier string
}

func newNode(t testing.TB, env ...string) *node {
	n := &node{t: t, Caddy: rig.NewCaddy(binary, t.TempDir(), append([]string{
		"SECRET=" + secret("sender"), "APP_SECRET=" + secret("app"), "BONA_FIDE_WEBHOOK_SECRET=" + secret("developer"), "GORACE=atexit_sleep_ms=0",
	}, env...)...)}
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
}

func (n *node) log() string { return n.earlier + n.Output() }

func (n *node) tryReload(globals, site string) error {
	must(n.t, n.Configure(globals, site))
	_, err := n.Do("reload", "--force")
	return err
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

func (n *node) status() (status gateway.Status) {
	n.t.Helper()
	must(n.t, json.Unmarshal([]byte(n.admin("/bonafide/status")), &status))
	return status
}

func (n *node) warnings() string { return strings.Join(n.status().Warnings, "\n") }

func (n *node) events(query string) (events []export.Summary) {
	n.t.Helper()
	for line := range strings.Lines(n.admin("/bonafide/events?skip_missing=true&" + query)) {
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
