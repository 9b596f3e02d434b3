package ingress

import (
	"container/list"
	"errors"
	"io"
	"sync"
)

// smallUploads bounds the memory of small bodies that are still arriving. None
// waits: the oldest is evicted to make room, and a real one is soon finished.
type smallUploads struct {
	mu   sync.Mutex
	held int
	// arriving has each counted *upload, oldest first.
	arriving list.List
}

// read returns up to most bytes of an upload, which is counted until it leaves.
// The buffer grows as they come, so headers alone cannot evict anyone.
func (s *smallUploads) read(up *upload, most int) ([]byte, error) {
	body := make([]byte, 0, min(most, tinyBody))
	for len(body) < most {
		if len(body) == cap(body) {
			size := min(4*len(body)+1, most)
			s.hold(up, size)
			body = append(make([]byte, 0, size), body...)
		}
		n, err := up.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return body, nil
}

func (s *smallUploads) hold(up *upload, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if up.place == nil {
		up.place = s.arriving.PushBack(up)
	}
	s.held += size - up.held
	up.held = size
	for s.held > smallBudget {
		oldest := s.arriving.Front().Value.(*upload)
		s.remove(oldest)
		oldest.evict()
	}
}

// leave may be called more than once.
func (s *smallUploads) leave(up *upload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(up)
}

func (s *smallUploads) remove(up *upload) {
	if up.place != nil {
		s.arriving.Remove(up.place)
		s.held -= up.held
		up.place = nil
		up.held = 0
	}
}
