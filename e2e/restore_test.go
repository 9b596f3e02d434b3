package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// After a lost disk, traffic arrives before the operator does.
func TestRestoreMerge(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		lost := start(t, "", hook(newApp(t, "sender").deliver("app")))
		lost.accept("only_saved", "sent_again", "erased_before", "erased_since")
		lost.expect("202 accepted", webhook{id: "sibling", body: payload("sibling", "envelope.sealed", "env_erased_since", 1)})
		lost.cli("erase --yes --envelope env_erased_before")
		backup := filepath.Join(lost.Dir, "backup")
		lost.cli("backup", backup)
		lost.Stop()
		must(t, os.RemoveAll(lost.StoreDir()))

		a := startApp(t, "sender")
		n := start(t, global(store), hook(a.deliver("app")))
		n.accept("sent_again", "erased_before", "erased_since", "new")
		n.awaitDrained()
		n.cli("erase --yes --envelope env_erased_since")
		contains(t, "without --merge", n.fails("restore", backup), "already holds events", "--merge")
		contains(t, "the command", n.cli("restore --merge", backup), "Added 2 events; the store already had 3.")
		n.awaitDrained()
		equal(t, "repeats", a.audit([]string{"only_saved", "sent_again", "new"}), 0)
		for _, id := range []string{"erased_before", "erased_since", "sibling"} {
			equal(t, id, n.event(id).State, "erased")
		}
		equal(t, "requests for an erased envelope's event", len(a.seen("sibling")), 0)

		route := "http://" + n.Admin + "/bonafide/restore"
		binary := []string{"Content-Type", "application/octet-stream"}
		equal(t, "the API, without merge", fetch(t, "POST", route, read(t, backup), binary...).status, 409)
		contains(t, "the API", fetch(t, "POST", route+"?merge=true", read(t, backup), binary...).body, `"events":5`, `"already_present":5`)
		equal(t, "events", len(n.events("")), 6)
		lacks(t, "warnings", n.warnings(), "restore")
	})
}
