package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestAPathInPlaceOfASecretFailsTheLoad(t *testing.T) {
	t.Parallel()
	const path = "/run/secrets/bonafidewebhook"
	n := start(t, "", hook()+"respond 204")
	write(t, filepath.Join(n.Dir, "secrets"), path+"\n")
	for _, option := range []string{"secret " + path, "app_secret " + path, "secret_file secrets"} {
		contains(t, option, fmt.Sprint(n.tryReload("", hook(option)+"respond 204")), "is a file's path")
	}
	contains(t, "encryption_key", fmt.Sprint(n.tryReload(global("encryption_key "+path+"/store"), hook()+"respond 204")), "is a file's path")
	contains(t, "a command", n.fails("send webhook.test --secret-file secrets --to", n.Address), "is a file's path")
}

func TestTwoEndpointsShareASecretFile(t *testing.T) {
	t.Parallel()
	service := startBonaFide(t)
	n := newNode(t, service.env()...)
	file := filepath.Join(n.Dir, "secrets")
	write(t, file, secret("live")+"\n")
	n.start("", watchedHook("secret {env.SECRET}", "app_secret {env.APP_SECRET}")+"respond 204")
	contains(t, "with one secret in the config", n.fails("account rotate ep_1 --secret-file secrets"), "unclear", "config has")

	write(t, file, secret("live")+"\n"+secret("sender")+"\n")
	n.reload("", watchedHook("app_secret {env.APP_SECRET}")+"respond 204")
	n.expect("204 delivered", webhook{id: "a", signers: "live"})
	time.Sleep(5 * time.Millisecond) // so that the next is later
	n.expect("204 delivered", webhook{id: "b"})
	equal(t, "warnings", n.warnings(), "")
	contains(t, "with both in the file", n.fails("account rotate ep_1 --secret-file secrets"), "unclear", "line 2", "# endpoint=ep_1")
	equal(t, "calls made", service.log(), "\n")

	live := secret("live") + " # endpoint=ep_live\n"
	write(t, file, live+secret("sender")+" # endpoint=ep_1\n")
	n.cli("account rotate ep_1 --secret-file secrets")
	n.cli("account rotate ep_1 --secret-file secrets --revoke-old")
	equal(t, "the file", read(t, file), secret("rotated2")+" # endpoint=ep_1\n"+live)
	equal(t, "the owner in status", n.status().Endpoints[0].Secrets[1].Owner, "ep_live")
	n.expect("204 delivered", webhook{id: "c", signers: "live"})
	n.expect("401 bad_signature", webhook{id: "d"})

	// Like a bind mount of one file, a hard link keeps the inode that is replaced.
	must(t, os.Link(file, filepath.Join(n.Dir, "on-the-host")))
	contains(t, "when the gateway keeps the old file", n.fails("account rotate ep_1 --secret-file on-the-host"), "has not taken it", "mount its directory")
}

func TestRedeliverWaitsOutARateLimit(t *testing.T) {
	t.Parallel()
	var (
		mu       sync.Mutex
		calls    []string
		openFrom time.Time
	)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		id := strings.Split(r.URL.Path, "/")[3]
		calls = append(calls, id)
		if openFrom.IsZero() {
			openFrom = time.Now().Add(2 * time.Second)
		}
		switch {
		case time.Now().Before(openFrom):
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		case id == "evt_3":
			w.Header().Set("Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	t.Cleanup(service.Close)
	n := newNode(t, "BONA_FIDE_API_KEY=the-key", "BONA_FIDE_API_URL="+service.URL)
	contains(t, "the report", n.fails("account redeliver evt_1 evt_2 evt_3 evt_4"), "Asked for 2 events", "try again in", "Not asked for: evt_3 evt_4")
	mu.Lock()
	defer mu.Unlock()
	equal(t, "calls", strings.Join(calls, " "), "evt_1 evt_1 evt_2 evt_3")
}
