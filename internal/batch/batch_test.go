package batch

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const commitTime = 200 * time.Microsecond

// measuredGroup takes commitTime for each batch, and adds its size to sizes.
func measuredGroup(limit int, sizes *[]int) *Group[int] {
	return NewGroup(limit, func(int) int { return 1 }, func(items []int) error {
		*sizes = append(*sizes, len(items))
		time.Sleep(commitTime)
		return nil
	})
}

func TestLoneItemWaitsForOneCommitAndCrowdsShareThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		g := measuredGroup(50, &sizes)
		defer g.Close()
		alone := func() {
			for range 5 {
				start := time.Now()
				if err := g.Do(1); err != nil || time.Since(start) != commitTime {
					t.Fatalf("a lone item took %s: %v", time.Since(start), err)
				}
			}
		}
		alone()

		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() { _ = g.Do(1) })
		}
		callers.Wait()
		total := 0
		for _, size := range sizes[5:] {
			total += size
			if size > 50 {
				t.Errorf("a batch of %d is over the limit", size)
			}
		}
		if total != 200 || len(sizes[5:]) > 6 {
			t.Errorf("200 items went as %v", sizes[5:])
		}
		alone()
	})
}

func TestErrorsReachEveryCaller(t *testing.T) {
	failure := errors.New("no")
	g := NewGroup(1, func(int) int { return 1 }, func(items []int) error {
		if items[0] == 2 {
			return failure
		}
		return nil
	})
	good, mixed := g.Do(1), g.Do(1, 2, 3)
	if good != nil || !errors.Is(mixed, failure) {
		t.Errorf("got %v and %v", good, mixed)
	}
	g.Close()
	if !errors.Is(g.Do(1), ErrClosed) {
		t.Error("a closed group took work")
	}
}
