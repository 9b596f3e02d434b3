package export

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func indented(text, indent string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(strings.TrimSpace(text)), "", indent) // the tests give it JSON
	return out.String() + "\n"
}

func TestExportAfterJQ(t *testing.T) {
	a, b := line("a", "{\n}"), line("b", "]")
	array := "[" + strings.TrimSpace(a) + "," + strings.TrimSpace(b) + "]"
	for name, file := range map[string]string{
		"jq .":            indented(a, "  ") + indented(b, "  "),
		"jq --tab, CRLF":  strings.ReplaceAll(indented(a, "\t")+indented(b, "\t"), "\n", "\r\n"),
		"jq -s":           indented(array, "  "),
		"jq -sc":          array,
		"jq -j":           strings.TrimSpace(a) + b,
		"a line for each": "[\n" + strings.TrimSpace(a) + ",\n" + b + "]\n",
		"from a chat":     "```json\n" + a + b + "```\n",
		"joined":          indented(a, "  ") + "[]\n" + b,
	} {
		if got := drain(Read(strings.NewReader(file))); !slices.Equal(got, []string{"a={\n}", "b=]"}) {
			t.Errorf("%s gave %q", name, got)
		}
	}
}

func TestACutRecordCostsOnlyItself(t *testing.T) {
	for _, layout := range []func(string) string{
		func(text string) string { return text },
		func(text string) string { return indented(text, "  ") },
	} {
		before, whole, after := layout(line("a", "1")), layout(line("b", "2")), layout(line("c", "3"))
		damaged := fmt.Sprintf("line %d is damaged", strings.Count(before, "\n")+1)
		for end := 1; end < len(whole)-1; end++ {
			got := drain(Read(strings.NewReader(before + whole[:end] + "\n" + after)))
			if len(got) != 3 || got[0] != "a=1" || !strings.HasPrefix(got[1], damaged) || got[2] != "c=3" {
				t.Fatalf("cut to %q: got %q", whole[:end], got)
			}
		}
	}
}

func TestAnotherKindOfFileIsOneError(t *testing.T) {
	for start, want := range map[string]string{
		"bonafide-backup 2": "this is a backup",
		"\x1f\x8b\x08":      "gunzip",
		"PK\x03\x04":        "unzip it",
	} {
		got := drain(Read(strings.NewReader(start + "\n\x00\x01\n\x02\n")))
		if len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q gave %q", start, got)
		}
	}
}
