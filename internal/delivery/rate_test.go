package delivery

import (
	"testing"
	"time"
)

func TestRatesAsTheyAreTyped(t *testing.T) {
	for text, want := range map[string]Rate{
		"50/1s": {50, time.Second}, "300/min": {300, time.Minute}, "300/m": {300, time.Minute}, "10 / 5 sec": {10, 5 * time.Second},
		"5,000 per Hour": {5000, time.Hour}, "1/1h30m": {1, 90 * time.Minute}, "2/.5s": {2, time.Second / 2},
		"50": {}, "50/10": {}, "0/s": {}, "5/0s": {}, "1,5/s": {}, "5/M": {}, "5/-1s": {},
	} {
		if got, err := ParseRate(text); got != want || (err == nil) != (want != Rate{}) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
