package rig

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
)

// These ports are below the range of outgoing connections, so one stays free across a restart.
const (
	firstPort  = 10000
	portBlocks = 220
	blockSize  = 100
)

// ports is the rest of this process's block. A process takes a block by listening on its
// first port until it exits, so that tests in other processes never get the same address.
var ports struct {
	sync.Mutex
	next, end int
	// locks keeps the listeners from the garbage collector, which would close them.
	locks []net.Listener
}

// FreeAddress returns a loopback address that nothing listens on, and that nobody else is given.
func FreeAddress() string {
	ports.Lock()
	defer ports.Unlock()
	for {
		if ports.next == ports.end {
			takePortBlock()
		}
		address := loopback(ports.next)
		ports.next++
		// A trial listener could live on in a child that is being started, until its exec.
		if !accepts(address) {
			return address
		}
	}
}

func takePortBlock() {
	var err error
	for _, block := range rand.Perm(portBlocks) {
		first := firstPort + block*blockSize
		var lock net.Listener
		lock, err = Listen(loopback(first))
		if err == nil {
			ports.locks = append(ports.locks, lock)
			ports.next = first + 1
			ports.end = first + blockSize
			return
		}
	}
	panic("no loopback port is free: " + err.Error())
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func accepts(address string) bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	return err == nil && conn.Close() == nil
}

// Listen listens on a TCP address.
func Listen(address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address)
}

// Port returns the port of an address.
func Port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }
