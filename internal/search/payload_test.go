package search

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
)

// letters are few, so that texts often match, and include those that escapes are written with.
var letters = []rune("nNu0aé/\\\n\tÉאσςΣ😀\"")

func randomText(random *rand.Rand, most int) string {
	text := make([]rune, 1+random.IntN(most))
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return string(text)
}

// spell writes a JSON string, escaping each letter in any of the ways that JSON allows.
func spell(random *rand.Rand, text string) string {
	var out strings.Builder
	for _, r := range text {
		switch way := random.IntN(4); {
		case way < 2:
			for _, unit := range utf16.Encode([]rune{r}) {
				fmt.Fprintf(&out, []string{`\u%04x`, `\u%04X`}[way], unit)
			}
		case way == 2 && r == '/':
			out.WriteString(`\/`)
		default:
			quoted, _ := json.Marshal(string(r))
			out.Write(quoted[1 : len(quoted)-1])
		}
	}
	return `"` + out.String() + `"`
}

func TestSearchAgreesWithDecoding(t *testing.T) {
	random, found := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 20_000 {
		body := fmt.Sprintf(`{"x":[{"y":%s}, {"y":%s}],"z":%s}`,
			spell(random, randomText(random, 2)), spell(random, randomText(random, 8)), spell(random, randomText(random, 8)))
		var decoded struct {
			X []struct{ Y string }
			Z string
		}
		if err := json.Unmarshal([]byte(body), &decoded); err != nil {
			t.Fatal(err)
		}
		values, text := []string{decoded.X[0].Y, decoded.X[1].Y, decoded.Z}, randomText(random, 3)
		if strings.TrimSpace(values[0]) != values[0] || strings.TrimSpace(values[1]) != values[1] {
			continue // where ignores stray spaces
		}
		where := Selection{Where: []Condition{{"x.#.y", text}}}
		if got := where.MatchesBody([]byte(body)); got != slices.Contains(values[:2], text) {
			t.Fatalf("where %q in %s: got %t", text, body, got)
		}
		want := slices.ContainsFunc(values, func(value string) bool {
			return strings.Contains(strings.ToUpper(`"`+value+`"`), strings.ToUpper(text))
		})
		if got := (Selection{Contains: text}).MatchesBody([]byte(body)); got != want {
			t.Fatalf("contains %q in %s: got %t", text, body, got)
		}
		found[want]++
	}
	if found[true] < 1000 || found[false] < 1000 {
		t.Fatalf("the cases are one-sided: %v", found)
	}
}

func TestSearchOfOddBodies(t *testing.T) {
	for _, c := range []struct{ parameter, text, body string }{
		{"contains", `c:\new`, `path "C:\new"`},
		{"contains", "dana", string(event.Gzip([]byte(`{"a":"\u0044ana"}`)))},
		{"contains", "dana", "\ufeff" + `{"a":"\u0044ana"}`},
		{"contains", "می\u200cخواهم", `{"a":"می\u200cخواهم"}`},
		{"where", "a=דנה\u200f", `{"a":"דנה\u200f"}`},
		{"where", `a.#(b=="c").d=7`, `{"a":[{"b":"c","d":7}]}`},
	} {
		s, err := ParseSelection(url.Values{c.parameter: {c.text}}, time.Now())
		if err != nil || !s.MatchesBody([]byte(c.body)) || s.MatchesBody([]byte(`{"a":"other"}`)) {
			t.Errorf("%s %q in %q: %v", c.parameter, c.text, c.body, err)
		}
	}
}
