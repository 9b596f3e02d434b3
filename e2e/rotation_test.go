package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// bonaFide is the management API as it is documented. What is undocumented has made-up names.
type bonaFide struct {
	*httptest.Server
	mu    sync.Mutex
	calls []string
	// onRotate, if set, runs before the new secret, "rotated N", is returned.
	onRotate  func(name string)
	rotations int
}

func startBonaFide(t testing.TB) *bonaFide {
	b, mux := new(bonaFide), http.NewServeMux()
	answer := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	answer("POST /v1/webhook-endpoints", `{"id":"ep_1","secret":"`+secret("sender")+`"}`)
	answer("PATCH /v1/webhook-endpoints/ep_1", `{"id":"ep_1","health":0.5}`)
	answer("POST /v1/webhook-endpoints/ep_1/test", `{"queued":true}`)
	answer("GET /v1/webhook-endpoints/ep_1/deliveries", `{"rows":[{"of":"evt_held"},{"of":"evt_lost"},{"of":"evt_lost"}]}`)
	answer("POST /v1/events/{id}/redeliver", `{"queued":true}`)
	answer("POST /v1/webhook-endpoints/ep_bare/secret/rotate", `{"secret":"`+strings.TrimPrefix(secret("bare"), "whsec_")+`"}`)
	mux.HandleFunc("POST /v1/webhook-endpoints/ep_slow/secret/rotate", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) })
	mux.Handle("POST /v1/webhook-endpoints/ep_moved/test", http.RedirectHandler("/v1/webhook-endpoints/ep_1/test", http.StatusTemporaryRedirect))
	mux.HandleFunc("POST /v1/webhook-endpoints/ep_1/secret/rotate", func(w http.ResponseWriter, _ *http.Request) {
		b.rotations++
		name := fmt.Sprint("rotated", b.rotations)
		if b.onRotate != nil {
			b.onRotate(name)
		}
		_, _ = io.WriteString(w, `{"result":{"value":"`+strings.ReplaceAll(secret(name), "=", `\u003d`)+`"}}`)
	})
	b.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.mu.Lock()
		defer b.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		b.calls = append(b.calls, strings.TrimSpace(r.Method+" "+r.RequestURI+" "+string(body)))
		if r.Header.Get("Authorization") != "Bearer the-key" {
			http.Error(w, `{"message":"unknown key"}`, http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(b.Close)
	return b
}

func (b *bonaFide) env() []string {
	return []string{"BONA_FIDE_API_KEY=the-key", "BONA_FIDE_API_URL=" + b.URL}
}

func (b *bonaFide) whenRotating(do func(name string)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.onRotate = do
}

func (b *bonaFide) log() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.calls, "\n") + "\n"
}

func watchedHook(options ...string) string {
	return strings.Replace(hook(options...), "secret {env.SECRET}", "secret_file secrets", 1)
}

func TestRotationUnderTraffic(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"pass-through", "inbox"} {
		service, a := startBonaFide(t), startApp(t, "app")
		n := newNode(t, service.env()...)
		file := filepath.Join(n.Dir, "secrets")
		lacks(t, "what create prints", n.cli("account create --url https://app.example.com/hook --secret-file secrets"), "whsec_")
		must(t, os.Chmod(file, 0o640))
		n.start("debug", watchedHook("app_secret {env.APP_SECRET}", map[string]string{"inbox": a.deliver("app")}[form])+a.proxy())
		tr := startTraffic(t, 4, n)
		tr.advance(t, 50)

		service.whenRotating(func(name string) {
			tr.signers.Store(new(name + " sender"))
			rig.Until(time.Minute, func() bool { return strings.Contains(n.log(), "bonafide_rotation_detected") })
		})
		n.cli("account rotate ep_1 --secret-file secrets")
		n.awaitOutput("the sender is rotating its secret", "bonafide_rotation_detected")
		eventually(t, "the warning has gone", func() bool { return n.warnings() == "" })
		secrets := n.status().Endpoints[0].Secrets
		equal(t, "hours left to the old secret", time.Until(secrets[1].Until).Round(time.Hour), 24*time.Hour)
		info, err := os.Stat(file)
		must(t, err)
		equal(t, "the file's mode", info.Mode().Perm(), 0o640)

		// The day passes.
		tr.signers.Store(new("rotated1"))
		eventually(t, "the old secret is not needed", func() bool {
			return strings.Contains(n.warnings(), secrets[1].Fingerprint+" of endpoint default is no longer needed")
		})
		write(t, file+".new", regexp.MustCompile(`until \S+`).ReplaceAllString(read(t, file), "until "+time.Now().Add(time.Second).Format(time.RFC3339)))
		must(t, os.Rename(file+".new", file))
		eventually(t, "it has expired", func() bool { return !n.status().Endpoints[0].Secrets[1].InForce })
		n.expect("401 bad_signature", webhook{id: "late"})
		tr.advance(t, 50)
		ids := tr.stop()
		n.awaitDrained()
		equal(t, "repeats and refusals", a.audit(ids)+int(tr.refused.Load()), 0)
		lacks(t, "the log", n.log(), `"uri":"/load"`)
		if suspects := len(n.events("signed_by=" + secrets[1].Fingerprint)); suspects < 50 || suspects > len(ids)-50 {
			t.Errorf("%d of %d events were signed by the old secret alone", suspects, len(ids))
		}
	}
}

func TestRotationWarningsAndALeak(t *testing.T) {
	t.Parallel()
	service := startBonaFide(t)
	n := newNode(t, service.env()...)
	file := filepath.Join(n.Dir, "secrets")
	write(t, file, "# ours\r\n"+secret("sender")+"\r\n")
	n.start("", watchedHook()+"respond 204")
	n.expect("204 delivered", webhook{id: "a"})
	before := time.Now()
	n.expect("204 delivered", webhook{id: "b", signers: "rotated1 sender"})
	after := time.Now()
	n.Stop()
	n.restart()
	dayLater := func(seen time.Time) string { return seen.UTC().Add(24 * time.Hour).Format(time.DateOnly) }
	warnings := n.warnings()
	contains(t, "warnings after a restart", warnings, "is rotating its secret")
	if !strings.Contains(warnings, dayLater(before)) { // midnight may have come between
		contains(t, "the warning's deadline", warnings, dayLater(after))
	}
	contains(t, "metrics", n.admin("/metrics"), `caddy_bonafide_rotation_detected{endpoint="default"} 1`)

	n.cli("account rotate ep_1 --secret-file secrets")
	contains(t, "warnings", n.warnings(), "and the app depends on it")
	n.cli("account rotate ep_1 --secret-file secrets --revoke-old")
	equal(t, "the file", read(t, file), secret("rotated2")+" # endpoint=ep_1\n# ours\n")
	n.expect("401 bad_signature", webhook{id: "c", signers: "rotated1 sender"})
	n.expect("204 delivered", webhook{id: "c", signers: "rotated2 rotated1"})
	equal(t, "warnings when the matching secret is the new one", n.warnings(), "")

	n.reload("", watchedHook("secret {env.SECRET}")+"respond 204")
	contains(t, "with an old secret in the config", n.fails("account rotate ep_1 --secret-file secrets --revoke-old"), "still accepts the old secret")
	n.reload("", watchedHook()+"respond 204")

	calls := service.log()
	contains(t, "a file that cannot be written", n.fails("account rotate ep_1 --secret-file no/such/folder"), "was not called")
	equal(t, "calls made", service.log(), calls)
	service.whenRotating(func(string) { _ = os.Remove(file); _ = os.Mkdir(file, 0o700) })
	contains(t, "when saving fails", n.fails("account rotate ep_1 --secret-file secrets"), secret("rotated4"), "will not be shown again")
	eventually(t, "no secret is in force", func() bool { return n.try(webhook{id: "d", signers: "rotated3"}).status == 503 })
}

func TestOtherSenders(t *testing.T) {
	t.Parallel()
	peers := peersDir(t)
	output, err := rig.Run(peers, "node", "keys.js")
	must(t, err)
	var keys struct{ Public, Private, Response string }
	must(t, json.Unmarshal([]byte(output), &keys))

	for _, c := range []struct{ library, signsWith, options, appSecret, idHeader string }{
		{"svix", secret("sender"), "", secret("sender"), "svix-id"},
		{"standardwebhooks", secret("sender"), "", secret("sender"), "webhook-id"},
		{"asymmetric", keys.Private, "secret " + keys.Public + "\nendpoint_id ep_1\napp_secret {env.APP_SECRET}", secret("app"), "webhook-id"},
	} {
		receiver, address := startProgram(t, peers, []string{"SECRET=" + c.appSecret}, "node", "receive.js")
		n := start(t, "", hook(c.options)+"reverse_proxy "+address, "BONA_FIDE_WEBHOOK_SECRET="+c.appSecret)
		first, second := npmSigned(t, c.library, c.signsWith, "msg_1", 0), npmSigned(t, c.library, c.signsWith, "msg_2", 0)
		n.expect("204 delivered", first)
		n.expect("200 duplicate", first)
		tampered := second
		tampered.body = "{}"
		n.expect("401 bad_signature", tampered)
		n.reload("", hook(c.options, "deliver app "+address))
		n.expect("202 accepted", second)
		n.awaitState("msg_2", "delivered")
		n.cli("replay msg_1 --to", address)
		eventually(t, "all three verified under their own names", func() bool { return strings.Count(receiver.Output(), "verified "+c.idHeader) == 3 })
	}

	n := start(t, "", "bonafide_webhooks {\nsecret "+keys.Public+"\nendpoint_id ep_1\n}")
	r := n.expect("204 challenge", webhook{unsigned: true, headers: []string{"webhook-challenge: ping"}})
	equal(t, "the challenge's response", r.header.Get("Webhook-Challenge-Response"), keys.Response)
}
