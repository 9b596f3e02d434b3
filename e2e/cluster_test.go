package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func startCluster(t *testing.T, dsn, site string) (nodes []*node) {
	for range 3 {
		nodes = append(nodes, start(t, global("store postgres {env.DSN}"), site, "DSN="+dsn))
	}
	return nodes
}

func filesUnder(t *testing.T, dir string) (files []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	}))
	return files
}

func TestClusterDeliversExactlyOnce(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"pass-through", "inbox"} {
		a, laptop := startApp(t, "sender"), startApp(t, "developer")
		site := map[string]string{"pass-through": hook() + a.proxy(), "inbox": hook(a.deliver("app", "ordered"))}[form]
		nodes := startCluster(t, newDatabase(t), site)
		nodes[2].background("replay --follow --all --to " + laptop.address)
		tr := startTraffic(t, senders, nodes...)
		tr.advance(t, 150)
		ids := tr.stop()
		nodes[0].awaitDrained()
		equal(t, "repeats", a.audit(ids), 0)
		eventually(t, "the follower has them all", func() bool { return len(laptop.taken()) >= len(ids) })
		equal(t, "repeats at the follower", laptop.audit(ids), 0)

		if form == "inbox" {
			nodes[0].pause("app")
			nodes[1].accept("held")
			nodes[2].awaitWarnings("is paused, with 1 event waiting")
			nodes[0].Stop()
			nodes[1].resume("app")
			nodes[2].awaitState("held", "delivered")
		}
	}
}

func TestFaultClusterLosesANodeAndItsDatabase(t *testing.T) {
	t.Parallel()
	database, err := rig.StartPostgres(noSyncs)
	must(t, err)
	t.Cleanup(database.Remove)
	dsn, err := database.NewDatabase()
	must(t, err)

	database.Crash()
	a := startApp(t, "sender")
	nodes := startCluster(t, dsn, hook(a.deliver("app", "timeout 2s"))+"respond /other 200")
	nodes[0].expect("503 unavailable", webhook{id: "early"})
	equal(t, "the rest of the site", fetch(t, "GET", "http://"+nodes[0].Address+"/other", "").status, 200)
	must(t, database.Start())

	tr := startTraffic(t, senders, nodes...)
	tr.advance(t, 100)
	nodes[0].Kill()
	tr.advance(t, 100)
	database.Crash()
	nodes[1].expect("503 unavailable", webhook{id: "meanwhile"})
	must(t, database.Start())
	tr.advance(t, 100)
	ids := tr.stop()
	nodes[1].awaitDrained()
	if repeats := a.audit(ids); repeats > 3*16 {
		t.Errorf("%d repeats, with 16 in flight on each node", repeats)
	}
}

func TestEncryptedBacklogMovesToPostgres(t *testing.T) {
	t.Parallel()
	dsn, a, ids := newDatabase(t), startApp(t, "sender"), numbered("evt_", 40)
	oldKey, newKey := "KEY1="+secret("key 1"), "KEY2="+secret("key 2")
	site := hook(a.deliver("app"))
	n := start(t, global("encryption_key {env.KEY1}"), site, oldKey, newKey)
	n.accept(ids[0])
	n.awaitDrained()
	n.pause("app")
	contains(t, "dropping a key in use", fmt.Sprint(n.tryReload(global("encryption_key {env.KEY2}"), site)), "missing or wrong encryption key")
	const keys = "encryption_key {env.KEY2} {env.KEY1}"
	n.reload(global(keys), site)
	n.accept(ids[1:]...)
	n.cli("backup backup")
	n.Stop()
	for _, file := range append(filesUnder(t, n.StoreDir()), filepath.Join(n.Dir, "backup")) {
		lacks(t, file, read(t, file), "customer-of", "חתימה")
	}

	n.start("", site)
	n.expect("503 unavailable", webhook{id: ids[0]})
	contains(t, "without the key", n.fails("events"), "missing or wrong encryption key")
	n.Stop()

	write(t, filepath.Join(n.Dir, "keys"), "\ufeff"+newKey[5:]+"\r\n\r\n"+oldKey[5:]+"\r\n")
	contains(t, "the stopped store", n.cli("show evt_0 --key-file keys --store", n.StoreDir()), "customer-of-env_evt_0")
	contains(t, "restoring without the key", n.fails("restore backup --store", dsn), "missing or wrong encryption key")
	whole := read(t, filepath.Join(n.Dir, "backup"))
	write(t, filepath.Join(n.Dir, "cut"), whole[:len(whole)-60])
	contains(t, "a truncated backup", n.fails("restore cut --key-file keys --store", dsn), "truncated")
	contains(t, "restoring", n.cli("restore backup --key-file keys --store", dsn), "Restored 40 events, 39 of them pending")

	must(t, os.RemoveAll(n.StoreDir()))
	n.start(global("store postgres "+dsn, keys), site)
	n.expect("200 duplicate", webhook{id: ids[0]})
	n.resume("app")
	n.awaitDrained()
	equal(t, "repeats", a.audit(ids), 0)
	equal(t, "found by external id", len(n.events("external_id=customer-of-env_evt_0")), 1)
}

func TestEraseAndRetention(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a := startApp(t, "sender")
		n := start(t, global(store), hook(a.deliver("app")))
		tr := startTraffic(t, 2, n)
		n.accept("victim")
		n.expect("202 accepted", webhook{id: "sibling", body: `{"data":{"envelope":{"id":"env_victim"}}}`})
		tr.advance(t, 50)
		contains(t, "the receipt", n.cli("erase --yes --external-id customer-of-env_victim"), "Erased 2 events")
		if store == "" {
			for _, file := range filesUnder(t, n.StoreDir()) {
				content, _ := os.ReadFile(file) // one may have just been compacted away
				equal(t, "the external id is in "+file, strings.Contains(string(content), "customer-of-env_victim"), false)
			}
		}
		n.expect("200 duplicate", webhook{id: "victim"})
		lacks(t, "the export and the log", n.cli("export victim sibling")+n.log(), "customer-of-env_victim", "חתימה")
		ids := tr.stop()
		n.awaitDrained()
		equal(t, "delivered around the erasure", len(n.events("state=delivered")), len(ids))

		n.reload(global(store, "retention 1s"), hook(newApp(t, "sender").deliver("app")))
		n.accept("waiting")
		eventually(t, "the old payloads are pruned", func() bool { return n.status().Store.Keys["none"] == 1 })
		n.expect("200 duplicate", webhook{id: ids[0]})
		equal(t, "the pending one", n.cli("show --body waiting"), bodyOf("waiting"))
	})
}
