package ingress

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// A body must be in memory before anyone knows whether it is genuine. Those up
// to tinyBody cost less than their connections, and are not counted. Those up to
// smallBody never wait, and share smallBudget. Larger ones share largeBudget.
const (
	tinyBody    = 8 << 10
	smallBody   = 128 << 10
	smallBudget = 16 << 20
	largeBudget = 48 << 20
)

var (
	errTooLarge = errors.New("body too large")
	errCrowded  = errors.New("too many uploads at once; try again")
)

// uploads reads bodies within a bound on their memory.
type uploads struct {
	small smallUploads
	large largeUploads
}

// read returns r's body. Even after an error, release must be called once that is no longer needed.
func (u *uploads) read(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, release func(), err error) {
	size := r.ContentLength
	if size > limit {
		return nil, func() {}, errTooLarge
	}
	if size >= 0 && size <= tinyBody {
		body, err = readExactly(r.Body, size)
		return body, func() {}, err
	}

	up := &upload{body: r.Body, control: http.NewResponseController(w)}
	up.ctx, up.cancel = context.WithCancelCause(r.Context())
	defer up.cancel(nil)
	if size < 0 {
		body, err = u.readChunked(up, limit)
	} else {
		body, err = u.readSized(up, size)
	}
	u.small.finish(up)
	u.large.finish(up)
	release = func() { u.large.release(up) }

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

func (u *uploads) readSized(up *upload, size int64) ([]byte, error) {
	if size <= smallBody {
		body, err := u.small.read(up, int(size))
		if err == nil && len(body) < int(size) {
			return nil, io.ErrUnexpectedEOF
		}
		return body, err
	}
	reader, err := u.large.admit(up, size)
	if err != nil {
		return nil, err
	}
	return readExactly(reader, size)
}

// readChunked reads up to one byte over limit. A body of unknown size is small until it proves not to be.
func (u *uploads) readChunked(up *upload, limit int64) ([]byte, error) {
	start, err := u.small.read(up, int(min(smallBody, limit))+1)
	if err != nil || len(start) <= smallBody {
		return start, err
	}
	rest, err := u.large.admit(up, limit)
	if err != nil {
		return nil, err
	}
	u.small.finish(up)
	return io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(start), rest), limit+1))
}

func readExactly(r io.Reader, size int64) ([]byte, error) {
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	return body, err
}

// upload is a body that is being read, and can be cut off to free its memory.
type upload struct {
	body    io.Reader
	control *http.ResponseController
	// ctx ends when the sender leaves, or with errCrowded when the upload is evicted.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// What it takes of each budget belongs to smallUploads and to largeUploads.
	small smallShare
	large *largeShare
}

func (up *upload) Read(p []byte) (int, error) {
	if up.evicted() {
		return 0, errCrowded
	}
	return up.body.Read(p)
}

// evict ends the upload. The caller has a lock that keeps its handler from returning.
func (up *upload) evict() {
	up.cancel(errCrowded)
	_ = up.control.SetReadDeadline(time.Now()) // where that is unsupported, the next Read ends it
}

func (up *upload) evicted() bool { return errors.Is(context.Cause(up.ctx), errCrowded) }
