package ingress

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A body must be in memory before anyone knows whether it is genuine. Those up
	// to smallBody never wait; larger ones share uploadBudget.
	smallBody    = 128 << 10
	uploadBudget = 48 << 20

	// While others wait, an upload loses its share if it brings less than
	// progressBytes in stallTime, or takes longer than the sender would.
	progressBytes = 64 << 10
	stallTime     = time.Second
	senderTimeout = 10 * time.Second
	maxWait       = 8 * time.Second
)

var (
	errTooLarge = errors.New("body too large")
	errCrowded  = errors.New("too many large uploads at once; try again")
)

// uploads shares memory among large bodies. The smallest waiter goes first, and
// of equals the newest, so a crowd of stalled uploads cannot keep a real one out.
type uploads struct {
	mu      sync.Mutex
	used    int64
	waiting []*upload
	reading map[*upload]bool
}

type upload struct {
	size    int64
	granted chan struct{}
	body    io.Reader
	control *http.ResponseController

	started    time.Time
	sinceCheck int
	progressAt atomic.Pointer[time.Time]
	evicted    atomic.Bool
}

// read returns r's body, and a function to call when that is no longer needed.
func (u *uploads) read(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, release func(), err error) {
	size, release := r.ContentLength, func() {}
	if size > limit {
		return nil, release, errTooLarge
	}
	if size >= 0 && size <= smallBody {
		body = make([]byte, size)
		_, err = io.ReadFull(r.Body, body)
		return body, release, err
	}
	if size < 0 {
		small := min(smallBody, limit)
		if body, err = io.ReadAll(io.LimitReader(r.Body, small+1)); err != nil || int64(len(body)) <= small {
			return body, release, err
		}
		size = limit
	}

	up := &upload{size: min(size, uploadBudget), granted: make(chan struct{}), body: r.Body, control: http.NewResponseController(w)}
	if !u.acquire(up, r.Context().Done()) {
		return nil, release, errCrowded
	}
	defer u.locked(func() { delete(u.reading, up) })
	release = func() { u.locked(func() { u.used -= up.size }) }
	// With room to spare, ReadFrom finds the end without growing the buffer.
	buffer := bytes.NewBuffer(append(make([]byte, 0, max(r.ContentLength, int64(len(body)))+bytes.MinRead), body...))
	_, err = buffer.ReadFrom(io.LimitReader(up, limit+1-int64(len(body))))
	switch {
	case int64(buffer.Len()) > limit:
		err = errTooLarge
	case err != nil && up.evicted.Load():
		err = errCrowded
	}
	return buffer.Bytes(), release, err
}

func (up *upload) Read(p []byte) (int, error) {
	if up.evicted.Load() {
		return 0, errCrowded
	}
	n, err := up.body.Read(p)
	if up.sinceCheck += n; up.sinceCheck >= progressBytes {
		up.sinceCheck = 0
		up.progressAt.Store(new(time.Now()))
	}
	return n, err
}

// locked makes a change, then grants what fits.
func (u *uploads) locked(change func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	change()
	for len(u.waiting) > 0 && u.used+u.waiting[0].size <= uploadBudget {
		up := u.waiting[0]
		u.waiting, u.used = slices.Delete(u.waiting, 0, 1), u.used+up.size
		up.started = time.Now()
		up.progressAt.Store(&up.started)
		u.reading[up] = true
		close(up.granted)
	}
}

func (u *uploads) acquire(up *upload, gone <-chan struct{}) (granted bool) {
	u.locked(func() {
		i, _ := slices.BinarySearchFunc(u.waiting, up.size, func(other *upload, size int64) int { return cmp.Compare(other.size, size) })
		u.waiting = slices.Insert(u.waiting, i, up)
	})
	check := time.NewTicker(stallTime / 4)
	defer check.Stop()
	for giveUp := time.After(maxWait); ; {
		select {
		case <-up.granted:
			return true
		case <-check.C:
			u.locked(u.evictSlow)
			continue
		case <-giveUp:
		case <-gone:
		}
		u.locked(func() {
			granted = u.reading[up]
			u.waiting = slices.DeleteFunc(u.waiting, func(other *upload) bool { return other == up })
		})
		return granted
	}
}

func (u *uploads) evictSlow() {
	for up := range u.reading {
		if time.Since(*up.progressAt.Load()) > stallTime || time.Since(up.started) > senderTimeout {
			up.evicted.Store(true)
			_ = up.control.SetReadDeadline(time.Now()) // where that is unsupported, the next Read ends it
		}
	}
}
