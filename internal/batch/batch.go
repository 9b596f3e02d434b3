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
	// Gathering ends after maxWait, or when nothing has come for a lull. On a busy
	// processor items come in bursts, so the lull grows with the size that is awaited.
	lullPerItem = 125 * time.Microsecond
	maxWait     = 8 * time.Millisecond
	// This many patient items make a batch by themselves.
	maxPatient = 64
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
	// wakeAt is the number of urgent items at which the first waiting round wakes the committer.
	wakeAt  int
	wake    chan struct{}
	stopped chan struct{}
}

type round[T any] struct {
	items  []T
	weight int
	// urgent counts the items that are not patient, and overdue is set when those have waited enough.
	urgent  int
	overdue bool
	done    chan struct{}
	err     error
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
func (g *Group[T]) Do(items ...T) error { return g.do(items, true) }

// DoPatiently is Do for items that hold nothing up. They wait a few milliseconds to share a commit.
func (g *Group[T]) DoPatiently(items ...T) error { return g.do(items, false) }

func (g *Group[T]) do(items []T, urgent bool) error {
	joined := make([]*round[T], 0, 1)
	g.mu.Lock()
	if g.closed {
		g.mu.Unlock()
		return ErrClosed
	}
	for _, item := range items {
		if r := g.add(item, urgent); len(joined) == 0 || joined[len(joined)-1] != r {
			joined = append(joined, r)
		}
	}
	g.wakeIfReady()
	g.mu.Unlock()

	var err error
	for _, r := range joined {
		if <-r.done; err == nil {
			err = r.err
		}
	}
	return err
}

func (g *Group[T]) add(item T, urgent bool) *round[T] {
	weight := g.weigh(item)
	if n := len(g.waiting); n == 0 || g.waiting[n-1].weight+weight > g.limit {
		g.waiting = append(g.waiting, &round[T]{done: make(chan struct{})})
	}
	r := g.waiting[len(g.waiting)-1]
	if r.items, r.weight = append(r.items, item), r.weight+weight; urgent {
		r.urgent++
	} else if len(r.items) == 1 {
		time.AfterFunc(maxWait, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			r.overdue = true
			g.wakeIfReady()
		})
	}
	return r
}

func (g *Group[T]) ready() bool {
	if len(g.waiting) != 1 || g.closed {
		return len(g.waiting) > 0
	}
	r := g.waiting[0]
	return r.urgent >= max(1, g.wakeAt) || r.overdue || len(r.items)-r.urgent >= maxPatient
}

func (g *Group[T]) wakeIfReady() {
	if g.ready() {
		g.nudge()
	}
}

func (g *Group[T]) nudge() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

// expect sets the size to be woken at, and returns how many urgent items wait and whether that is enough.
func (g *Group[T]) expect(size int) (waiting int, enough bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wakeAt = size; len(g.waiting) > 0 {
		waiting = g.waiting[0].urgent
	}
	return waiting, g.ready() || g.closed
}

func (g *Group[T]) run() {
	defer close(g.stopped)
	target, timer := float64(maxGather), time.NewTimer(0)
	for {
		switch r, closed := g.next(); {
		case r != nil:
			r.err = g.commit(r.items)
			close(r.done)
			if r.urgent >= crowd {
				target = g.gather(target, timer)
			}
		case closed:
			return
		default:
			<-g.wake
		}
	}
}

// gather waits for the next batch to reach a target size, while items keep
// coming. It returns the next target: a lull means that every caller is waiting,
// and half of them should be at work while the other half's batch is written.
func (g *Group[T]) gather(target float64, timer *time.Timer) float64 {
	waiting, enough := g.expect(int(target))
	lull := max(time.Millisecond, time.Duration(target)*lullPerItem)
	for start := time.Now(); !enough && time.Since(start) < maxWait; {
		before := waiting
		timer.Reset(lull)
		select {
		case <-g.wake:
			waiting, enough = g.expect(int(target))
		case <-timer.C:
			if waiting, enough = g.expect(int(target)); waiting == before {
				return max(float64(waiting)/2, target*0.8)
			}
		}
	}
	return min(target+0.25, float64(maxGather))
}

func (g *Group[T]) next() (_ *round[T], closed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wakeAt = 0; !g.ready() {
		return nil, g.closed
	}
	r := g.waiting[0]
	g.waiting[0], g.waiting = nil, g.waiting[1:]
	return r, false
}

// Close commits what is waiting and refuses the rest.
func (g *Group[T]) Close() {
	g.mu.Lock()
	g.closed = true
	g.nudge()
	g.mu.Unlock()
	<-g.stopped
}
