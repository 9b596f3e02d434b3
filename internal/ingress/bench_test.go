package ingress

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
)

// BenchmarkServe includes the store's commit, and leaves out the network.
func BenchmarkServe(b *testing.B) {
	for _, size := range []int{2 << 10, 64 << 10, 5 << 20} {
		body := payload(size)
		run := func(name, destination string, status int, alter func(*http.Request)) {
			b.Run(name+"/"+humanize.IBytes(uint64(size)), func(b *testing.B) {
				f := newFixture(b, destination)
				f.app = new(app).serve
				b.ReportAllocs()
				sent := 0
				for b.Loop() {
					b.StopTimer()
					sent++
					w, r := httptest.NewRecorder(), f.signed(fmt.Sprint("evt_", sent), time.Now(), body)
					alter(r)
					b.StartTimer()
					f.serve(w, r)
					if w.Code != status {
						b.Fatalf("got %d: %s", w.Code, w.Body)
					}
				}
			})
		}
		run("inbox", inbox, http.StatusAccepted, func(*http.Request) {})
		run("chunked", inbox, http.StatusAccepted, func(r *http.Request) { r.ContentLength = -1 })
		run("pass-through", passThrough, http.StatusNoContent, func(*http.Request) {})
		run("forged", inbox, http.StatusUnauthorized, func(r *http.Request) { r.Header.Set("Webhook-Id", "evt_forged") })
	}
}
