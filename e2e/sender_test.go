package e2e

import (
	"bufio"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

const hookPath = "/hooks/bona-fide"

func key(name string) []byte {
	sum := sha256.Sum256([]byte(name))
	return sum[:]
}

func secret(name string) string { return "whsec_" + base64.StdEncoding.EncodeToString(key(name)) }

// sign follows the specification, sharing no code with the gateway.
func sign(name, id, timestamp, body string) string {
	mac := hmac.New(sha256.New, key(name))
	mac.Write([]byte(id + "." + timestamp + "." + body))
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// payload is an event's body. Its odd spacing would not survive being parsed and written again.
func payload(id, eventType, envelope string, second int) string {
	return fmt.Sprintf(`{"id":%q,  "type":%q,"createdAt":"2027-01-01T10:00:%02d.000Z","testMode":false,"data":{"envelope":`+
		`{"id":%q,"status":"completed","externalId":"customer-of-%s"},"values":{"name":"חתימה סודית"}}}`+"\n", id, eventType, second, envelope, envelope)
}

// largePrefix begins the ids of events of 64 KiB, and ownTypePrefix of those whose type is their id.
const largePrefix, ownTypePrefix = "large_", "typed_"

func bodyOf(id string) string {
	eventType, padding := "envelope.completed", ""
	switch {
	case strings.HasPrefix(id, largePrefix):
		padding = strings.Repeat(" ", 64<<10)
	case strings.HasPrefix(id, ownTypePrefix):
		eventType = id
	}
	return payload(id, eventType, "env_"+id, 0) + padding
}

// webhook is a request from the sender. Only its id is needed.
type webhook struct {
	id, body, method, target, timestamp string
	// signers are the names of the secrets that sign, separated by spaces.
	signers string
	// headers are more lines, and unsigned leaves out the usual three.
	headers  []string
	unsigned bool
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (r reply) String() string {
	return strings.TrimSpace(fmt.Sprint(r.status, " ", r.header.Get("Bonafide-Outcome")))
}

// text is the request, written by hand so that nothing tidies its path or headers.
func (w webhook) text(host string) string {
	body, timestamp := cmp.Or(w.body, bodyOf(w.id)), cmp.Or(w.timestamp, strconv.FormatInt(time.Now().Unix(), 10))
	if body == "EMPTY" {
		body = ""
	}
	var signatures []string
	for name := range strings.FieldsSeq(cmp.Or(w.signers, "sender")) {
		signatures = append(signatures, sign(name, w.id, timestamp, body))
	}
	lines := []string{
		cmp.Or(w.method, "POST") + " " + cmp.Or(w.target, hookPath) + " HTTP/1.1", "Host: " + host,
		"Content-Type: application/json", "Content-Length: " + strconv.Itoa(len(body)),
	}
	if !w.unsigned {
		lines = append(lines, "webhook-id: "+w.id, "webhook-timestamp: "+timestamp, "webhook-signature: "+strings.Join(signatures, " "))
	}
	return strings.Join(append(lines, w.headers...), "\r\n") + "\r\n\r\n" + body
}

func readReply(response *http.Response, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}, err
}

func exchange(address, request string) (reply, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return reply{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(rig.Timeout))
	go func() { _, _ = io.WriteString(conn, request) }() // a refusal may come before the body is read
	return readReply(http.ReadResponse(bufio.NewReader(conn), nil))
}

// try sends a webhook. Its status is zero if no answer came.
func (n *node) try(w webhook) reply {
	r, _ := exchange(n.Address, w.text(n.Address))
	return r
}

// expect sends a webhook, and checks its status and outcome, as in "202 accepted".
func (n *node) expect(want string, w webhook) reply {
	n.t.Helper()
	r, err := exchange(n.Address, w.text(n.Address))
	if err != nil && r.status == 0 {
		n.t.Fatalf("%.300q: got no answer (%v), want %s", fmt.Sprintf("%+v", w), err, want)
	}
	if r.String() != want {
		n.t.Fatalf("%.300q: got %s (%s), want %s", fmt.Sprintf("%+v", w), r, r.body, want)
	}
	return r
}

func fetch(t testing.TB, method, url, body string, headers ...string) reply {
	t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Close = true
	r, err := readReply(http.DefaultTransport.RoundTrip(request))
	must(t, err)
	return r
}

// traffic is senders that retry each event until it gets a 2xx, as Bona Fide does.
type traffic struct {
	// signers is as in webhook, and may be changed at any time.
	signers atomic.Pointer[string]
	// acknowledged counts the events taken, and refused the 4xx other than 409.
	acknowledged, refused atomic.Int64

	// pace is how long a sender rests after each event.
	pace atomic.Int64

	stopping atomic.Bool
	senders  sync.WaitGroup
	ids      sync.Map
}

const (
	mostEvents     = 50_000
	longestTraffic = 10 * time.Minute
)

// startTraffic sends every event to every node.
func startTraffic(t testing.TB, senders int, nodes ...*node) *traffic {
	tr := new(traffic)
	tr.signers.Store(new("sender"))
	var next atomic.Int64
	end := time.Now().Add(longestTraffic)
	deliver := func(id string, to *node) bool {
		r := to.try(webhook{id: id, signers: *tr.signers.Load()})
		if r.status/100 == 4 && r.status != http.StatusConflict {
			tr.refused.Add(1)
		}
		return r.status/100 == 2
	}
	for range senders {
		tr.senders.Go(func() {
			for !tr.stopping.Load() && next.Load() < mostEvents {
				id := fmt.Sprint("evt_", next.Add(1))
				var taken atomic.Bool
				for ; !taken.Load() && time.Now().Before(end) && t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
					var copies sync.WaitGroup
					for _, to := range nodes {
						copies.Go(func() { taken.CompareAndSwap(false, deliver(id, to)) })
					}
					copies.Wait()
				}
				if !taken.Load() {
					return
				}
				tr.ids.Store(id, true)
				tr.acknowledged.Add(1)
				time.Sleep(time.Duration(tr.pace.Load()))
			}
		})
	}
	t.Cleanup(func() { tr.stop() })
	return tr
}

// advance waits until events more have been acknowledged.
func (tr *traffic) advance(t testing.TB, events int) {
	t.Helper()
	goal := tr.acknowledged.Load() + int64(events)
	eventually(t, "more events are acknowledged", func() bool { return tr.acknowledged.Load() >= goal })
}

// stop returns the ids that got a 2xx.
func (tr *traffic) stop() (ids []string) {
	tr.stopping.Store(true)
	tr.senders.Wait()
	for id := range tr.ids.Range {
		ids = append(ids, id.(string))
	}
	return ids
}
