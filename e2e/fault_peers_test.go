package e2e

import (
	"flag"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestFaultBadApps(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	a.set(func(w http.ResponseWriter, r *request) int {
		switch kind, _, _ := strings.Cut(r.id, "-"); {
		case len(a.seen(r.id)) > 1:
			return 204
		case kind == "hang":
			<-r.Context().Done()
		case kind == "reset":
			panic(http.ErrAbortHandler)
		case kind == "cut":
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "half")
		case kind == "endless":
			for range 1 << 16 {
				if _, err := w.Write(make([]byte, 64<<10)); err != nil {
					break
				}
			}
		}
		return 0
	})
	// Only what hangs gets a timeout that a slow machine could reach.
	n := start(t, "", hook("timeout 1s")+a.proxy())
	eventually(t, "the app has the request that it hangs on", func() bool {
		n.expect("504 failed", webhook{id: "hang"})
		return len(a.seen("hang")) > 0
	})
	n.reload("", hook()+a.proxy())
	n.expect("204 delivered", webhook{id: "hang"})
	for _, kind := range []string{"reset", "cut"} {
		n.expect("502 failed", webhook{id: kind})
		n.expect("204 delivered", webhook{id: kind})
	}
	n.expect("200 delivered", webhook{id: "endless"})

	n.reload("", hook(a.deliver("app")))
	n.accept("reset-inbox", "cut-inbox", "endless-inbox")
	for kind, attempts := range map[string]int{"reset": 2, "cut": 2, "endless": 1} {
		equal(t, "attempts at "+kind, n.awaitState(kind+"-inbox", "delivered").Deliveries[0].AttemptCount, attempts)
	}
	n.reload("", hook("timeout 1s", a.deliver("app")))
	n.accept("hang-inbox")
	equal(t, "the hung attempt was made again", n.awaitState("hang-inbox", "delivered").Deliveries[0].AttemptCount > 1, true)
}

// At 10 MiB each, the default would take twice the memory that is allowed.
var largeUploads = flag.Int("fault.uploads", 100, "unsigned 10 MiB uploads to send at once")

// It runs alone, as the gateway cuts off an upload that stalls for a second while others wait.
func TestFaultUnsignedUploads(t *testing.T) {
	a := startApp(t, "sender")
	n := start(t, "", hook()+a.proxy())
	began := time.Now()
	upload := webhook{id: "flood", signers: "thief", body: strings.Repeat("x", 10<<20)}.text(n.Address)
	for name, sent := range map[string]int{"stalled": 1 << 10, "stalled near the end": len(upload) - 1, "fast": len(upload)} {
		var (
			flood sync.WaitGroup
			conns []net.Conn
		)
		for range *largeUploads {
			conn, err := net.Dial("tcp", n.Address)
			must(t, err)
			conns = append(conns, conn)
			flood.Go(func() {
				if _, err := io.Copy(conn, io.LimitReader(strings.NewReader(upload), int64(sent))); err == nil {
					_, _ = conn.Read(make([]byte, 1))
				}
			})
		}
		time.Sleep(time.Second) // an upload counts as stalled only after this
		n.expect("204 delivered", webhook{id: "small beside " + name})
		n.expect("204 delivered", webhook{id: "large beside " + name, body: strings.Repeat("y", 3<<20)})
		time.Sleep(time.Second / 2) // for those that waited to take the place of those cut off
		for _, conn := range conns {
			_ = conn.Close()
		}
		flood.Wait()
	}
	peak := n.Usage().Peak
	t.Logf("peak memory: %d MiB", peak)
	if peak > 512 && !raced {
		t.Errorf("peak memory is %d MiB", peak)
	}
	// The log takes a few lines of each kind in ten seconds.
	lines, most := strings.Count(n.log(), "refused a webhook"), 20*(1+int(time.Since(began)/(10*time.Second)))
	if lines == 0 || lines > most {
		t.Errorf("%d uploads made %d log lines", 3**largeUploads, lines)
	}
	equal(t, "uploads that reached the app or the store", len(a.seen("flood"))+len(n.events("id=flood")), 0)
}
