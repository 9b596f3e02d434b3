package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

var writeFixtures = flag.String("write-fixtures", "", "folder, such as testdata/formats/4, to write a new format version's fixtures in")

const fixtureKey = "KEY=a key that opens only these test fixtures"

func fixtureOptions(more ...string) string {
	return global(append(more, "encryption_key {env.KEY}", "retention off")...)
}

var fixtureBodies = map[string]string{
	"evt_delivered": bodyOf("evt_delivered"), "evt_failed": bodyOf("evt_failed"),
	"evt_encrypted": bodyOf("evt_encrypted") + strings.Repeat(" ", 2000), "evt_journaled": "not UTF-8: \xff",
}

// What each released format left on users' disks must open whole, for good.
func TestStoredFormats(t *testing.T) {
	t.Parallel()
	if *writeFixtures != "" {
		makeFixtures(t, *writeFixtures)
	}
	for name, load := range map[string]func(t *testing.T, n *node, fixture string) (store string){
		"store*": func(t *testing.T, n *node, fixture string) string {
			must(t, os.CopyFS(n.StoreDir(), os.DirFS(fixture)))
			return ""
		},
		"postgres.sql": func(t *testing.T, _ *node, fixture string) string {
			dsn := newDatabase(t)
			must(t, rig.Exec(dsn, read(t, fixture)))
			return "store postgres " + dsn
		},
		"backup": func(t *testing.T, n *node, fixture string) string {
			write(t, filepath.Join(n.Dir, "key"), fixtureKey[4:])
			n.cli("restore --key-file key", fixture, "--store", n.StoreDir())
			return ""
		},
	} {
		eachVersion(t, name, func(t *testing.T, fixture string) {
			a, n := startApp(t, "sender"), newNode(t, fixtureKey)
			n.start(fixtureOptions(load(t, n, fixture)), hook(a.deliver("app")))
			expectFixtureEvents(t, n, a)
		})
	}
	eachVersion(t, "export.jsonl", func(t *testing.T, fixture string) {
		laptop := startApp(t, "developer")
		newNode(t).cli("replay --to", laptop.address, "--file", fixture)
		expectFixtureBodies(t, laptop)
	})
}

func eachVersion(t *testing.T, name string, test func(t *testing.T, fixture string)) {
	fixtures, _ := filepath.Glob(filepath.Join("testdata/formats/*", name))
	equal(t, "there is a fixture of "+name, len(fixtures) > 0, true)
	for _, fixture := range fixtures {
		path, _ := filepath.Abs(fixture)
		t.Run(fixture, func(t *testing.T) { test(t, path) })
	}
}

func expectFixtureEvents(t *testing.T, n *node, a *app) {
	n.awaitOpen()
	equal(t, "damage", n.status().Store.Damaged, false)
	states := ""
	for _, e := range n.events("") {
		states += e.ID + " " + string(e.State) + ", "
	}
	equal(t, "events", states, "evt_delivered delivered, evt_failed failed, evt_erased erased, evt_encrypted pending, evt_journaled pending, ")
	contains(t, "a story", n.cli("events --external-id customer-of-env_evt_failed"), "the app's complaint")
	n.expect("200 duplicate", webhook{id: "evt_erased"})
	n.resume("app")
	n.cli("replay evt_delivered evt_failed")
	n.awaitDrained()
	expectFixtureBodies(t, a)
}

func expectFixtureBodies(t *testing.T, a *app) {
	equal(t, "events delivered", len(a.taken()), len(fixtureBodies))
	for id, body := range fixtureBodies {
		equal(t, id, a.seen(id)[0].body, body)
	}
}

func makeFixtures(t *testing.T, dir string) {
	dir, _ = filepath.Abs(dir)
	must(t, os.Mkdir(dir, 0o755)) // an existing version is never written again
	a := startApp(t, "sender")
	site := hook(a.deliver("app", "retry_for 1ms"))
	n := start(t, "", site, fixtureKey)
	send := func(id string) { n.expect("202 accepted", webhook{id: id, body: fixtureBodies[id]}) }
	for i, id := range []string{"evt_delivered", "evt_failed", "evt_erased"} {
		a.set(always([]int{204, 500, 204}[i]))
		send(id)
		n.awaitDrained()
	}
	n.cli("erase --yes --envelope env_evt_erased")
	n.pause("app")
	n.reload(global("encryption_key {env.KEY}"), site)
	send("evt_encrypted")
	n.Stop()
	n.restart()
	send("evt_journaled")
	n.cli("backup", filepath.Join(dir, "backup"))
	write(t, filepath.Join(dir, "export.jsonl"), n.cli("export"))
	n.Kill()

	store := filepath.Join(dir, "store")
	must(t, os.CopyFS(store, os.DirFS(n.StoreDir())))
	must(t, os.Remove(filepath.Join(store, "SPARE"))) // only zeros
	names, _ := filepath.Glob(filepath.Join(store, indexFiles+"*"))
	for _, name := range names {
		if content := read(t, name); len(content) >= 1<<20 { // Badger's open files are long runs of zeros at the end
			write(t, name, content[:len(strings.TrimRight(content, "\x00"))+4096])
		}
	}

	dsn := newDatabase(t)
	write(t, filepath.Join(n.Dir, "key"), fixtureKey[4:])
	n.cli("restore --key-file key", filepath.Join(dir, "backup"), "--store", dsn)
	dump, err := rig.Run(dir, "pg_dump", "--inserts", "--no-owner", dsn)
	must(t, err)
	var statements strings.Builder
	for line := range strings.Lines(dump) {
		if !strings.HasPrefix(line, "--") && !strings.HasPrefix(line, `\`) && line != "\n" {
			statements.WriteString(line)
		}
	}
	write(t, filepath.Join(dir, "postgres.sql"), statements.String())
}
