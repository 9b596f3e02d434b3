package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const hookPath = "/hooks/bona-fide"

var (
	keys = [][]byte{[]byte(rand.Text()), []byte(rand.Text())}
	// noise fills bodies with what no store can compress.
	noise = func() []byte {
		raw := make([]byte, 6<<20)
		_, _ = rand.Read(raw)
		return base64.StdEncoding.AppendEncode(nil, raw)
	}()
	types = []string{"envelope.created", "recipient.sent", "recipient.signed", "envelope.completed"}
)

func secret(i int) string { return "whsec_" + base64.StdEncoding.EncodeToString(keys[i]) }

// load is a closed loop of signed events: each connection sends the next when it has the last one's answer.
type load struct {
	size, connections int
	tls, http2        bool
	// twoSecrets signs with both keys, forged with neither, and duplicates sends few ids many times.
	twoSecrets, forged, duplicates bool
}

var standardLoad = load{size: 2 << 10, connections: 64}

// request is one event. An envelope has four of them, and a customer has ten envelopes.
type request struct {
	id, timestamp, signature string
	body                     []byte
}

var sequence atomic.Uint64

func scramble(n uint64) string { return strconv.FormatUint(n*0x9e3779b97f4a7c15, 36) }

func (l load) next(r *request) {
	n := sequence.Add(1)
	if l.duplicates {
		n = n % 1000 * 4
	}
	r.id = "evt_" + scramble(n)
	r.timestamp = strconv.FormatInt(time.Now().Unix(), 10)
	r.body = fmt.Appendf(r.body[:0], `{"id":"%s","type":"%s","createdAt":"2027-01-01T10:00:0%d.000Z","testMode":false,"data":{"envelope":`+
		`{"id":"env_%s","status":"completed","seal":"pending","externalId":"customer_%d","metadata":{"note":"`, r.id, types[n%4], n%4, scramble(n/4), n/40)
	fill := max(0, l.size-len(r.body)-5)
	r.body = append(append(r.body, noise[mathrand.IntN(len(noise)-fill):][:fill]...), `"}}}}`...)
	switch {
	case l.forged:
		r.signature = r.sign([]byte("a wrong key"))
	case l.twoSecrets:
		r.signature = r.sign(keys[1]) + " " + r.sign(keys[0])
	default:
		r.signature = r.sign(keys[0])
	}
}

func (r *request) sign(key []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(r.id + "." + r.timestamp + "."))
	mac.Write(r.body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// line sends requests one at a time, and returns each status.
type line struct {
	send  func(*request) (int, error)
	close func()
}

// The certificate is Caddy's own, made for this run.
func insecureTLS() *tls.Config { return &tls.Config{InsecureSkipVerify: true, ServerName: "localhost"} }

func (l load) dial(address string) (line, error) {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return line{}, err
	}
	if l.tls {
		conn = tls.Client(conn, insecureTLS())
	}
	in, buffer := bufio.NewReader(conn), []byte(nil)
	return line{close: func() { _ = conn.Close() }, send: func(r *request) (int, error) {
		buffer = fmt.Appendf(buffer[:0], "POST %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: BonaFide-Webhooks/1\r\nContent-Type: application/json\r\n"+
			"Content-Length: %d\r\nWebhook-Id: %s\r\nWebhook-Timestamp: %s\r\nWebhook-Signature: %s\r\n\r\n", hookPath, len(r.body), r.id, r.timestamp, r.signature)
		buffer = append(buffer, r.body...)
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		if _, err := conn.Write(buffer); err != nil {
			return 0, err
		}
		return skipMessage(in)
	}}, nil
}

// stream is a line that shares one HTTP/2 connection with the others.
func stream(client *http.Client, address string) line {
	return line{close: client.CloseIdleConnections, send: func(r *request) (int, error) {
		post, err := http.NewRequestWithContext(context.Background(), http.MethodPost, "https://"+address+hookPath, bytes.NewReader(r.body))
		if err != nil {
			return 0, err
		}
		post.Host = "localhost"
		post.Header = http.Header{"Webhook-Id": {r.id}, "Webhook-Timestamp": {r.timestamp}, "Webhook-Signature": {r.signature}}
		response, err := client.Do(post)
		if err != nil {
			return 0, err
		}
		_, err = io.Copy(io.Discard, response.Body)
		return response.StatusCode, errors.Join(err, response.Body.Close())
	}}
}

// sent is what a sender saw.
type sent struct {
	// latencies has one entry for each request that got the expected kind of answer.
	latencies  []time.Duration
	unexpected int
}

// run sends until limit has passed or most events have gone.
func (l load) run(address string, limit time.Duration, most int, wantRefusals bool) (all sent, err error) {
	var (
		senders sync.WaitGroup
		mu      sync.Mutex
		started atomic.Int64
	)
	client := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: insecureTLS(), ForceAttemptHTTP2: true, MaxConnsPerHost: 1}}
	end := time.Now().Add(limit)
	sendAll := func() (own sent, err error) {
		way := stream(client, address)
		if !l.http2 {
			way, err = l.dial(address)
			if err != nil {
				return own, err
			}
		}
		defer way.close()
		r := new(request)
		for time.Now().Before(end) && started.Add(1) <= int64(most) {
			l.next(r)
			start := time.Now()
			status, err := way.send(r)
			switch {
			case err != nil:
				return own, err
			case (status/100 == 2 && !wantRefusals) || (status == http.StatusUnauthorized && wantRefusals):
				own.latencies = append(own.latencies, time.Since(start))
			default:
				own.unexpected++
			}
		}
		return own, nil
	}
	for range l.connections {
		senders.Go(func() {
			own, ownErr := sendAll()
			mu.Lock()
			defer mu.Unlock()
			all.latencies = append(all.latencies, own.latencies...)
			all.unexpected += own.unexpected
			if ownErr != nil {
				err = ownErr
			}
		})
	}
	senders.Wait()
	return all, err
}

func quantile[T float64 | time.Duration](values []T, q float64) T {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}
