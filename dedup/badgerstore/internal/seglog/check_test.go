package seglog

import (
	"sync"
	"testing"
)

// Under the race detector, this also holds that a check reads nothing that an append writes.
func TestAGrowingSegmentChecksAsSound(t *testing.T) {
	log, _, err := Open(t.TempDir(), OS{})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var appending sync.WaitGroup
	defer appending.Wait()
	appending.Go(func() {
		for range 200 {
			if _, err := log.Append(Frame{Record: []byte("record")}); err != nil {
				t.Error(err)
			}
		}
	})
	for range 5000 {
		if displaced, cut := log.Check(log.Last()); displaced || cut {
			t.Fatalf("displaced: %v, cut: %v", displaced, cut)
		}
	}
}
