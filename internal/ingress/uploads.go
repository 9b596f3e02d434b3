package ingress

import (
	"bytes"
	"cmp"
	"container/list"
	"context"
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
	// to tinyBody cost less than their connections, and are not counted. Those up to
	// smallBody never wait, and share smallBudget. Larger ones share uploadBudget.
	tinyBody     = 8 << 10
	smallBudget  = 16 << 20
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
	errCrowded  = errors.New("too many uploads at once; try again")
)

// uploads shares memory among large bodies. The smallest waiter goes first, and
// of equals the newest, so a crowd of stalled uploads cannot keep a real one out.
type uploads struct {
	mu        sync.Mutex
	used      int64
	waiting   []*upload
	reading   map[*upload]bool
	checkedAt time.Time

	small smallUploads
}

// upload is a body that is being read, and can be cut off to free its memory.
type upload struct {
	body    io.Reader
	control *http.ResponseController
	// ctx ends when the sender leaves, or with errCrowded when the upload is evicted.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// These belong to smallUploads.
	held  int
	place *list.Element

	// These are for a large body.
	size       int64
	granted    chan struct{}
	started    time.Time
	sinceCheck int
	progressAt atomic.Pointer[time.Time]
}

// read returns r's body, and a function to call when that is no longer needed.
func (u *uploads) read(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, release func(), err error) {
	size := r.ContentLength
	release = func() {}
	if size > limit {
		return nil, release, errTooLarge
	}
	if size >= 0 && size <= tinyBody {
		body = make([]byte, size)
		_, err = io.ReadFull(r.Body, body)
		return body, release, err
	}

	up := &upload{body: r.Body, control: http.NewResponseController(w)}
	up.ctx, up.cancel = context.WithCancelCause(r.Context())
	defer up.cancel(nil)
	switch {
	case size > smallBody:
		body, release, err = u.readLarge(up, nil, size, limit)
	case size >= 0:
		body, err = u.small.read(up, int(size))
		if err == nil && len(body) < int(size) {
			err = io.ErrUnexpectedEOF
		}
	default: // chunked, so it is small until it proves not to be
		body, err = u.small.read(up, int(min(smallBody, limit))+1)
		if err == nil && len(body) > smallBody {
			body, release, err = u.readLarge(up, body, size, limit)
		}
	}
	u.small.leave(up)

	switch {
	case int64(len(body)) > limit:
		return nil, release, errTooLarge
	case up.evicted():
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // its read deadline has passed
		}
		return nil, release, errCrowded
	}
	return body, release, err
}

// readLarge waits for a share of the budget, and reads what follows start. size is -1 if unknown.
func (u *uploads) readLarge(up *upload, start []byte, size, limit int64) (body []byte, release func(), err error) {
	up.size = min(limit, uploadBudget)
	if size >= 0 {
		up.size = min(size, uploadBudget)
	}
	up.granted = make(chan struct{})
	if !u.acquire(up) {
		return nil, func() {}, errCrowded
	}
	u.small.leave(up)
	defer u.locked(func() { delete(u.reading, up) })
	release = func() { u.locked(func() { u.used -= up.size }) }
	// With room to spare, ReadFrom finds the end without growing the buffer.
	buffer := bytes.NewBuffer(make([]byte, 0, max(size, int64(len(start)))+bytes.MinRead))
	buffer.Write(start)
	_, err = buffer.ReadFrom(io.LimitReader(up, limit+1-int64(len(start))))
	return buffer.Bytes(), release, err
}

func (up *upload) Read(p []byte) (int, error) {
	if up.evicted() {
		return 0, errCrowded
	}
	n, err := up.body.Read(p)
	up.sinceCheck += n
	if up.sinceCheck >= progressBytes {
		up.sinceCheck = 0
		up.progressAt.Store(new(time.Now()))
	}
	return n, err
}

// evict ends the upload. The caller holds a lock that keeps its handler from returning.
func (up *upload) evict() {
	up.cancel(errCrowded)
	_ = up.control.SetReadDeadline(time.Now()) // where that is unsupported, the next Read ends it
}

func (up *upload) evicted() bool { return errors.Is(context.Cause(up.ctx), errCrowded) }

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

func (u *uploads) acquire(up *upload) (granted bool) {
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
		case <-up.ctx.Done():
		}
		u.locked(func() {
			granted = u.reading[up]
			u.waiting = slices.DeleteFunc(u.waiting, func(other *upload) bool { return other == up })
		})
		return granted
	}
}

func (u *uploads) evictSlow() {
	// Every waiter asks, and there may be thousands.
	if time.Since(u.checkedAt) < stallTime/8 {
		return
	}
	u.checkedAt = time.Now()
	for up := range u.reading {
		if time.Since(*up.progressAt.Load()) > stallTime || time.Since(up.started) > senderTimeout {
			up.evict()
		}
	}
}
