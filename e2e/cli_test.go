package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// Each transcript gets a gateway with an inbox at $GATEWAY, which delivers to an
// app that refuses envelope.voided unless it is a replay. $LAPTOP is an app that
// verifies with $BONA_FIDE_WEBHOOK_SECRET, and refuses envelope.expired.
func TestTranscripts(t *testing.T) {
	t.Parallel()
	type world struct {
		node    *node
		laptop  *app
		service *bonaFide
	}
	worldOf := func(ts *testscript.TestScript) world { return ts.Value("world").(world) }
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			production, laptop, service := startApp(t, "app"), startApp(t, "sender"), startBonaFide(t)
			production.set(func(_ http.ResponseWriter, r *request) int {
				return map[bool]int{true: 500, false: 204}[strings.Contains(r.body, "envelope.voided") && r.Header.Get("Bonafide-Replay") == ""]
			})
			laptop.set(func(_ http.ResponseWriter, r *request) int {
				return map[bool]int{true: 500, false: 204}[strings.Contains(r.body, "envelope.expired")]
			})
			n := start(t, "", hook("app_secret {env.APP_SECRET}", production.deliver("app", "retry_for 1ms")))
			env.Values["world"] = world{n, laptop, service}
			env.Vars = append(append(append(env.Vars, n.Env...), service.env()...),
				"PATH="+filepath.Dir(binary), "TZ=UTC", lazyCollector, "BONA_FIDE_WEBHOOK_SECRET="+secret("sender"),
				"GATEWAY="+n.Address, "LAPTOP="+laptop.address, "NOBODY="+rig.FreeAddress(), "STORE="+n.StoreDir(),
				"SIGNATURE="+sign("sender", "evt_1", "1700000000", `{"a":1}`))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"drain":        func(ts *testscript.TestScript, _ bool, _ []string) { worldOf(ts).node.awaitDrained() },
			"stop-gateway": func(ts *testscript.TestScript, _ bool, _ []string) { worldOf(ts).node.Stop() },
			"laptop-took": func(ts *testscript.TestScript, _ bool, _ []string) {
				_, _ = fmt.Fprintln(ts.Stdout(), worldOf(ts).laptop.taken())
			},
			"service-got": func(ts *testscript.TestScript, _ bool, _ []string) {
				_, _ = fmt.Fprint(ts.Stdout(), worldOf(ts).service.log())
			},
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
			},
		},
	})
}

func TestEveryCommandHasExamplesAndIsInTheReference(t *testing.T) {
	t.Parallel()
	n, reference := newNode(t), read(t, rig.Path("docs", "commands.md"))
	scripts, _ := filepath.Glob("testdata/script/*.txtar")
	transcripts := ""
	for _, script := range scripts {
		transcripts += read(t, script)
	}
	var visit func(command string)
	visit = func(command string) {
		help := n.cli(command + " --help")
		contains(t, command+" --help", help, "Examples:\n  caddy bonafide "+command)
		contains(t, "the transcripts", transcripts, "caddy bonafide "+command)
		contains(t, "the reference", reference, strings.TrimSpace("`"+command))
		_, flags, _ := strings.Cut(help, "\nFlags:")
		for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(flags, -1) {
			contains(t, "the reference", reference, flag[1])
		}
		if command != "" && command != "account " {
			return
		}
		completions, err := n.Do(append(strings.Fields("__complete bonafide "+command), "")...)
		must(t, err)
		for _, sub := range regexp.MustCompile(`(?m)^(\w+)\t`).FindAllStringSubmatch(completions, -1) {
			visit(command + sub[1] + map[string]string{"account": " "}[sub[1]])
		}
	}
	visit("")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	demo := n.background("demo --json")
	var about struct{ Inspector, Password, Admin, Directory string }
	eventually(t, "it has said where it is", func() bool {
		line := regexp.MustCompile(`\{"gateway".*\n`).FindString(demo.Output())
		return json.Unmarshal([]byte(line), &about) == nil
	})
	n.Admin = about.Admin
	eventually(t, "there is traffic", func() bool { return len(n.events("state=delivered")) > 20 && len(n.status().Refusals) > 0 })
	contains(t, "status through its inspector", n.cli("status --url", about.Inspector, "--user", "demo:"+about.Password), "Endpoint default (inbox)")
	equal(t, "exit status on Ctrl-C", demo.Signal(os.Interrupt), 0)
	_, err := os.Stat(about.Directory)
	equal(t, "its store is gone", os.IsNotExist(err), true)
}
