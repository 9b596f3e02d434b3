package delivery

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func TestOnlyAWrittenFinal2xxIsDelivered(t *testing.T) {
	write := func(status int, then func(http.ResponseWriter, *http.Request) error) Handler {
		return func(w http.ResponseWriter, r *http.Request) error {
			if status != 0 {
				w.WriteHeader(status)
			}
			return then(w, r)
		}
	}
	stop := func(http.ResponseWriter, *http.Request) error { return nil }
	hang := func(w http.ResponseWriter, r *http.Request) error {
		<-r.Context().Done()
		w.WriteHeader(499)
		return nil
	}
	endless := func(w http.ResponseWriter, _ *http.Request) error {
		for {
			if _, err := w.Write(make([]byte, 4096)); err != nil {
				panic(http.ErrAbortHandler)
			}
		}
	}
	for name, c := range map[string]struct {
		handler Handler
		status  int
	}{
		"204":               {write(204, stop), 204},
		"nothing":           {stop, 503},
		"only an interim":   {write(103, stop), 503},
		"an interim, a 500": {write(103, write(500, stop)), 500},
		"cancelled":         {hang, 504},
		"cut short":         {write(200, func(http.ResponseWriter, *http.Request) error { panic(http.ErrAbortHandler) }), 502},
		"error asking 200":  {func(http.ResponseWriter, *http.Request) error { return &HandlerError{Status: 200} }, 502},
		"200 without end":   {write(200, endless), 200},
		"200, then silence": {write(200, hang), 200},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			answer := Record(c.handler, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
			if answer.ProxyStatus() != c.status || answer.Delivered() != (c.status/100 == 2) {
				t.Errorf("%s: got %d (%s), want %d", name, answer.ProxyStatus(), answer, c.status)
			}
		})
	}
}

func TestRetrySchedule(t *testing.T) {
	d, now := &Destination{RetryFor: time.Hour}, time.Unix(1_800_000_000, 0)
	wait := func(retryAfter string, failures int, outage bool, running time.Duration) time.Duration {
		return d.retryAt(Answer{Status: 500, Header: http.Header{"Retry-After": {retryAfter}}}, failures, outage, running, now).Time().Sub(now)
	}
	rapid.Check(t, func(t *rapid.T) {
		failures := rapid.IntRange(0, 5000).Draw(t, "failures")
		nominal := min(time.Second<<min(failures, 12), 10*time.Minute)
		if got := wait("", failures, false, 0); got < nominal*79/100 || got > min(nominal*12/10, 10*time.Minute) {
			t.Fatalf("waits %s, want about %s", got, nominal)
		}
	})
	for name, c := range map[string][2]time.Duration{
		"seconds":      {wait("1200", 0, false, 0), 20 * time.Minute},
		"a date":       {wait(now.Add(time.Minute).UTC().Format(http.TimeFormat), 0, false, 0), time.Minute},
		"absurd":       {wait("99999999999999", 0, false, 0), 24 * time.Hour},
		"in an outage": {wait("nonsense", 30, true, 0), time.Second},
		"near the end": {wait("", 30, false, 59*time.Minute), time.Minute},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %s, want %s", name, c[0], c[1])
		}
	}
	if d.retryAt(Answer{Status: 500}, 0, false, time.Hour, now) != 0 {
		t.Error("retried past retry_for")
	}
}

// Each step is an event's letter, in capitals if it has failed before, and its answer.
func TestBreaker(t *testing.T) {
	answers := map[string]Answer{
		"ok": {Status: 204}, "500": {Status: 500}, "503": {Status: 503}, "reset": {Err: errors.New("reset")},
		"refused": {Err: &net.OpError{Op: "dial", Err: errors.New("refused")}},
	}
	for steps, want := range map[string]bool{
		"a503 b503 creset d503 e503":    true,
		"a503 b503 c503 d503 e503 fok":  false,
		"a503 b503 c503 d503 e503 f500": false,
		"a503 b503 cok d503 e503 f503":  false,
		"a500 b500 c500 d500 e500 f500": false,
		"a503 A503 A503 A503 A503 A503": false,
		"arefused Arefused Arefused":    true,
		"aok B503 C503 D503 E503 F503":  false,
		"aok b503 c503 d503 e503 f503":  true,
	} {
		var (
			b    breaker
			down bool
		)
		for step := range strings.FieldsSeq(steps) {
			down, _ = b.observe(answers[step[1:]], uint64(step[0]|0x20), step[0] < 'a', time.Now())
		}
		if down != want {
			t.Errorf("%s: down is %v", steps, down)
		}
	}
}

func TestAPasswordIsReadWholeOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`[0-9]{0,3}[a1/?#@:% \[\]]{0,6}`).Draw(t, "password")
		start := rapid.SampledFrom([]string{"", "http://", "https://"}).Draw(t, "scheme")
		address, err := ParseAddress(start + "me:" + password + "@crm:81/in")
		if err == nil && !strings.HasSuffix(address.String(), "://crm:81/in") {
			t.Fatalf("it is shown as %s", address)
		}
		address, err = ParseAddress(start + url.UserPassword("me", password).String() + "@crm:81/in")
		got, _ := address.URL.User.Password()
		if err != nil || got != password {
			t.Fatalf("encoded, it is read as %q, %v", got, err)
		}
	})
}

func TestParseRateWithAFraction(t *testing.T) {
	got, err := ParseRate("5/.5s")
	if err != nil || got != (Rate{Events: 5, Per: time.Second / 2}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestThrottle(t *testing.T) {
	now := time.Now()
	answer := func(status int, after string) Answer {
		return Answer{Status: status, Header: http.Header{"Retry-After": {after}}}
	}
	for want, answers := range map[time.Duration][]Answer{
		0:           {answer(500, "60"), answer(429, ""), answer(503, "soon")},
		time.Minute: {answer(429, "60"), answer(429, "1")},
		time.Hour:   {answer(503, "86400")},
	} {
		var th throttle
		for _, a := range answers {
			th.observe("a", a, now)
		}
		if got := th.remaining("a", now); got != want || th.remaining("moved", now) != 0 {
			t.Errorf("waits %s, want %s, and none at another address", got, want)
		}
	}
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"localhost:3000": "http://localhost:3000", ":3000/x": "http://localhost:3000/x", "https://u:pw@h/p?token=1": "https://h/p",
		"unix//run/a.sock": "unix//run/a.sock", "unix//run/a.sock:/hook": "unix//run/a.sock:/hook", "unix:///run/a.sock": "unix//run/a.sock",
		"unix:80": "http://unix:80", "ftp://h": "", "h:99999": "", "http://": "", "": "",
		"26002": "", "http://26002/x": "", "localhost.3000": "", "127.0.0.1.3000": "", "localhost;3000": "", "localhost:": "", "http//h": "", "https:/h": "",
		"[::1]:80": "http://[::1]:80", "10.0.0.1": "http://10.0.0.1", "my_app-1.:80": "http://my_app-1.:80", "https://h/@team": "https://h/@team",
		"h:80/%40team": "http://h:80/%40team", "u:12/34@h": "", "unix:pw@h": "http://h", "unix/@abstract": "unix/@abstract",
	} {
		if address, err := ParseAddress(text); (err != nil) != (want == "") || (err == nil && address.String() != want) {
			t.Errorf("%q: got %s, %v", text, address, err)
		}
	}
}
