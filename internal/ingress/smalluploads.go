package ingress

import (
	"container/list"
	"errors"
	"io"
	"sync"
)

// growth is the most that a small upload's buffer may be, in multiples of what has arrived.
const growth = 4

// smallUploads bounds the memory of small bodies that are still arriving. None
// waits: the oldest is evicted to make room, and a real one is soon finished.
type smallUploads struct {
	mu   sync.Mutex
	used int
	// arriving has each counted *upload, oldest first.
	arriving list.List
}

// smallShare is zero for an upload that is not counted.
type smallShare struct {
	size  int
	place *list.Element
}

// read returns up to most bytes of an upload, which is counted until it finishes.
// The buffer grows as they come, so headers alone cannot evict anyone.
func (s *smallUploads) read(up *upload, most int) ([]byte, error) {
	var body []byte
	for len(body) < most {
		if len(body) == cap(body) {
			size := nextBufferSize(len(body), most)
			if size > tinyBody {
				s.resize(up, size)
			}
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

// nextBufferSize counts down from the final size, so that the buffers which are
// thrown away are as small as can be: 64 KiB takes 4, 16 and then 64.
func nextBufferSize(arrived, final int) int {
	size := final
	for size > max(tinyBody, growth*arrived) {
		size = (size + growth - 1) / growth
	}
	return size
}

func (s *smallUploads) resize(up *upload, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if up.small.place == nil {
		up.small.place = s.arriving.PushBack(up)
	}
	s.used += size - up.small.size
	up.small.size = size
	for s.used > smallBudget {
		oldest := s.arriving.Front().Value.(*upload)
		s.remove(oldest)
		oldest.evict()
	}
}

// finish stops counting an upload. It may be called more than once.
func (s *smallUploads) finish(up *upload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(up)
}

func (s *smallUploads) remove(up *upload) {
	if up.small.place != nil {
		s.arriving.Remove(up.small.place)
		s.used -= up.small.size
		up.small = smallShare{}
	}
}
