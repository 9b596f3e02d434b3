package module_test

// These tests pin what the module assumes of Caddy beyond its documented API.
// One that fails after an update of Caddy names the code to look at.

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/bonafide-webhooks/caddy-bonafide/caddyfile"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const secretLine = "secret whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0\n"

func hook(matcher string, options ...string) string {
	return "bonafide_webhooks " + matcher + " {\n" + secretLine + strings.Join(options, "\n") + "\n}\n"
}

func site(address string, directives ...string) string {
	return "http://" + address + " {\n" + strings.Join(directives, "\n") + "\n}\n"
}

func adapt(t *testing.T, sites string) ([]byte, error) {
	global := fmt.Sprintf("{\nadmin off\npersist_config off\nlog {\nlevel FATAL\n}\nstorage file_system %[1]s\nbonafide_webhooks {\nstore badger %[1]s\n}\n}\n", t.TempDir())
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(global+sites), nil)
	return config, err
}

func parse(t *testing.T, sites string) *caddy.Config {
	t.Helper()
	text, err := adapt(t, sites)
	rig.Require(t, err)
	config := new(caddy.Config)
	rig.Require(t, caddy.StrictUnmarshalJSON(text, config))
	return config
}

// provision returns the first server of a config, which does not listen.
func provision(t *testing.T, sites string) *caddyhttp.Server {
	t.Helper()
	ctx, err := caddy.ProvisionContext(parse(t, sites))
	rig.Require(t, err)
	app, err := ctx.App("http")
	rig.Require(t, err)
	return app.(*caddyhttp.App).Servers["srv0"]
}

func serve(server *caddyhttp.Server, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), method, target, nil))
	return w
}

func startApp(t *testing.T, handler http.HandlerFunc) (address string) {
	app := httptest.NewServer(handler)
	t.Cleanup(app.Close)
	return app.Listener.Addr().String()
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

// routecheck.go: a server is named when its provisioning begins, and its named routes come last.
// The check must see both servers and the named route, in whichever order Caddy takes them.
func TestRouteCheckRunsOnceAllIsProvisioned(t *testing.T) {
	sites := "&(app) {\nreverse_proxy localhost:3000\n}\n" + site(":8001", hook(""), "invoke app") + site(":8002", "invoke app")
	for range 20 {
		expectError(t, caddy.Validate(parse(t, sites)), "an unsigned POST /any-path would reach localhost:3000")
	}
}

// routecheck.go: the trigger provisions named routes, and Caddy may do so again.
func TestProvisioningARouteTwiceChangesNothing(t *testing.T) {
	server := provision(t, "&(page) {\nrespond 200\n}\n"+site(":8001", hook("/hook"), "invoke page"))
	if handlers := server.NamedRoutes["page"].Handlers; len(handlers) != 1 {
		t.Fatalf("the route has %d handlers", len(handlers))
	}
}

// sidedoor.go: every proxy has a selection policy, asks it after its own rewrite, and dials nothing if it declines.
func TestAProxyAsksTheCheckpoint(t *testing.T) {
	app := startApp(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/about" {
			t.Errorf("the app got %s", r.URL)
		}
		w.WriteHeader(http.StatusNoContent)
	})
	server := provision(t, site(":8001", hook("/hook"), "reverse_proxy /old "+app+" {\nrewrite /hook\nlb_retries 2\n}", "reverse_proxy "+app))
	if w := serve(server, "POST", "/old"); w.Code != http.StatusForbidden || w.Header().Get("Bonafide-Outcome") != "side_door" {
		t.Errorf("a side door gave %d %v", w.Code, w.Header())
	}
	if w := serve(server, "POST", "/about"); w.Code != http.StatusNoContent {
		t.Errorf("another path gave %d", w.Code)
	}
}

// upstream.go: a dynamic source is known by what it prints.
func TestDynamicUpstreamsHaveNames(t *testing.T) {
	for want, source := range map[string]fmt.Stringer{
		"app.internal:3000":       &reverseproxy.AUpstreams{Name: "app.internal", Port: "3000"},
		"_http._tcp.app.internal": &reverseproxy.SRVUpstreams{Service: "http", Proto: "tcp", Name: "app.internal"},
	} {
		if source.String() != want {
			t.Errorf("got %s, want %s", source, want)
		}
	}
}

// upstream.go, user.go and fallback.go: what forward_auth and copy_headers adapt to, and
// that a compiled route shares its matchers' memory. request.go: the original request's context value.
func TestForwardAuthAndFallbacksAreRecognised(t *testing.T) {
	asked := make(chan string, 1)
	auth := startApp(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Remote-User", "dana")
		asked <- r.Header.Get("X-Forwarded-Uri")
	})
	server := provision(t, site(":8001",
		"rewrite * /index.html", "forward_auth "+auth+" {\nuri /verify\ncopy_headers Remote-User\n}",
		"bonafide_inspector /inspector {\nuser {http.request.header.Remote-User}\n}"))
	if w := serve(server, "GET", "/inspector/events"); w.Code != http.StatusServiceUnavailable {
		t.Errorf("the inspector of a gateway that has not started gave %d", w.Code)
	}
	if uri := <-asked; uri != "/inspector/events" {
		t.Errorf("the login judged %s", uri)
	}
}

// caddyfile: where our directives stand among Caddy's. The docs rely on that of respond.
func TestDirectiveOrder(t *testing.T) {
	server := provision(t, site(":8001",
		"reverse_proxy localhost:3000", "respond 403", "handle {\n}", "bonafide_inspector /inspector", "basic_auth {\n}",
		"rewrite /a /b", hook("/hook"), "request_body {\nmax_size 1MB\n}"))
	var got []string
	for _, route := range server.Routes {
		for _, handler := range route.Handlers {
			got = append(got, caddy.GetModuleName(handler))
		}
	}
	want := []string{"request_body", "bonafide_webhooks", "rewrite", "authentication", "bonafide_inspector", "subroute", "static_response", "reverse_proxy"}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// endpoint.go: the adapter's numbers for groups of routes are no difference between two handlers.
func TestASnippetInTwoSites(t *testing.T) {
	const deliver = "deliver app {\nroute {\nhandle /a {\nrespond 204\n}\nhandle {\nrespond 200\n}\n}\n}"
	twice := func(options ...string) string {
		return "(hooks) {\n" + hook("/hook", options...) + "}\n" + site(":8001", "import hooks") + site(":8002", "import hooks")
	}
	_, err := adapt(t, twice(deliver))
	expectError(t, err, "one name that they share, such as: name default (this line is imported more than once)")
	rig.Require(t, caddy.Validate(parse(t, twice(deliver, "name default"))))
}

// lifecycleSteps has what the recording modules were asked to do.
var lifecycleSteps []string

type recordingApp struct {
	Name string `json:"name"`
}

type recordingAdmin struct{}

func init() {
	caddy.RegisterModule(new(recordingApp))
	caddy.RegisterModule(recordingAdmin{})
}

func (*recordingApp) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "recording", New: func() caddy.Module { return new(recordingApp) }}
}

func (a *recordingApp) record(step string) error {
	lifecycleSteps = append(lifecycleSteps, step+" "+a.Name)
	return nil
}

func (a *recordingApp) Provision(ctx caddy.Context) error {
	events, err := ctx.App("events")
	if err != nil {
		return err
	}
	_ = a.record("provision")
	return events.(*caddyevents.App).On("stopping", a)
}

func (a *recordingApp) Handle(context.Context, caddy.Event) error { return a.record("stopping") }
func (a *recordingApp) Start() error                              { return a.record("start") }
func (a *recordingApp) Stop() error                               { return a.record("stop") }
func (a *recordingApp) Cleanup() error                            { return a.record("cleanup") }

func (recordingAdmin) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.recording", New: func() caddy.Module { return new(recordingAdmin) }}
}

func (recordingAdmin) Routes() []caddy.AdminRoute { return nil }

func (recordingAdmin) Provision(caddy.Context) error {
	lifecycleSteps = append(lifecycleSteps, "admin")
	return nil
}

// app.go, admin.go and stop.go: the steps of a reload, and that admin routes
// are provisioned and served in every load, even one with nothing of ours.
func TestLifecycle(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	admin := rig.FreeAddress()
	lifecycleSteps = nil
	for _, name := range []string{"old", "new"} {
		config := fmt.Sprintf(`{"admin": {"listen": %q, "config": {"persist": false}}, "logging": {"logs": {"default": {"level": "FATAL"}}},
			"apps": {"recording": {"name": %q}}}`, admin, name)
		rig.Require(t, caddy.Load([]byte(config), true))
	}
	t.Cleanup(func() { _ = caddy.Stop() })
	want := []string{"admin", "provision old", "start old", "admin", "provision new", "start new", "stopping old", "stop old", "cleanup old"}
	if !slices.Equal(lifecycleSteps, want) {
		t.Errorf("got %q, want %q", lifecycleSteps, want)
	}

	// The first load's listener closes in the background, and may drop a connection meanwhile.
	answered := rig.Until(time.Minute, func() bool {
		response, err := http.Get("http://" + admin + "/bonafide/status")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), "has no bonafide_webhooks")
	})
	if !answered {
		t.Error("the admin route does not answer")
	}
}
