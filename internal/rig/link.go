package rig

import (
	"context"
	"net"
	"net/url"
	"sync"
	"time"
)

// Link is a network path to a database of this machine, which can be slow or cut.
type Link struct {
	// DSN is the connection string that goes by this path.
	DSN string

	listener net.Listener
	target   string
	delay    time.Duration
	ctx      context.Context
	stop     context.CancelFunc

	mu sync.Mutex
	// cutWhen, if set, is asked of each chunk on its way to the server.
	cutWhen func(chunk []byte) (pass int, cut bool)
	// mended is nil unless the link is cut.
	mended chan struct{}
}

// NewLink adds delay in each direction to the way to the database at dsn.
func NewLink(dsn string, delay time.Duration) (*Link, error) {
	address, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	listener, err := Listen("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{listener: listener, target: address.Host, delay: delay}
	l.ctx, l.stop = context.WithCancel(context.Background())
	address.Host = listener.Addr().String()
	l.DSN = address.String()
	go l.serve()
	return l, nil
}

// Close ends the link and its connections.
func (l *Link) Close() {
	l.stop()
	_ = l.listener.Close()
}

// CutWhen blackholes the link at the first chunk to the server for which when says
// cut, after passing that many of its bytes. Neither end then hears anything, not even a close.
func (l *Link) CutWhen(when func(chunk []byte) (pass int, cut bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutWhen = when
}

// IsCut reports whether the link is blackholed.
func (l *Link) IsCut() bool { return l.outage() != nil }

// Mend ends a cut. What was held up arrives, as it would when TCP sends it again.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mended != nil {
		close(l.mended)
		l.mended = nil
	}
}

func (l *Link) outage() chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mended
}

func (l *Link) awaitMended() {
	if mended := l.outage(); mended != nil {
		select {
		case <-mended:
		case <-l.ctx.Done():
		}
	}
}

// beforeCut returns how much of a chunk gets through before a cut that it sets off; zero if it sets off none.
func (l *Link) beforeCut(chunk []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cutWhen == nil {
		return 0
	}
	pass, cut := l.cutWhen(chunk)
	if !cut {
		return 0
	}
	l.cutWhen = nil
	l.mended = make(chan struct{})
	return pass
}

func (l *Link) serve() {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		go l.connect(client)
	}
}

func (l *Link) connect(client net.Conn) {
	defer client.Close()
	l.awaitMended()
	server, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, ended := context.WithCancel(l.ctx)
	go l.carry(ctx, ended, client, server, l.beforeCut)
	go l.carry(ctx, ended, server, client, func([]byte) int { return 0 })
	<-ctx.Done()
}

type chunk struct {
	data    []byte
	arrives time.Time
}

// carry copies one direction, and calls ended after the last byte.
func (l *Link) carry(ctx context.Context, ended func(), from, to net.Conn, beforeCut func([]byte) int) {
	defer ended()
	chunks := make(chan chunk, 1024)
	go l.read(ctx, from, chunks)
	for c := range chunks {
		time.Sleep(time.Until(c.arrives))
		pass := beforeCut(c.data)
		if pass > 0 {
			_, _ = to.Write(c.data[:pass]) // the next write fails too
		}
		l.awaitMended()
		if _, err := to.Write(c.data[pass:]); err != nil {
			break
		}
	}
	l.awaitMended()
}

func (l *Link) read(ctx context.Context, from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		select {
		case chunks <- chunk{data: append([]byte(nil), buffer[:n]...), arrives: time.Now().Add(l.delay)}:
		case <-ctx.Done():
			return
		}
	}
}
