package human

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// check compares a parser's value, or the start or middle of its error, with want.
func check[T any](t *testing.T, text, want string, got T, err error) {
	t.Helper()
	wantedError, wantsError := strings.CutPrefix(want, "!")
	if wantsError != (err != nil) || (wantsError && !strings.Contains(err.Error(), wantedError)) || (!wantsError && fmt.Sprint(got) != want) {
		t.Errorf("%q: want %s; got %v, %v", text, want, got, err)
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{
		"1y": "8760h0m0s", "6mo": "4320h0m0s", "1.5 Weeks": "252h0m0s", "1d12h": "36h0m0s", " 30\u00a0days ": "720h0m0s",
		"5 MIN": "5m0s", "2H": "2h0m0s", "1 hour, 30 minutes": "1h30m0s", "1h and 5s": "1h0m5s", "0": "0s", "-1s": "-1s", ".5s": "500ms",
		"30": "!no unit", "1h30": "!no unit", "1 000s": "!no unit", "1,5h": "!comma", "6M": "!minutes or months",
		"": "!not a duration", "h": "!not a duration", "5 fortnights": "!not a duration", "1e9s": "!not a duration", "300y": "!too long",
	} {
		got, err := ParseDuration(text)
		check(t, text, want, got, err)
	}
}

func TestDurationsReadAsGoPrintsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64Range(-1e15, 1e15).Draw(t, "nanoseconds"))
		if got, err := ParseDuration(want.String()); got != want || err != nil {
			t.Fatalf("%s gave %s, %v", want, got, err)
		}
	})
}

func TestSizesAndCounts(t *testing.T) {
	for text, want := range map[string]string{"10 MiB": "10485760", "1.5mb": "1500000", "1,024": "1024", "1,5MB": "!comma", "0": "!above zero", "1 000": "!not a size"} {
		got, err := ParseSize(text)
		check(t, text, want, got, err)
	}
	for text, want := range map[string]string{"1,500": "1500", "1,5": "!whole", "0,500": "!whole", "1.500": "!whole", "0": "!above zero"} {
		got, err := ParseCount(text)
		check(t, text, want, got, err)
	}
}

func TestTimes(t *testing.T) {
	now := time.Date(2027, 1, 10, 1, 0, 0, 0, time.FixedZone("", 2*3600))
	for want, texts := range map[string][]string{
		"01-02 08:00:00": {
			"2027-01-02 10:00", "2027-01-02T10:00", "2027/1/2 10:00:00", "2 Jan 2027, 10:00", "January 2, 2027 at 10:00 AM", "\u200e2027-01-02  10:00 ",
			"2027-01-02t08:00:00z", "2027-01-02 08:00:00 UTC", "2027-01-02 11:00:00 UTC+03:00", "2027-01-02 13:30 +0530", "2027-01-02 03:00:00-05",
			"2027-01-02 03:00:00 -0500 EST", "Sat, 02 Jan 2027 08:00:00 GMT", "1798876800", "@1798876800", "1798876800000",
		},
		"01-02 08:00:00.25":               {"2027-01-02T08:00:00.250Z", "1798876800.25", "1798876800250"},
		"01-09 21:00:00 relative":         {"2h", "-2h", "2 hours ago", "yesterday 23:00", "Yesterday 11:00pm", "yesterday at 11 PM", "9pm UTC", "21:00 UTC"},
		"01-09 22:30:00 relative":         {"0:30", "today 00:30"},
		"01-08 22:00:00 for 24h relative": {"yesterday"},
		"01-01 22:00:00 for 24h":          {"2027-01-02", "2027.01.02", "20270102", "2 january 2027", "02-Jan-2027"},
		"!day or the month":               {"01/02/2027", "1.2.27 10:00", "31-01-2027"},
		"!%2B":                            {"2027-01-02T10:00:00 01:00", "2027-01-02 10:00 0530"},
		"!abbreviation":                   {"2027-01-02 10:00 IST"},
		"!minutes or months":              {"3M"},
		"!is not a time":                  {"", "2027", "2027-02-30", "2027-01-02 25:00", "yesterdy", "13pm", "2027-01-02 10:00 +25:00"},
	} {
		for _, text := range texts {
			moment, err := ParseTime(text, now)
			got := moment.Start.UTC().Format("01-02 15:04:05.999")
			if length := moment.End.Sub(moment.Start); length != 0 {
				got += fmt.Sprintf(" for %gh", length.Hours())
			}
			if moment.Relative {
				got += " relative"
			}
			check(t, text, want, got, err)
		}
	}
}

func TestPaths(t *testing.T) {
	t.Setenv("HOME", "/home/dana")
	t.Chdir(t.TempDir())
	if err := os.MkdirAll("~/old", 0o700); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"~/x": "/home/dana/x", "a/~/x": "a/~/x", "./~/old": "./~/old", "{env.HOME}/x": "{env.HOME}/x",
		"~/old": "!move that one", "~no-such-user/x": "!home directory is unknown", "$HOME/x": "!only a shell",
	} {
		got, err := Path(text)
		check(t, text, want, got, err)
	}
}

func TestList(t *testing.T) {
	if got := List("a,b", "c, d  e,", "=Push Hook"); !slices.Equal(got, []string{"a", "b", "c", "d", "e", "=Push Hook"}) {
		t.Errorf("got %q", got)
	}
}
