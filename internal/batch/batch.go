// Package batch turns many callers' small writes into few large ones.
package batch

import (
	"errors"
	"runtime"
	"sync"
)

// ErrClosed is the result of work given to a closed [Group].
var ErrClosed = errors.New("the store is closed")

// Group commits whatever is waiting as one batch, then whatever arrived
// meanwhile as the next. A lone item waits for one commit, and for no timer.
type Group[T any] struct {
	limit  int
	weigh  func(T) int
	commit func([]T) error

	mu      sync.Mutex
	waiting []*batch[T]
	closed  bool
	wake    chan struct{}
	stopped chan struct{}
}

type batch[T any] struct {
	items  []T
	weight int
	done   chan struct{}
	err    error
}

// NewGroup starts a group. A batch weighs at most limit, unless it is a single
// item. commit is never called twice at once.
func NewGroup[T any](limit int, weigh func(T) int, commit func([]T) error) *Group[T] {
	g := &Group[T]{limit: limit, weigh: weigh, commit: commit, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go g.run()
	return g
}

// Do returns when every item's batch has been committed, with the first error.
// It cannot be cancelled, so the caller always learns what became of its items.
func (g *Group[T]) Do(items ...T) error {
	joined, err := g.join(items)
	for _, b := range joined {
		<-b.done
		if err == nil {
			err = b.err
		}
	}
	return err
}

func (g *Group[T]) join(items []T) (joined []*batch[T], err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, ErrClosed
	}
	for _, item := range items {
		weight := g.weigh(item)
		if len(g.waiting) == 0 || g.waiting[len(g.waiting)-1].weight+weight > g.limit {
			g.waiting = append(g.waiting, &batch[T]{done: make(chan struct{})})
		}
		b := g.waiting[len(g.waiting)-1]
		b.items = append(b.items, item)
		b.weight += weight
		if len(joined) == 0 || joined[len(joined)-1] != b {
			joined = append(joined, b)
		}
	}
	g.wakeUp()
	return joined, nil
}

func (g *Group[T]) wakeUp() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

func (g *Group[T]) run() {
	defer close(g.stopped)
	for {
		b, closed := g.next()
		switch {
		case b != nil:
			b.err = g.commit(b.items)
			close(b.done)
			g.yieldToCallers()
		case closed:
			return
		default:
			<-g.wake
		}
	}
}

// yieldToCallers lets callers that are ready to run join the next batch, since a sync costs
// as much processor time as several events do. On an idle machine it takes no time.
func (g *Group[T]) yieldToCallers() {
	for range 4 {
		before := g.size()
		runtime.Gosched()
		if g.size() == before {
			return
		}
	}
}

func (g *Group[T]) next() (_ *batch[T], closed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		return nil, g.closed
	}
	b := g.waiting[0]
	g.waiting[0] = nil
	g.waiting = g.waiting[1:]
	return b, false
}

// Close commits what is waiting and refuses the rest.
func (g *Group[T]) Close() {
	g.mu.Lock()
	g.closed = true
	g.wakeUp()
	g.mu.Unlock()
	<-g.stopped
}

// size is that of the next batch.
func (g *Group[T]) size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		return 0
	}
	return len(g.waiting[0].items)
}
