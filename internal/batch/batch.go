// Package batch turns many callers' small writes into few large ones.
package batch

import (
	"errors"
	"sync"
	"time"
)

// ErrClosed is the result of work given to a closed [Group].
var ErrClosed = errors.New("the store is closed")

// A sync costs as much processor time as several events do, so under load it pays
// to let a batch grow. These bound that.
const (
	// A batch gathers only right after one of at least this many items.
	crowd = 4
	// Past this many items, a batch gains little by growing.
	maxGather = 32
	// Gathering ends when nothing has come for a lull, or after maxLulls.
	lull     = time.Millisecond
	maxLulls = 8
)

// Group commits whatever is waiting as one batch, then whatever arrived
// meanwhile as the next. A lone item waits for one commit, and for no timer.
type Group[T any] struct {
	limit  int
	weigh  func(T) int
	commit func([]T) error

	mu      sync.Mutex
	waiting []*round[T]
	closed  bool
	// wakeAt is the size at which the first waiting round wakes the committer.
	wakeAt  int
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
	if g.ready() {
		select {
		case g.wake <- struct{}{}:
		default:
		}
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

func (g *Group[T]) ready() bool {
	return len(g.waiting) > 1 || (len(g.waiting) == 1 && len(g.waiting[0].items) >= g.wakeAt)
}

// expect sets the size to be woken at, and returns how many items wait and whether that is enough.
func (g *Group[T]) expect(size int) (waiting int, enough bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wakeAt = size; len(g.waiting) > 0 {
		waiting = len(g.waiting[0].items)
	}
	return waiting, g.ready() || g.closed
}

func (g *Group[T]) run() {
	defer close(g.stopped)
	target, timer := float64(maxGather), time.NewTimer(0)
	for range g.wake {
		for r := g.next(); r != nil; r = g.next() {
			r.err = g.commit(r.items)
			close(r.done)
			if len(r.items) >= crowd {
				target = g.gather(target, timer)
			}
		}
	}
}

// gather waits for the next batch to reach a target size, while items keep
// coming. It returns the next target: a lull means that every caller is waiting,
// and half of them should be at work while the other half's batch is written.
func (g *Group[T]) gather(target float64, timer *time.Timer) float64 {
	waiting, enough := g.expect(int(target))
	for lulls := 0; !enough && lulls < maxLulls; {
		before := waiting
		timer.Reset(lull)
		select {
		case <-g.wake:
			waiting, enough = g.expect(int(target))
		case <-timer.C:
			if waiting, enough = g.expect(int(target)); waiting == before {
				return max(float64(waiting)/2, target*0.8)
			}
			lulls++
		}
	}
	return min(target+0.25, float64(maxGather))
}

func (g *Group[T]) next() *round[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wakeAt = 0; len(g.waiting) == 0 {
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
