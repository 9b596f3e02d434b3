package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

func TestFaultStoreInUse(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	first := start(t, "", hook()+a.proxy())
	first.expect("204 delivered", webhook{id: "a"})
	second := start(t, global("store badger "+first.StoreDir()), hook()+otherRoute+a.proxy())
	second.expect("503 unavailable", webhook{id: "a"})
	second.expectSiteServes()
	second.awaitOutput("another process has it open")
	first.Stop()
	eventually(t, "it recovers", func() bool { return second.try(webhook{id: "a"}).String() == "200 duplicate" })
}

func TestFaultDirectoryDeletedOrReplaced(t *testing.T) {
	t.Parallel()
	for name, replacement := range map[string]func(t *testing.T, dir, old string){
		"deleted":          func(t *testing.T, _, old string) { must(t, os.RemoveAll(old)) },
		"replaced, empty":  func(t *testing.T, dir, _ string) { must(t, os.MkdirAll(dir, 0o700)) },
		"replaced by copy": func(t *testing.T, dir, old string) { must(t, os.Rename(old+".copy", dir)) },
	} {
		t.Run(name, func(t *testing.T) {
			a := startApp(t, "sender")
			n := start(t, "", hook(a.deliver("app"))+otherRoute)
			n.pause("app")
			before := n.load("before_", 20)
			n.cli("backup backup")
			old := filepath.Join(n.Dir, "old")
			must(t, os.CopyFS(old+".copy", os.DirFS(n.StoreDir())))
			must(t, os.Rename(n.StoreDir(), old))
			replacement(t, n.StoreDir(), old)

			after := n.load("after_", 20)
			n.expectSiteServes()
			n.awaitWarnings("deleted or replaced", "restore --merge")
			n.Kill()
			n.restart()
			for _, id := range after {
				n.event(id)
			}
			n.cli("restore backup --merge")
			n.resume("app")
			n.awaitDrained()
			a.audit(append(before, after...))
		})
	}
}

// Kubernetes' fsGroup gives a volume whose root is not the server's, and whose mode it cannot change.
func TestFaultVolumeOfAnotherOwner(t *testing.T) {
	t.Parallel()
	must(t, rig.Need("setpriv"))
	if os.Geteuid() != 0 {
		must(t, fmt.Errorf("the right to run as another user is %w", rig.ErrMissing))
	}
	const user, group = 54321, 54322
	a, n := startApp(t, "sender"), newNode(t)
	volume := filepath.Join(n.Dir, "volume")
	must(t, os.Mkdir(volume, 0o700))
	must(t, os.Chown(volume, 0, group))
	must(t, os.Chmod(volume, 0o770|os.ModeSetgid))
	must(t, n.Configure(global("store badger "+volume), hook(a.deliver("app"))))
	for _, path := range []string{n.Dir, filepath.Join(n.Dir, "Caddyfile")} {
		must(t, os.Chown(path, user, user))
	}
	for _, path := range []string{filepath.Dir(n.Dir), filepath.Dir(binary), binary} {
		must(t, os.Chmod(path, 0o755))
	}
	n.Wrapper = []string{"setpriv", "--reuid", strconv.Itoa(user), "--regid", strconv.Itoa(user), "--groups", strconv.Itoa(group)}
	asUser := func(command string) string {
		output, err := rig.Command(n.Dir, n.Env, append(n.Wrapper, strings.Fields(binary+" bonafide "+command)...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", command, err, output)
		}
		return string(output)
	}

	n.restart()
	n.awaitOpen()
	n.accept("a")
	n.awaitState("a", "delivered")
	n.Stop()
	contains(t, "a command as root", n.fails("events --store", volume), "belongs to another user")
	asUser("backup saved --store " + volume)
	contains(t, "a restore as root", n.fails("restore saved --store new/store"), "would be root's")
	contains(t, "a command as the server's user", asUser("events --store "+volume), "delivered")
	n.restart()
	n.awaitOpen()
	n.expect("200 duplicate", webhook{id: "a"})

	for name, want := range map[string]os.FileMode{".": 0o770, "log": 0o700, "index": 0o700} {
		info, err := os.Stat(filepath.Join(volume, name))
		must(t, err)
		equal(t, "the mode of "+name, info.Mode().Perm(), want)
	}
}
