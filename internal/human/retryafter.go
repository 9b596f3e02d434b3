package human

import (
	"math"
	"net/http"
	"strconv"
	"time"
)

// RetryAfter returns the wait that a Retry-After header asks for, in seconds or by a date; zero if none.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	seconds, err := strconv.ParseUint(value, 10, 64)
	if err == nil {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	return max(0, at.Sub(now))
}
