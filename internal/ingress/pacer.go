package ingress

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	pacedRequests = 16
	maxPacing     = 10 * time.Millisecond
)

// pacer smooths the requests to a fast app. One commit answers many senders at
// once, and their next requests would overrun the 32 connections that
// reverse_proxy keeps, opening more that are closed again within milliseconds.
// It is not a limit: no request waits longer than maxPacing, and none at all
// while the app is slower than that.
type pacer struct {
	once  sync.Once
	slots chan struct{}
	slow  atomic.Bool
}

func (p *pacer) wait() (done func()) {
	p.once.Do(func() { p.slots = make(chan struct{}, pacedRequests) })
	paced := true
	select {
	case p.slots <- struct{}{}:
	default:
		if paced = !p.slow.Load(); paced {
			select {
			case p.slots <- struct{}{}:
			case <-time.After(maxPacing):
				paced = false
			}
		}
	}
	start := time.Now()
	return func() {
		if p.slow.Store(time.Since(start) > maxPacing); paced {
			<-p.slots
		}
	}
}
