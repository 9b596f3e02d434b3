package ingress

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestHeadroomIsHeldOnlyThroughABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h headroom
		expect := func(when string, want int) {
			h.mu.Lock()
			defer h.mu.Unlock()
			if len(h.block) != want {
				t.Errorf("%s, it holds %d bytes", when, len(h.block))
			}
		}
		send := func(every time.Duration) {
			for range 2 * burstRequests {
				h.count(time.Now())
				time.Sleep(every)
			}
		}
		send(10 * time.Millisecond)
		expect("under slow traffic", 0)
		send(100 * time.Microsecond)
		expect("in a burst", headroomBytes)
		time.Sleep(2 * headroomLasts)
		expect("after it", 0)
	})
}
