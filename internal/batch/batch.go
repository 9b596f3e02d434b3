// Package batch turns many callers' small writes into few large ones.
package batch

import (
	"errors"
	"sync"
)

// ErrClosed is the result of work given to a closed [Group].
var ErrClosed = errors.New("the store is closed")

// Group commits whatever is waiting as one batch, then whatever arrived
// meanwhile as the next. There is no timer: a lone item waits for one commit.
type Group[T any] struct {
	limit  int
	weigh  func(T) int
	commit func([]T) error

	mu      sync.Mutex
	waiting []*round[T]
	closed  bool
	wake    chan struct{}
	stopped chan struct{}
}

type round[T any] struct {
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

// Do returns when every item's batch has been committed, with their errors.
// It cannot be cancelled, so the caller always learns what became of its items.
func (g *Group[T]) Do(items ...T) error {
	joined := make([]*round[T], 0, 1)
	g.mu.Lock()
	if g.closed {
		g.mu.Unlock()
		return ErrClosed
	}
	for _, item := range items {
		if r := g.add(item); len(joined) == 0 || joined[len(joined)-1] != r {
			joined = append(joined, r)
		}
	}
	select {
	case g.wake <- struct{}{}:
	default:
	}
	g.mu.Unlock()

	var err error
	for _, r := range joined {
		if <-r.done; err == nil {
			err = r.err
		}
	}
	return err
}

func (g *Group[T]) add(item T) *round[T] {
	weight := g.weigh(item)
	if n := len(g.waiting); n == 0 || g.waiting[n-1].weight+weight > g.limit {
		g.waiting = append(g.waiting, &round[T]{done: make(chan struct{})})
	}
	r := g.waiting[len(g.waiting)-1]
	r.items, r.weight = append(r.items, item), r.weight+weight
	return r
}

func (g *Group[T]) run() {
	defer close(g.stopped)
	for range g.wake {
		for r := g.next(); r != nil; r = g.next() {
			r.err = g.commit(r.items)
			close(r.done)
		}
	}
}

func (g *Group[T]) next() *round[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		return nil
	}
	r := g.waiting[0]
	g.waiting[0], g.waiting = nil, g.waiting[1:]
	return r
}

// Close commits what is waiting and refuses the rest.
func (g *Group[T]) Close() {
	g.mu.Lock()
	if !g.closed {
		g.closed = true
		close(g.wake)
	}
	g.mu.Unlock()
	<-g.stopped
}
