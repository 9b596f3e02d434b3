package e2e

import (
	"flag"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// chunked is the request with its body as one chunk.
func (w webhook) chunked(host string) string {
	head, body, _ := strings.Cut(w.text(host), "\r\n\r\n")
	head = strings.Replace(head, fmt.Sprint("Content-Length: ", len(body)), "Transfer-Encoding: chunked", 1)
	return fmt.Sprintf("%s\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", head, len(body), body)
}

// At 128 KiB each, the default would take more than all the memory that is allowed.
var stalledUploads = flag.Int("fault.stalls", 2500, "unsigned 128 KiB uploads to stall at once")

// It runs alone, as the gateway cuts off an upload that stalls for a second while others wait.
func TestStalledUploadsTakeBoundedMemory(t *testing.T) {
	uploads := *stalledUploads
	if raced {
		uploads = 600
	}
	forged := func(size int) webhook { return webhook{id: "flood", signers: "thief", body: strings.Repeat("x", size)} }
	for name, c := range map[string]struct {
		request string
		unsent  int
	}{
		"at the start":        {forged(128 << 10).text("h"), 127 << 10},
		"near the end":        {forged(128 << 10).text("h"), 1},
		"chunked":             {forged(128 << 10).chunked("h"), 100},
		"chunked and growing": {forged(140 << 10).chunked("h"), 100},
	} {
		t.Run(name, func(t *testing.T) {
			a := startApp(t, "sender")
			n := start(t, "", hook()+a.proxy())
			sent := []byte(c.request[:len(c.request)-c.unsent])
			var flood sync.WaitGroup
			for range uploads {
				conn, err := net.Dial("tcp", n.Address)
				must(t, err)
				defer conn.Close()
				must(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
				flood.Go(func() { _, _ = conn.Write(sent) }) // it may be cut off
			}
			flood.Wait()
			time.Sleep(time.Second) // for the gateway to read what the kernel holds

			for _, size := range []int{300, 128 << 10, 1 << 20} {
				body := strings.Repeat("y", size)
				n.expect("204 delivered", webhook{id: fmt.Sprint("plain", size), body: body})
				r, err := exchange(n.Address, webhook{id: fmt.Sprint("chunked", size), body: body}.chunked(n.Address))
				must(t, err)
				equal(t, "a chunked delivery", r.String(), "204 delivered")
			}
			peak := n.Usage().Peak
			t.Logf("peak memory: %d MiB", peak)
			if peak >= 200+uploads/25 && !raced { // each connection has buffers of its own
				t.Errorf("peak memory is %d MiB", peak)
			}
			equal(t, "uploads that reached the app", len(a.seen("flood")), 0)
		})
	}
}
