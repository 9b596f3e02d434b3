package e2e

import (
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
	n := start(t, "", hook("timeout 2s")+a.proxy())
	for kind, want := range map[string]string{"hang": "504 failed", "reset": "502 failed", "cut": "502 failed"} {
		n.expect(want, webhook{id: kind})
		n.expect("204 delivered", webhook{id: kind})
	}
	n.expect("200 delivered", webhook{id: "endless"})

	n.reload("", hook("timeout 2s", a.deliver("app")))
	for kind, attempts := range map[string]int{"hang": 2, "reset": 2, "cut": 2, "endless": 1} {
		n.accept(kind + "-inbox")
		equal(t, "attempts at "+kind, n.awaitState(kind+"-inbox", "delivered").Deliveries[0].AttemptCount, attempts)
	}
}

func TestFaultUnsignedUploads(t *testing.T) {
	a := startApp(t, "sender")
	n := start(t, "", hook()+a.proxy())
	upload := webhook{id: "flood", signers: "thief", body: strings.Repeat("x", 10<<20)}.text(n.Address)
	for name, sent := range map[string]int{"stalled": 1 << 10, "stalled near the end": len(upload) - 1, "fast": len(upload)} {
		var (
			flood sync.WaitGroup
			conns []net.Conn
		)
		for range 200 {
			conn, err := net.Dial("tcp", n.Address)
			must(t, err)
			conns = append(conns, conn)
			flood.Go(func() {
				if _, err := io.Copy(conn, io.LimitReader(strings.NewReader(upload), int64(sent))); err == nil {
					_, _ = conn.Read(make([]byte, 1))
				}
			})
		}
		time.Sleep(time.Second)
		n.expect("204 delivered", webhook{id: "small beside " + name})
		n.expect("204 delivered", webhook{id: "large beside " + name, body: strings.Repeat("y", 3<<20)})
		time.Sleep(2 * time.Second)
		for _, conn := range conns {
			_ = conn.Close()
		}
		flood.Wait()
	}
	peak := n.Usage().Peak
	if t.Logf("peak memory: %d MiB", peak); peak > 512 && !raced {
		t.Errorf("peak memory is %d MiB", peak)
	}
	if lines := strings.Count(n.log(), "refused a webhook"); lines == 0 || lines > 30 {
		t.Errorf("600 uploads made %d log lines", lines)
	}
	equal(t, "uploads that reached the app or the store", len(a.seen("flood"))+len(n.events("id=flood")), 0)
}
