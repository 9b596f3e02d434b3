package ingress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// forgery starts an upload whose headers are well formed and promise size bytes.
func (f *fixture) forgery(size int64) *call {
	r := f.event("evt_forged")
	r.ContentLength = size
	return f.startUpload(r)
}

// fillLargeBudget starts uploads that leave no room for another large one.
func (f *fixture) fillLargeBudget() (forgeries []*call) {
	const count = 6
	for range count {
		forgeries = append(forgeries, f.forgery(largeBudget/count))
	}
	return forgeries
}

// startLarge starts a genuine upload that is just too large to be small.
func (f *fixture) startLarge(id string) *call {
	return f.start(f.signed(id, time.Now(), payload(smallBody+1)))
}

func (f *fixture) expectBudgetsFree() {
	f.t.Helper()
	synctest.Wait()
	small, large := &f.receiver.uploads.small, &f.receiver.uploads.large
	if small.used != 0 || small.arriving.Len() != 0 || large.used != 0 || len(large.waiting)+len(large.reading) != 0 {
		f.t.Errorf("small uploads still have %d bytes and large ones %d, with %d waiting", small.used, large.used, len(large.waiting))
	}
}

func TestBodiesArriveWholeAndGiveTheirMemoryBack(t *testing.T) {
	simulate(t, passThrough, func(t *testing.T, f *fixture) {
		f.endpoint.MaxBody = 2 * smallBody
		var received []byte
		f.app = func(w http.ResponseWriter, r *http.Request) (err error) {
			received, err = io.ReadAll(r.Body)
			w.WriteHeader(http.StatusNoContent)
			return err
		}
		for _, edge := range []int{1, tinyBody, smallBody, int(f.endpoint.MaxBody)} {
			for size := edge - 1; size <= edge+1; size++ {
				body := bytes.Repeat([]byte("0123456"), size)[:size]
				for _, length := range []int64{int64(size), -1} {
					r := f.signed(fmt.Sprint("evt_", size, "_", length), time.Now(), body)
					r.ContentLength = length
					c := f.start(r)
					if int64(size) > f.endpoint.MaxBody {
						f.expect(c, "413 too_large")
					} else if c.answer() != "204 delivered" || !bytes.Equal(received, body) {
						t.Errorf("%d bytes, announced as %d: %s, and the app got %d", size, length, c.answer(), len(received))
					}
					f.expectBudgetsFree()
				}
			}
		}
	})
}

func TestRefusedUploadsGiveTheirMemoryBack(t *testing.T) {
	simulate(t, inbox, func(_ *testing.T, f *fixture) {
		for _, size := range []int{tinyBody, smallBody, 2 * smallBody} {
			cutShort := f.forgery(int64(size))
			cutShort.send(payload(size - 1))
			_ = cutShort.sender.Close()
			f.expect(cutShort, "400 malformed")

			whole := f.forgery(int64(size))
			whole.send(payload(size))
			f.expect(whole, "401 bad_signature")
			f.expectBudgetsFree()
		}
	})
}

func TestStalledUploadsAreEvictedOnlyForAWaiter(t *testing.T) {
	simulate(t, inbox, func(_ *testing.T, f *fixture) {
		stalled := f.fillLargeBudget()
		time.Sleep(3 * stallTime)
		f.expect(f.start(f.signed("evt_small", time.Now(), payload(smallBody))), "202 accepted")
		f.expect(stalled[0], unanswered)

		genuine := f.startLarge("evt_large")
		f.expect(genuine, unanswered)
		time.Sleep(stallTime / 2)
		f.expect(genuine, "202 accepted")
		for _, c := range stalled {
			f.expect(c, "503 unavailable")
		}
		f.expectBudgetsFree()
	})
}

func TestAnUploadThatMakesProgressHasAsLongAsASender(t *testing.T) {
	simulate(t, inbox, func(_ *testing.T, f *fixture) {
		f.endpoint.MaxBody = largeBudget
		steady := f.forgery(largeBudget)
		trickle := func(span time.Duration) {
			for range span / (stallTime / 2) {
				steady.send(make([]byte, progressBytes))
				time.Sleep(stallTime / 2)
			}
		}
		first := f.startLarge("evt_1")
		trickle(maxWait)
		f.expect(first, "503 unavailable")
		f.expect(steady, unanswered)

		retry := f.startLarge("evt_1")
		trickle(senderTimeout - maxWait + stallTime)
		f.expect(steady, "503 unavailable")
		f.expect(retry, "202 accepted")
		f.expectBudgetsFree()
	})
}

func TestACrowdOfStalledUploadsCannotStarveAGenuineOne(t *testing.T) {
	simulate(t, inbox, func(_ *testing.T, f *fixture) {
		f.fillLargeBudget()
		crowd := func() {
			for range 100 {
				f.forgery(largeBudget / 6)
			}
		}
		crowd()
		genuine := f.startLarge("evt_1")
		crowd()
		time.Sleep(stallTime * 3 / 2)
		f.expect(genuine, "202 accepted")
	})
}

func TestAVerifiedUploadIsNotEvictedWhileTheAppHasIt(t *testing.T) {
	simulate(t, passThrough, func(t *testing.T, f *fixture) {
		slow := &app{delay: 2 * senderTimeout}
		f.app = slow.serve
		f.endpoint.MaxBody = largeBudget
		genuine := f.startLarge("evt_1")
		// Its memory counts all the while, so this one cannot fit.
		waiter := f.forgery(largeBudget)
		time.Sleep(maxWait)
		f.expect(waiter, "503 unavailable")
		time.Sleep(slow.delay)
		f.expect(genuine, "204 delivered")
		if genuine.cutOff {
			t.Error("its connection was cut off")
		}
		f.expectBudgetsFree()
	})
}

func TestAWaiterWhoseSenderLeftStopsWaiting(t *testing.T) {
	simulate(t, inbox, func(t *testing.T, f *fixture) {
		stalled := f.fillLargeBudget()
		ctx, leave := context.WithCancel(t.Context())
		waiter := f.start(f.signed("evt_1", time.Now(), payload(smallBody+1)).WithContext(ctx))
		leave()
		f.expect(waiter, "503 unavailable")
		for _, c := range stalled {
			_ = c.sender.Close()
		}
		f.expectBudgetsFree()
	})
}

func TestSmallUploadsEvictTheOldestAndOnlyBySendingBytes(t *testing.T) {
	simulate(t, inbox, func(t *testing.T, f *fixture) {
		const fitting = smallBudget / smallBody
		half := payload(smallBody / 2)
		oldest := f.forgery(smallBody)
		oldest.send(half)
		var crowd []*call
		for range 2 * fitting {
			crowd = append(crowd, f.forgery(smallBody))
		}
		f.expect(oldest, unanswered)

		for _, c := range crowd[:fitting-1] {
			c.send(half)
		}
		f.expect(oldest, unanswered)
		f.expect(f.start(f.signed("evt_1", time.Now(), payload(smallBody))), "202 accepted")
		f.expect(oldest, "503 unavailable")
		f.expect(crowd[0], unanswered)
		if oldest.Header().Get("Connection") != "close" {
			t.Error("a connection whose read deadline has passed is kept")
		}
		for _, c := range crowd {
			_ = c.sender.Close()
		}
		f.expectBudgetsFree()
	})
}
