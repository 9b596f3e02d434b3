package delivery

import (
	"errors"
	"fmt"
	"net/http"
)

// maxAnswerBytes is where an app's answer is cut off.
const maxAnswerBytes = 1 << 20

var errEnough = errors.New("the rest of the answer is not needed")

// Handler is an HTTP handler that can fail, as Caddy's can.
type Handler func(http.ResponseWriter, *http.Request) error

// Record runs a handler, and returns what it answered in place of sending that.
// A nil error is not success: only a status that was written counts.
func Record(handler Handler, r *http.Request) (answer Answer) {
	w := &recorder{header: http.Header{}}
	defer func() {
		if cause := recover(); cause != nil {
			answer.Err = fmt.Errorf("%v", cause)
		}
		switch {
		case w.cutOff:
			answer.Err = nil
		case answer.Err == nil && w.status == 0:
			answer.Err = ErrUnanswered
		}
		answer.Status = w.status
		answer.Header = w.header
		answer.Body = w.body
		answer = answer.conclude(r.Context())
	}()
	return Answer{Err: handler(w, withRewindingBody(r))}
}

type recorder struct {
	header http.Header
	status int
	body   []byte
	cutOff bool
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(status int) {
	if w.status == 0 && status >= 200 {
		w.status = status
	}
}

func (w *recorder) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	room := maxAnswerBytes - len(w.body)
	w.body = append(w.body, data[:min(len(data), room)]...)
	if len(data) > room {
		w.cutOff = true
		return room, errEnough
	}
	return len(data), nil
}

func (*recorder) Flush() {}
