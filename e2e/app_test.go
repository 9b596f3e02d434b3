package e2e

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// app is an unchanged app: it verifies for itself, and refuses what is stale.
type app struct {
	t        testing.TB
	address  string
	signer   string
	server   *http.Server
	listener net.Listener

	mu       sync.Mutex
	requests []*request
	behave   behaviour
}

// request is one that reached the app.
type request struct {
	*http.Request
	id, body string
	at       time.Time
	verified bool
	// status is the answer: zero until there is one.
	status int
}

// behaviour returns the status for a verified request, or zero if it has answered by itself.
type behaviour func(w http.ResponseWriter, r *request) int

func always(status int) behaviour { return func(http.ResponseWriter, *request) int { return status } }

// newApp returns an app that verifies with the named secret, and is not yet listening.
func newApp(t testing.TB, signer string) *app {
	a := &app{t: t, address: rig.FreeAddress(), signer: signer, behave: always(http.StatusNoContent)}
	t.Cleanup(a.down)
	return a
}

func startApp(t testing.TB, signer string) *app { return newApp(t, signer).up() }

func (a *app) up() *app {
	var listener net.Listener
	var err error
	// A process that another test is starting holds our closed listeners until its exec.
	rig.Until(rig.Timeout, func() bool {
		listener, err = rig.Listen(a.address)
		return err == nil
	})
	must(a.t, err)
	return a.serve(listener)
}

func (a *app) serve(listener net.Listener) *app {
	server := &http.Server{Handler: a}
	a.server = server
	a.listener = listener
	go func() { _ = server.Serve(listener) }()
	return a
}

func (a *app) down() {
	if a.server != nil {
		_ = a.server.Close()
		_ = a.listener.Close() // which the server may not have begun to serve
	}
}

func (a *app) set(behave behaviour) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.behave = behave
}

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // its sender died
	}
	got := &request{Request: r, id: r.Header.Get("Webhook-Id"), body: string(body), at: time.Now()}
	timestamp := r.Header.Get("Webhook-Timestamp")
	unix, _ := strconv.ParseInt(timestamp, 10, 64)
	got.verified = time.Since(time.Unix(unix, 0)).Abs() < 5*time.Minute &&
		slices.Contains(strings.Fields(r.Header.Get("Webhook-Signature")), sign(a.signer, got.id, timestamp, got.body))
	a.mu.Lock()
	a.requests = append(a.requests, got)
	behave := a.behave
	a.mu.Unlock()

	status := http.StatusBadRequest
	if got.verified {
		status = behave(w, got)
	}
	a.mu.Lock()
	got.status = status
	a.mu.Unlock()
	if status != 0 {
		w.WriteHeader(status)
	}
	if status >= 500 {
		_, _ = io.WriteString(w, "the app's complaint")
	}
}

// seen returns copies of the requests with an id, or all of them for "".
func (a *app) seen(id string) (requests []request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.requests {
		if id == "" || r.id == id {
			requests = append(requests, *r)
		}
	}
	return requests
}

// taken returns the ids that were answered 2xx, in order of arrival.
func (a *app) taken() (ids []string) {
	for _, r := range a.seen("") {
		if r.status/100 == 2 {
			ids = append(ids, r.id)
		}
	}
	return ids
}

func (a *app) await(id string, requests int) request {
	a.t.Helper()
	eventually(a.t, "the app has "+id, func() bool { return len(a.seen(id)) >= requests })
	return a.seen(id)[requests-1]
}

// audit checks that the app took each of ids byte for byte, and saw nothing
// that does not verify. It returns how many it took again.
func (a *app) audit(ids []string) (repeats int) {
	a.t.Helper()
	taken := map[string]bool{}
	for _, r := range a.seen("") {
		if !r.verified || r.body != bodyOf(r.id) {
			a.t.Fatalf("the app got a bad request for %q: %q", r.id, r.body)
		}
		if r.status/100 == 2 {
			if taken[r.id] {
				repeats++
			}
			taken[r.id] = true
		}
	}
	for _, id := range ids {
		if !taken[id] {
			a.t.Fatalf("%s was acknowledged and never reached the app", id)
		}
	}
	a.t.Logf("%d events acknowledged, none lost, %d repeated", len(ids), repeats)
	return repeats
}

func (a *app) proxy() string { return "reverse_proxy " + a.address + "\n" }

// deliver is a destination of this app.
func (a *app) deliver(name string, options ...string) string {
	return "deliver " + name + " " + a.address + " {\n" + strings.Join(options, "\n") + "\n}"
}

// startProgram runs a receiver that listens on $PORT.
func startProgram(t testing.TB, dir string, env []string, command ...string) (*rig.Process, string) {
	t.Helper()
	address := rig.FreeAddress()
	p, err := rig.Start(rig.Command(dir, append(env, "PORT="+rig.Port(address)), command...), address)
	must(t, err)
	t.Cleanup(p.Kill)
	return p, address
}

var (
	installExpress = sync.OnceValues(func() (string, error) { return rig.NodeProject(rig.Path("examples", "express")) })
	installPeers   = sync.OnceValues(func() (string, error) { return rig.NodeProject(rig.Path("e2e", "testdata", "node")) })
)

// peersDir returns the folder in which the scripts of testdata/node run.
func peersDir(t testing.TB) string {
	t.Helper()
	dir, err := installPeers()
	must(t, err)
	return dir
}

func startExpress(t testing.TB, signer string) (*rig.Process, string) {
	t.Helper()
	dir, err := installExpress()
	must(t, err)
	return startProgram(t, dir, []string{"BONA_FIDE_WEBHOOK_SECRET=" + secret(signer)}, "node", "server.js")
}

// npmSigned returns a webhook that an npm package signed: "standardwebhooks", "svix" or "asymmetric".
func npmSigned(t testing.TB, library, secret, id string, age time.Duration) webhook {
	t.Helper()
	output, err := rig.Run(peersDir(t), "node", "sign.js", library, secret, id, fmtSeconds(age), bodyOf(id))
	must(t, err)
	return webhook{id: id, unsigned: true, headers: strings.Split(strings.TrimSpace(output), "\n")}
}

func fmtSeconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }
