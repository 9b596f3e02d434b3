package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// keptConnection sends webhooks over one connection, and dials again when it breaks.
type keptConnection struct {
	address string
	conn    net.Conn
	reader  *bufio.Reader
}

// send returns the status of the answer, or zero if none came.
func (k *keptConnection) send(id string) int {
	if k.conn == nil {
		conn, err := net.Dial("tcp", k.address)
		if err != nil {
			return 0
		}
		k.conn, k.reader = conn, bufio.NewReader(conn)
	}
	_ = k.conn.SetDeadline(time.Now().Add(rig.Timeout))
	_, _ = io.WriteString(k.conn, webhook{id: id}.text(k.address)) // the read fails too
	r, err := readReply(http.ReadResponse(k.reader, nil))
	if err != nil {
		k.close()
	}
	return r.status
}

func (k *keptConnection) close() {
	if k.conn != nil {
		_ = k.conn.Close()
		k.conn = nil
	}
}

// startLoad is traffic at full speed, of at most so many events. When it is stopped, it gives up on those not yet taken.
func startLoad(t testing.TB, n *node, prefix string, events int) *traffic {
	tr := new(traffic)
	var next atomic.Int64
	for range 32 {
		tr.senders.Go(func() {
			k := &keptConnection{address: n.Address}
			defer k.close()
			for number := next.Add(1); number <= int64(events) && !tr.stopping.Load(); number = next.Add(1) {
				id := fmt.Sprint(prefix, number)
				for k.send(id)/100 != 2 {
					if tr.stopping.Load() {
						return
					}
					time.Sleep(50 * time.Millisecond)
				}
				tr.ids.Store(id, true)
				tr.acknowledged.Add(1)
			}
		})
	}
	t.Cleanup(func() { tr.stop() })
	return tr
}

// load sends events at full speed, and returns their ids once all are acknowledged.
func (n *node) load(prefix string, events int) []string {
	n.t.Helper()
	tr := startLoad(n.t, n, prefix, events)
	eventually(n.t, "all events are acknowledged", func() bool { return tr.acknowledged.Load() == int64(events) })
	return tr.stop()
}
