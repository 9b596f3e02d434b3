package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestHostAndHeadersOfADestination(t *testing.T) {
	t.Parallel()
	bare, withPath, custom := startApp(t, "sender"), startApp(t, "sender"), startApp(t, "sender")
	n := newNode(t, "TOKEN=token-of-the-crm", "PASSWORD=12%2Fhunter2")
	write(t, filepath.Join(n.Dir, "key"), "\ufeffkey-of-the-crm\r\n")
	n.start("debug\nservers {\ntrace\n}", hook(
		bare.deliver("bare"),
		"deliver path http://me:{env.PASSWORD}@"+withPath.address+"/contracts",
		custom.deliver("custom", "header Host crm.internal", `header Authorization "Bearer {env.TOKEN}"`,
			"header x-key {file../key}", "header x-key second", "header Content-Type application/cloudevents+json"),
	))
	n.accept("a")
	n.awaitDrained()
	equal(t, "Host for host:port", bare.await("a", 1).Host, n.Address)
	got := withPath.await("a", 1)
	_, password, _ := got.BasicAuth()
	equal(t, "Host and password for a URL with a path", got.Host+" "+password, withPath.address+" 12/hunter2")
	got = custom.await("a", 1)
	equal(t, "the headers", fmt.Sprint(got.Host, got.Header["Authorization"], got.Header["X-Key"], got.Header["Content-Type"]),
		"crm.internal[Bearer token-of-the-crm] [key-of-the-crm second] [application/cloudevents+json]")

	custom.down()
	withPath.down()
	n.accept("b")
	eventually(t, "a failure is logged", func() bool { return strings.Contains(n.log(), "an attempt failed") })
	lacks(t, "what an operator sees", n.log()+n.admin("/bonafide/status")+n.cli("show b"), "of-the-crm", "hunter2")
}

func TestAProxysRetrySendsTheWholeBody(t *testing.T) {
	t.Parallel()
	a := newApp(t, "sender")
	var requests atomic.Int64
	// Of each three requests, it drops one unread and one when it is read.
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		if requests.Add(1)%3 == 1 {
			panic(http.ErrAbortHandler)
		}
		a.ServeHTTP(w, r)
	}))
	defer flaky.Close()
	a.set(func(http.ResponseWriter, *request) int {
		if requests.Load()%3 == 2 {
			panic(http.ErrAbortHandler)
		}
		return 204
	})
	proxy := "reverse_proxy " + flaky.URL + " {\nlb_retries 2\nlb_retry_match {\nmethod POST\n}\n}\n"
	bodies := []string{"{}", strings.Repeat("0123456789", 300_000)}

	n := start(t, "", hook()+proxy)
	for i, body := range bodies {
		n.expect("204 delivered", webhook{id: fmt.Sprint("passed", i), body: body})
	}
	n.cli("replay passed0")
	n.reload("", hook("deliver app {\nroute {\n"+proxy+"}\n}"))
	for i, body := range bodies {
		id := fmt.Sprint("routed", i)
		n.expect("202 accepted", webhook{id: id, body: body})
		equal(t, "attempts", n.awaitState(id, "delivered").Deliveries[0].AttemptCount, 1)
	}
	equal(t, "requests", requests.Load(), 15)

	// A proxy that has buffered the start of a body must not be given that twice.
	steady := startApp(t, "sender")
	n.reload("", hook()+"reverse_proxy "+steady.address+" {\nrequest_buffers 4KiB\n}")
	n.expect("204 delivered", webhook{id: "buffered", body: bodies[1]})
}

func TestRetryAfterHoldsTheDestination(t *testing.T) {
	t.Parallel()
	for _, status := range []int{429, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			a, other, ids := startApp(t, "sender"), startApp(t, "sender"), numbered("evt_", 40)
			a.set(func(w http.ResponseWriter, r *request) int {
				if r.at.Sub(a.seen("")[0].at) >= 2*time.Second {
					return 204
				}
				w.Header().Set("Retry-After", "2")
				return status
			})
			n := start(t, "", hook(a.deliver("app", "concurrency 2"), other.deliver("other")))
			n.pause("app")
			n.accept(ids...)
			n.resume("app")
			n.awaitDrained()
			equal(t, "repeats", a.audit(ids)+other.audit(ids), 0)
			if refused := len(a.seen("")) - len(ids); refused < 1 || refused > 2 {
				t.Errorf("%d requests were sent during the wait; want only those in flight", refused)
			}
		})
	}
}

func TestALongRetryAfterIsShown(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(func(w http.ResponseWriter, _ *request) int {
		w.Header().Set("Retry-After", "600")
		return http.StatusTooManyRequests
	})
	n := start(t, "", hook(a.deliver("app")))
	n.accept("a")
	n.awaitWarnings("default/app sent Retry-After")
	contains(t, "status", n.cli("status"), "throttled")
	contains(t, "a replay, which must not sit out the wait", n.cli("replay a"), "sent Retry-After")
}

func TestConcurrentCopiesOfADeliveredEvent(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		a := startApp(t, "sender")
		n := start(t, global(store), hook()+a.proxy())
		n.expect("204 delivered", webhook{id: "a"})
		var copies sync.WaitGroup
		for range 50 {
			copies.Go(func() {
				if r := n.try(webhook{id: "a"}); r.String() != "200 duplicate" {
					t.Errorf("a copy got %s", r)
				}
			})
		}
		copies.Wait()
		equal(t, "copies counted", n.event("a").Duplicates, 50)
		equal(t, "requests at the app", len(a.seen("a")), 1)
	})
}
