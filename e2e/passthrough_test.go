package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// The README's quick start, with the npm package as the sender and the Express example as the app.
func TestQuickStart(t *testing.T) {
	t.Parallel()
	express, address := startExpress(t, "sender")
	n := newNode(t, "BONA_FIDE_WEBHOOK_SECRET="+secret("sender"))
	run := func(appAddress string) {
		n.Env = append(n.Env, "SITE_ADDRESS=http://"+n.Address, "APP_ADDRESS="+appAddress)
		n.restart("--config", rig.Path("examples", "Caddyfile"))
	}
	signed := func(signer, id string, age time.Duration) webhook {
		return npmSigned(t, "standardwebhooks", secret(signer), id, age)
	}
	broken := startApp(t, "sender")
	broken.set(always(500))

	once, retried := signed("sender", "evt_once", 0), signed("sender", "evt_retried", 0)
	run(address)
	n.expect("204 delivered", once)
	n.expect("200 duplicate", once)
	n.expect("401 bad_signature", signed("thief", "evt_forged", 0))
	n.expect("401 stale", signed("sender", "evt_stale", 6*time.Minute))
	n.Kill()
	run(broken.address)
	n.expect("500 failed", retried)
	n.Kill()
	run(address)
	n.expect("200 duplicate", once)
	n.expect("204 delivered", retried)
	eventually(t, "Express has logged", func() bool { return strings.Contains(express.Output(), "received evt_retried") })
	equal(t, "times received", strings.Count(express.Output(), "evt_once"), 1)
	lacks(t, "Express's log", express.Output(), "refused", "evt_forged", "evt_stale")

	second := startApp(t, "sender")
	n.cli("replay evt_once --to", second.address)
	equal(t, "repeats at the second app", second.audit([]string{"evt_once"}), 0)
	equal(t, "events stored", len(n.events("")), 2)
}

func hasFlask() bool {
	_, err := rig.Run(".", "/usr/bin/python3", "-c", "import flask")
	return err == nil
}

func TestOtherExampleReceivers(t *testing.T) {
	t.Parallel()
	goReceiver := filepath.Join(t.TempDir(), "receiver")
	_, err := rig.Run(rig.Path(), "go", "build", "-ldflags=-s -w", "-o", goReceiver, "./examples/go")
	must(t, err)
	for name, command := range map[string][]string{"go": {goReceiver}, "flask": {"/usr/bin/python3", "app.py"}} {
		t.Run(name, func(t *testing.T) {
			if name == "flask" && !hasFlask() {
				must(t, fmt.Errorf("python3-flask is %w", rig.ErrMissing))
			}
			_, address := startProgram(t, rig.Path("examples", name), []string{"BONA_FIDE_WEBHOOK_SECRET=" + secret("sender")}, command...)
			direct := &node{t: t, Caddy: &rig.Caddy{Address: address}}
			direct.expect("400", webhook{id: "a", signers: "thief"})
			direct.expect("400", webhook{id: "a", timestamp: "1700000000"})
			start(t, "", hook()+"reverse_proxy "+address).expect("204 delivered", webhook{id: "a", signers: "new sender"})
		})
	}
}

func TestAnswersToTheSender(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a := startApp(t, "sender")
		n := start(t, global(store), hook("max_body 1KiB", "mode live", "tolerance 4m")+a.proxy()+"handle_errors {\nrespond 200\n}")
		at := func(offset time.Duration) string { return strconv.FormatInt(time.Now().Add(offset).Unix(), 10) }
		for _, c := range []struct {
			want, reason string
			w            webhook
		}{
			{"400 malformed", "webhook-id header is missing", webhook{unsigned: true}},
			{"400 malformed", "repeated", webhook{id: "a", headers: []string{"Webhook-Id: b"}}},
			{"400 malformed", `contains "."`, webhook{id: "a.b"}},
			{"400 malformed", "257 bytes", webhook{id: strings.Repeat("x", 257), body: "{}"}},
			{"400 malformed", "whole number", webhook{id: "a", timestamp: "+0" + at(0)}},
			{"401 bad_signature", "no signature matches", webhook{id: "a", signers: "thief"}},
			{"401 stale", "seconds old", webhook{id: "a", timestamp: at(-270 * time.Second)}},
			{"401 stale", "seconds ahead", webhook{id: "a", timestamp: at(10 * time.Minute)}},
			{"401 stale", "milliseconds", webhook{id: "a", timestamp: at(0) + "000"}},
			{"405 wrong_method", "POST", webhook{id: "a", method: "PUT"}},
			{"413 too_large", "1.0 KiB", webhook{id: "a", body: strings.Repeat("x", 1025)}},
			{"422 wrong_mode", "takes live events", webhook{id: "test", body: `{"testMode":true}`}},
		} {
			contains(t, "the reason", n.expect(c.want, c.w).body, c.reason)
		}
		head, _, _ := strings.Cut(webhook{id: "a"}.text(n.Address), "\r\n\r\n")
		chunked := strings.Replace(head, "Content-Length", "Transfer-Encoding: chunked\r\nX", 1) + "\r\n\r\n800\r\n" + strings.Repeat("x", 0x800) + "\r\n0\r\n\r\n"
		r, err := exchange(n.Address, chunked)
		must(t, err)
		equal(t, "a chunked body over the limit", r.String(), "413 too_large")
		equal(t, "requests at the app", len(a.seen("")), 0)
		equal(t, "events stored", len(n.events("")), 1)
		equal(t, "the one in the wrong mode", n.event("test").State, "ignored")

		for i, body := range []string{"EMPTY", "not JSON \xff", `{"type":"new.kind\u0000"}`, strings.Repeat("x", 1024)} {
			id := fmt.Sprint("odd", i)
			n.expect("204 delivered", webhook{id: id, body: body, signers: "thief sender"})
			equal(t, "its bytes", n.cli("show --body", id), a.seen(id)[0].body)
		}

		a.down()
		n.expect("502 failed", webhook{id: "later"})
		a.up()
		n.expect("204 delivered", webhook{id: "later"})
		n.expect("200 duplicate", webhook{id: "later"})
		e := n.event("later")
		equal(t, "its record", fmt.Sprint(e.Duplicates, e.Deliveries[0].AttemptCount, e.ExternalID), "2 2customer-of-env_later")

		n.reload(global(store), hook("events recipient.*"))
		n.expect("202 ignored", webhook{id: "filtered"})
		n.reload(global(store), hook())
		contains(t, "with nothing behind it", n.expect("503 unavailable", webhook{id: "filtered"}).body, "no handler answered")
		n.reload(global(store), hook()+a.proxy())
		n.expect("204 delivered", webhook{id: "filtered"})
	})
}

func TestNoWayAroundTheGuard(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", "respond 404")
	for i, site := range []string{
		hook() + a.proxy(),
		"handle {\n" + a.proxy() + "}\n" + hook(),
		"handle_path /hooks/* {\n" + a.proxy() + "}\nhandle {\n" + a.proxy() + "}\n" + hook(),
		"route {\n" + hook() + a.proxy() + "}",
		"encode gzip\nrewrite * /index.php?{query}\n" + hook() + a.proxy(),
	} {
		n.reload("", site)
		for target := range strings.FieldsSeq(`/hooks/bona-fide/ /hooks/bona-fide/x /hooks/bona-fide.json /hooks/bona-fide;x /HOOKS/bona-fide
			//hooks/bona-fide /hooks/%62ona-fide /hooks%2Fbona-fide /hooks/bona-fide?x=1 http://other/hooks/bona-fide`) {
			n.expect("401 bad_signature", webhook{id: "forged", signers: "thief", target: target})
		}
		for target := range strings.FieldsSeq(`/hooks/bona-fide/.. /hooks/bona-fide/%2e%2e/x /x/../hooks/bona-fide /hooks/./bona-fide`) {
			n.expect("400 malformed", webhook{id: "forged", target: target})
		}
		equal(t, "requests that got through", len(a.seen("forged")), 0)
		n.expect("400", webhook{id: "docs", signers: "thief", target: hookPath + "-docs"})

		id := fmt.Sprint("evt_", i)
		n.expect("204 delivered", webhook{id: id, target: hookPath + "/"})
		n.cli("replay", id)
		equal(t, "the replay's mark", a.await(id, 2).Header.Get("Bonafide-Replay"), "true")
	}
}

func TestWhatTheAppReceives(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	const facts = "{http.bonafide.id} {http.bonafide.type} {http.bonafide.endpoint} {http.bonafide.test_mode} {http.bonafide.outcome} " +
		"{http.bonafide.envelope.id} {http.bonafide.envelope.status} {http.bonafide.envelope.external_id}"
	n := start(t, "debug\nservers {\ntrace\n}", "log\n"+hook("name billing")+"reverse_proxy "+a.address+" {\nheader_up X-Facts \""+facts+"\"\n}")
	a.set(func(w http.ResponseWriter, _ *request) int {
		w.Header().Set("X-App", "yes")
		_, _ = io.WriteString(w, "thanks")
		return 0
	})
	r := n.expect("200 delivered", webhook{
		id: "a", signers: "unknown sender", target: hookPath + "?q=%20", body: payload("a", "{env.SECRET}\n", "env_1", 0),
		headers: []string{"Connection: Webhook-Id, X-Facts", "Bonafide-Replay: true", "Svix-Id: other"},
	})
	equal(t, "the app's answer", r.body+r.header.Get("X-App"), "thanksyes")
	got := a.seen("a")[0]
	equal(t, "placeholders", got.Header.Get("X-Facts"), `a {env.SECRET}\n billing false forwarded env_1 completed customer-of-env_1`)
	equal(t, "signatures", len(strings.Fields(got.Header.Get("Webhook-Signature"))), 2)
	equal(t, "the rest", got.RequestURI+got.Header.Get("Bonafide-Replay")+got.Header.Get("Svix-Id"), hookPath+"?q=%20")
	eventually(t, "it is in the access log", func() bool { return strings.Contains(n.log(), `"bonafide_outcome":"delivered","bonafide_id":"a"`) })

	// The replay goes to today's host and path, under today's secret.
	own := startApp(t, "app")
	n.reload("", "@new host new.example\nhandle @new {\nhandle_path /api/* {\n"+
		strings.Replace(hook("name billing", "app_secret {env.APP_SECRET}"), hookPath, "/moved", 1)+own.proxy()+"}\n}")
	n.cli("replay a")
	got = own.seen("a")[0]
	equal(t, "the replay", got.Host+got.RequestURI+" "+got.Header.Get("Bonafide-Attempt"), "new.example/moved?q=%20 2")
	r, err := exchange(n.Address, webhook{id: "b", target: "/api/moved"}.text("new.example"))
	must(t, err)
	equal(t, "signed for the app", r.String(), "204 delivered")
	lacks(t, "the running config", n.admin("/config/")+n.admin("/bonafide/status")+n.admin("/metrics"), secret("sender")[6:])
}

func TestConcurrentCopiesAndASenderThatLeaves(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a, release := startApp(t, "sender"), make(chan struct{})
		a.set(func(http.ResponseWriter, *request) int {
			<-release
			return 204
		})
		n := start(t, global(store), hook()+a.proxy())
		impatient, err := net.Dial("tcp", n.Address)
		must(t, err)
		_, err = io.WriteString(impatient, webhook{id: "a"}.text(n.Address))
		must(t, err)
		a.await("a", 1)
		must(t, impatient.Close())

		n.reload(global(store), hook("tolerance 4m")+a.proxy())
		var copies sync.WaitGroup
		for range 20 {
			copies.Go(func() {
				if r := n.try(webhook{id: "a"}); r.String() != "409 in_flight" || r.header.Get("Retry-After") == "" {
					t.Errorf("a copy got %s", r)
				}
			})
		}
		copies.Wait()
		close(release)
		eventually(t, "the success is recorded", func() bool { return n.try(webhook{id: "a"}).String() == "200 duplicate" })
		equal(t, "requests at the app", len(a.seen("a")), 1)
	})
}

func TestJSONConfigAndValidateBesideIt(t *testing.T) {
	t.Parallel()
	a, n := startApp(t, "sender"), newNode(t)
	write(t, filepath.Join(n.Dir, "secret"), "\ufeff\""+strings.TrimRight(secret("sender"), "=")+"\"\r\n")
	write(t, filepath.Join(n.Dir, "caddy.json"), fmt.Sprintf(`{"apps":{"http":{"servers":{"s":{"listen":[%q],"routes":[{"handle":[
		{"handler":"bonafide_webhooks","path":%q,"secret":["{file.secret}"],"deliver":[{"name":"app","url":%q}]}]}]}}}}}`, n.Address, hookPath, a.address))
	n.restart("--config", "caddy.json")
	n.expect("202 accepted", webhook{id: "a"})
	n.awaitState("a", "delivered")
	_, err := n.Do("validate", "--config", "caddy.json")
	must(t, err)
	n.expect("200 duplicate", webhook{id: "a"})
	info, err := os.Stat(n.StoreDir())
	must(t, err)
	equal(t, "the store's mode", info.Mode().Perm(), 0o700)
}
