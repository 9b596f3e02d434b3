package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// recipe returns the first code block under a heading of a page in docs/.
func recipe(t *testing.T, page, heading string) string {
	t.Helper()
	pattern := regexp.MustCompile(`(?s)# ` + regexp.QuoteMeta(heading) + "\n.*?```\\w+\n(.*?)```")
	match := pattern.FindStringSubmatch(read(t, rig.Path("docs", page)))
	if match == nil {
		t.Fatalf("%s has no code under %q", page, heading)
	}
	return match[1]
}

// packagedHost is a machine with Caddy's package, in a node's directory. The
// documented commands run on it, and the test plays systemd's part.
type packagedHost struct {
	*node
	t *testing.T
}

func newPackagedHost(t *testing.T) packagedHost {
	h := packagedHost{newNode(t), t}
	for _, dir := range []string{"/usr/local/bin", "/etc/caddy", "/etc/systemd/system", "/var/lib/caddy"} {
		must(t, os.MkdirAll(h.Dir+dir, 0o700))
	}
	write(t, h.Dir+"/etc/systemd/system/caddy.service", read(t, "testdata/systemd/caddy.service"))
	must(t, os.Symlink(rig.Path("examples"), filepath.Join(h.Dir, "examples")))
	// A script is as good as a copy of the binary, and much smaller.
	write(t, filepath.Join(h.Dir, "caddy"), "#!/bin/sh\nexec '"+binary+"' \"$@\"\n")
	h.setSite("respond 404")
	must(t, h.follow("Replacing a packaged Caddy"))
	dropIn := h.Dir + "/etc/systemd/system/caddy.service.d/bonafide.conf"
	write(t, dropIn, h.rooted(read(t, dropIn)))
	return h
}

var systemPath = regexp.MustCompile(`/(usr/local/bin|etc|var/lib)\b`)

func (h packagedHost) rooted(text string) string {
	return systemPath.ReplaceAllStringFunc(text, func(path string) string { return h.Dir + path })
}

func (h packagedHost) setSite(site string) {
	must(h.t, h.Configure("", site))
	must(h.t, os.Rename(filepath.Join(h.Dir, "Caddyfile"), h.Dir+"/etc/caddy/Caddyfile"))
}

// follow runs the commands under a heading of the install page, as the test's own user.
func (h packagedHost) follow(heading string) error {
	const unprivileged = `sudo() { if [ "$1" = -u ]; then shift 2; fi; "$@"; }; chgrp() { :; }; systemctl() { :; }` + "\n"
	script := unprivileged + h.rooted(recipe(h.t, "install.md", heading))
	env := []string{"BONA_FIDE_WEBHOOK_SECRET=" + secret("sender"), "HOME=" + h.Dir + "/var/lib/caddy", "XDG_DATA_HOME=", "XDG_CONFIG_HOME="}
	output, err := rig.Command(h.Dir, env, "sh", "-ec", script).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// setting returns the words of the last value that the unit and its drop-ins give a key.
func (h packagedHost) setting(key string) (words []string) {
	dropIns, err := filepath.Glob(h.Dir + "/etc/systemd/system/caddy.service.d/*.conf")
	must(h.t, err)
	for _, file := range append([]string{h.Dir + "/etc/systemd/system/caddy.service"}, dropIns...) {
		for line := range strings.Lines(read(h.t, file)) {
			if value, found := strings.CutPrefix(line, key+"="); found {
				words = strings.Fields(value)
			}
		}
	}
	return words
}

func (h packagedHost) unitEnvironment() []string {
	env := []string{"HOME=" + h.Dir + "/var/lib/caddy", "XDG_DATA_HOME=", "XDG_CONFIG_HOME=", "CADDY_ADMIN=" + h.Admin, "GORACE=atexit_sleep_ms=0"}
	env = append(env, h.setting("Environment")...)
	return append(env, strings.Fields(read(h.t, strings.TrimPrefix(h.setting("EnvironmentFile")[0], "-")))...)
}

func (h packagedHost) restartUnit() {
	if h.Process != nil {
		equal(h.t, "the exit status", h.Stop(), 0)
	}
	command := h.setting("ExecStart")
	equal(h.t, "the unit's subcommand", command[1], "run")
	h.Binary = command[0]
	h.Env = h.unitEnvironment()
	h.restart(command[2:]...)
}

func (h packagedHost) reloadUnit() {
	output, err := rig.Command(h.Dir, h.unitEnvironment(), h.setting("ExecReload")...).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%v: %s", err, output)
	}
	must(h.t, h.AwaitOldListeners())
}

func hookWithEnvSecret(options ...string) string {
	return strings.Replace(hook(options...), "env.SECRET", "env.BONA_FIDE_WEBHOOK_SECRET", 1)
}

func TestSystemdAcceptsTheDropIns(t *testing.T) {
	t.Parallel()
	must(t, rig.Need("systemd-analyze"))
	h := newPackagedHost(t)
	unit := h.Dir + "/etc/systemd/system/caddy.service"
	// It only warns of most mistakes, and also of those in the machine's own units.
	complaints := func(dropIn string) string {
		write(t, unit+".d/data.conf", dropIn)
		output, _ := rig.Command(h.Dir, nil, "systemd-analyze", "verify", "--man=no", unit).CombinedOutput()
		return strings.Join(regexp.MustCompile(`.*caddy.*`).FindAllString(string(output), -1), "\n")
	}
	contains(t, "the verdict on a mistake", complaints("[Service]\nTimeoutStopSecs=60\n"), "TimeoutStopSecs")
	equal(t, "the verdict", complaints(recipe(t, "install.md", "From a unit that set `XDG_DATA_HOME`")), "")
}

func TestReplacingAndUpgradingAPackagedCaddy(t *testing.T) {
	t.Parallel()
	a, h := startApp(t, "sender"), newPackagedHost(t)
	h.restartUnit()
	h.setSite(hookWithEnvSecret() + a.proxy())
	h.reloadUnit()
	h.expect("204 delivered", webhook{id: "a"})
	equal(t, "the store", h.status().Store.Name, h.Dir+"/var/lib/caddy/.local/share/caddy/bonafide")

	// A new secret in the environment takes a restart.
	write(t, h.Dir+"/etc/caddy/env", "BONA_FIDE_WEBHOOK_SECRET="+secret("next")+"\n")
	h.reloadUnit()
	h.expect("401 bad_signature", webhook{id: "a", signers: "next"})

	installed := h.Dir + "/usr/local/bin/caddy"
	write(t, filepath.Join(h.Dir, "caddy"), read(t, installed)+"# the next build\n")
	h.setSite(hookWithEnvSecret("no_such_option"))
	contains(t, "the error of an upgrade", fmt.Sprint(h.follow("Upgrading")), "no_such_option")
	lacks(t, "the binary after a refused upgrade", read(t, installed), "the next build")
	h.setSite(hookWithEnvSecret() + a.proxy())
	must(t, h.follow("Upgrading"))
	contains(t, "the binary", read(t, installed), "the next build")
	h.restartUnit()
	h.expect("200 duplicate", webhook{id: "a", signers: "next"})

	build := h.status().Build
	contains(t, "go.mod", read(t, rig.Path("go.mod")), "github.com/caddyserver/caddy/v2 "+build.Caddy+"\n")
	contains(t, "status", h.cli("status"), "Build: bonafide_webhooks "+build.Version+", Caddy "+build.Caddy+", "+runtime.Version())
	file, err := os.Stat(binary)
	must(t, err)
	equal(t, "the binary's date", build.FileTime.Unix(), file.ModTime().Unix())
}

func TestTheStoreIsFoundWithAndWithoutTheDataDropIn(t *testing.T) {
	t.Parallel()
	a, h := startApp(t, "sender"), newPackagedHost(t)
	dropIn := h.Dir + "/etc/systemd/system/caddy.service.d/data.conf"
	write(t, dropIn, h.rooted(recipe(t, "install.md", "From a unit that set `XDG_DATA_HOME`")))
	h.setSite(hookWithEnvSecret() + a.proxy())
	h.restartUnit()
	h.expect("204 delivered", webhook{id: "a"})
	equal(t, "the store", h.status().Store.Name, h.Dir+"/var/lib/caddy/bonafide")

	must(t, os.Remove(dropIn))
	h.restartUnit()
	h.expect("200 duplicate", webhook{id: "a"})
}

func TestAStopIsBounded(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook()+a.proxy())
	n.reload("", hook()+a.proxy())
	lacks(t, "the log of a reload", n.log(), "grace period initiated")
	equal(t, "the exit status", n.Stop(), 0)
	contains(t, "the log of a stop", n.log(), `grace period initiated","duration":30}`)

	// The config's own period stands, and ends a request that never would.
	a.set(func(_ http.ResponseWriter, r *request) int {
		<-r.Context().Done()
		return 0
	})
	n.start("grace_period 100ms", hook()+a.proxy())
	go n.try(webhook{id: "endless", target: "/download"})
	a.await("endless", 1)
	equal(t, "the exit status", n.Stop(), 0)
	contains(t, "the log of a stop", n.log(), `grace period initiated","duration":0.1}`)
}
