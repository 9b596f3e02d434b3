package ingress

import (
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	headroomBytes = 32 << 20
	// A burst is this many requests within a second.
	burstRequests = 1024
	headroomLasts = 5 * time.Second
)

// headroom makes Go collect garbage less often during a burst. A small heap is
// collected every few hundred requests, which takes a tenth of the time. An
// unused block spaces that out, without touching the operator's GOGC.
type headroom struct {
	requests atomic.Uint64

	mu      sync.Mutex
	since   time.Time
	block   []byte
	release *time.Timer
}

func (h *headroom) count(now time.Time) {
	if h.requests.Add(1)%burstRequests != 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	burst := now.Sub(h.since) < time.Second
	if h.since = now; !burst || !heapIsSmall(len(h.block)) {
		return
	}
	if h.block != nil {
		h.release.Reset(headroomLasts)
		return
	}
	h.block = make([]byte, headroomBytes)
	h.release = time.AfterFunc(headroomLasts, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.block = nil
	})
}

// heapIsSmall reports whether the heap, less held, is small enough to gain, and far enough from its limit.
func heapIsSmall(held int) bool {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gomemlimit:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() < uint64(held+3*headroomBytes/2) && samples[1].Value.Uint64() >= 16*headroomBytes
}
