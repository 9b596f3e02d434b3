package ingress

import (
	"cmp"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// While others wait, an upload is evicted if it brings less than progressBytes
// in stallTime, or takes longer than the sender would.
const (
	progressBytes = 64 << 10
	stallTime     = time.Second
	senderTimeout = 10 * time.Second
	maxWait       = 8 * time.Second
)

// largeUploads shares memory among large bodies. The smallest waiter goes first, and
// of equals the newest, so a crowd of stalled uploads cannot keep a real one out.
// A semaphore would serve them in order of arrival.
type largeUploads struct {
	mu      sync.Mutex
	used    int64
	waiting []*largeShare
	// reading are those that have their share, and whose body is still arriving.
	reading   []*largeShare
	checkedAt time.Time
}

// largeShare is an upload's part of the budget. Reading through it records progress.
type largeShare struct {
	upload *upload
	size   int64
	// granted is closed at grantedAt.
	granted   chan struct{}
	grantedAt time.Time

	progressAt    atomic.Pointer[time.Time]
	sinceProgress int
}

func (s *largeShare) Read(p []byte) (int, error) {
	n, err := s.upload.Read(p)
	s.sinceProgress += n
	if s.sinceProgress >= progressBytes {
		s.sinceProgress = 0
		s.progressAt.Store(new(time.Now()))
	}
	return n, err
}

// admit waits until there is room for size bytes, and returns what to read them from.
// Whatever it returns, the caller must finish the upload, and later release it.
func (l *largeUploads) admit(up *upload, size int64) (io.Reader, error) {
	share := &largeShare{upload: up, size: min(size, largeBudget), granted: make(chan struct{})}
	up.large = share
	l.enqueue(share)
	check := time.Tick(stallTime / 4)
	giveUp := time.After(maxWait)
	for {
		select {
		case <-share.granted:
			return share, nil
		case <-check:
			l.evictSlow()
		case <-giveUp:
			return nil, errCrowded
		case <-up.ctx.Done():
			return nil, errCrowded
		}
	}
}

func (l *largeUploads) enqueue(share *largeShare) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i, _ := slices.BinarySearchFunc(l.waiting, share.size, func(other *largeShare, size int64) int { return cmp.Compare(other.size, size) })
	l.waiting = slices.Insert(l.waiting, i, share)
	l.grant()
}

// grant lets in the waiters that fit. The caller has the lock.
func (l *largeUploads) grant() {
	for len(l.waiting) > 0 && l.used+l.waiting[0].size <= largeBudget {
		share := l.waiting[0]
		l.waiting = slices.Delete(l.waiting, 0, 1)
		l.reading = append(l.reading, share)
		l.used += share.size
		share.grantedAt = time.Now()
		share.progressAt.Store(&share.grantedAt)
		close(share.granted)
	}
}

func (l *largeUploads) evictSlow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Every waiter asks, and there may be thousands.
	if time.Since(l.checkedAt) < stallTime/8 {
		return
	}
	l.checkedAt = time.Now()
	for _, share := range l.reading {
		if time.Since(*share.progressAt.Load()) > stallTime || time.Since(share.grantedAt) > senderTimeout {
			share.upload.evict()
		}
	}
}

// finish says that an upload neither waits nor reads any more. It keeps its share, and cannot be evicted.
func (l *largeUploads) finish(up *upload) {
	if up.large == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	isIt := func(share *largeShare) bool { return share == up.large }
	l.waiting = slices.DeleteFunc(l.waiting, isIt)
	l.reading = slices.DeleteFunc(l.reading, isIt)
}

// release gives back the share of a finished upload, if it was granted one.
func (l *largeUploads) release(up *upload) {
	if up.large == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !up.large.grantedAt.IsZero() {
		l.used -= up.large.size
		l.grant()
	}
}
