package main

import (
	"bufio"
	"bytes"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// skipMessage reads past one HTTP/1.1 message that has a length, and returns its
// status if it is a response. The sender and the app share the cores with the
// gateway, and what net/http would spend here would flatter every ratio.
func skipMessage(in *bufio.Reader) (status int, err error) {
	length := 0
	for {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		const lengthName = "content-length:"
		line = bytes.TrimSpace(line)
		switch {
		case len(line) == 0:
			_, err := in.Discard(length)
			return status, err
		case bytes.HasPrefix(line, []byte("HTTP/")):
			status, _ = strconv.Atoi(string(line[9:12]))
		case len(line) > len(lengthName) && bytes.EqualFold(line[:len(lengthName)], []byte(lengthName)):
			length, _ = strconv.Atoi(string(bytes.TrimSpace(line[len(lengthName):])))
		}
	}
}

// app answers 204 to everything, and counts.
type app struct {
	net.Listener
	requests atomic.Int64
}

func startApp() (*app, error) {
	listener, err := rig.Listen(rig.FreeAddress())
	if err != nil {
		return nil, err
	}
	a := &app{Listener: listener}
	go func() {
		for conn, err := a.Accept(); err == nil; conn, err = a.Accept() {
			go a.serve(conn)
		}
	}()
	return a, nil
}

func (a *app) serve(conn net.Conn) {
	defer conn.Close()
	in, answer := bufio.NewReader(conn), []byte("HTTP/1.1 204 No Content\r\n\r\n")
	for _, err := skipMessage(in); err == nil; _, err = skipMessage(in) {
		a.requests.Add(1)
		_, _ = conn.Write(answer) // the next read fails too
	}
}
