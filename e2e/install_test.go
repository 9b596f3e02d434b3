//go:build install

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const (
	modulePath = "github.com/bonafide-webhooks/caddy-bonafide"
	xcaddy     = "github.com/caddyserver/xcaddy/cmd/xcaddy@v0.4.5"
)

// TestInstall builds the binary in each documented way, and runs the main job with it.
// It takes minutes and needs the module proxy, so it has a build tag.
func TestInstall(t *testing.T) {
	tools := t.TempDir()
	run := func(t *testing.T, dir string, env []string, command ...string) {
		if output, err := rig.Command(dir, env, command...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
	run(t, tools, []string{"GOBIN=" + tools}, "go", "install", xcaddy)

	for name, build := range map[string]func(t *testing.T, dir string){
		"go install": func(t *testing.T, dir string) {
			run(t, rig.Path(), []string{"GOBIN=" + dir}, "go", "install", "./cmd/caddy")
		},
		"xbuild": func(t *testing.T, dir string) {
			run(t, rig.Path(), nil, "go", "run", "./cmd/xbuild", "-output", filepath.Join(dir, "caddy"))
		},
		"xcaddy with a path": func(t *testing.T, dir string) {
			run(t, dir, nil, filepath.Join(tools, "xcaddy"), "build", "v2.11.9", "--with", modulePath+"@v0.0.0="+rig.Path())
		},
		"xcaddy with a git URL": func(t *testing.T, dir string) {
			run(t, dir, nil, "git", "clone", "--quiet", "--bare", rig.Path(), "origin.git")
			commit, err := rig.Run(filepath.Join(dir, "origin.git"), "git", "rev-parse", "HEAD")
			must(t, err)
			run(t, dir, []string{
				"GOPRIVATE=" + modulePath, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
				"GIT_CONFIG_KEY_0=url.file://" + filepath.Join(dir, "origin.git") + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
			}, filepath.Join(tools, "xcaddy"), "build", "v2.11.9", "--with", modulePath+"@"+commit[:12])
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, n := startApp(t, "sender"), newNode(t)
			dir := t.TempDir()
			build(t, dir)
			n.Binary = filepath.Join(dir, "caddy")
			n.start("", hook()+a.proxy())
			n.expect("401 bad_signature", webhook{id: "a", signers: "thief"})
			n.expect("204 delivered", webhook{id: "a"})
			n.expect("200 duplicate", webhook{id: "a"})
			contains(t, "events", n.cli("events"), "delivered")
		})
	}
}
