package export

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func record(id string, body []byte) *Record {
	r := &Record{Format: Version, Summary: Summary{ID: id, Payload: "held", ExternalID: "customer"}, Request: &Request{Query: "token=1"}}
	r.Request.setBody(body)
	return r
}

func line(id, body string) string {
	encoded, _ := json.Marshal(record(id, []byte(body)))
	return string(encoded) + "\n"
}

// drain describes each thing that a source yields.
func drain(source Source) (items []string) {
	for r, err := range source {
		if err != nil {
			items = append(items, err.Error())
		} else {
			items = append(items, r.ID+"="+string(r.Request.Body()))
		}
	}
	return items
}

func TestExportKeepsExactBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })).Draw(t, "body")
		if got := drain(Read(strings.NewReader(line("a", body)))); !slices.Equal(got, []string{"a=" + body}) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestExportAsWindowsSavesIt(t *testing.T) {
	first, second := line("a", "שלום\r\n"), line("b", "\xff")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + second)
	for _, file := range []string{utf16, "\ufeff" + first + "\ufeff" + second, "\r\n" + strings.ReplaceAll(first+"\n "+second, "\n", " \r\n"), strings.TrimSpace(first + second)} {
		if got := drain(Read(strings.NewReader(file))); !slices.Equal(got, []string{"a=שלום\r\n", "b=\xff"}) {
			t.Errorf("%q gave %q", file, got)
		}
	}
}

func TestDamagedLinesAreReportedByNumber(t *testing.T) {
	good := line("a", "100")
	got := drain(Read(strings.NewReader("\n" + good[:40] + "\n" + strings.Replace(good, `"100"`, `"900"`, 1) + "{}\n" + `{"format":2,"id":[]}` + "\n" + good)))
	for i, want := range []string{"line 2 is damaged: it is not valid JSON", "line 3 is damaged: its body does not match", `line 4 is damaged: it has no "format"`, "line 5 is damaged: it has format version 2", "a=100"} {
		if i >= len(got) || !strings.HasPrefix(got[i], want) {
			t.Fatalf("item %d: want %q in %q", i, want, got)
		}
	}
}

func TestRedact(t *testing.T) {
	r := record("evt_1", []byte(`{"id":"evt_1","type":"envelope.completed","note":"x","testMode":true,"data":{"envelope":{"id":"env_1","status":"completed",
		"seal":{"by":"x"},"externalId":"u1","recipients":[{"id":"rcp_1","role":"client","status":"completed","email":"x"}],"metadata":{"id":"x","n":[1.5,true,null]}},
		"values":{"recipients":{"client":{"id":"x","role":"x"}}}}}`))
	r.Deliveries = []Delivery{{Attempts: []Attempt{{Response: "x", Location: "x"}}}}
	r.Redact()
	want := `{"id":"evt_1","type":"envelope.completed","note":"redacted","testMode":true,"data":{"envelope":{"id":"env_1","status":"completed",` +
		`"seal":{"by":"redacted"},"externalId":"redacted","recipients":[{"id":"rcp_1","role":"client","status":"completed","email":"redacted"}],` +
		`"metadata":{"id":"redacted","n":[0,false,null]}},"values":{"recipients":{"client":{"id":"redacted","role":"redacted"}}}}}`
	if r.Request.Text != want || r.ExternalID+r.Request.Query != "" || r.Deliveries[0].Attempts[0] != (Attempt{}) {
		t.Errorf("got %+v %+v", r, r.Request)
	}
	broken := record("evt_2", []byte(`{"data":"x`))
	broken.Redact()
	if len(broken.Request.Body()) != 0 {
		t.Errorf("a body that is not JSON was kept: %s", broken.Request.Body())
	}
}

func FuzzExport(f *testing.F) {
	f.Add([]byte(line("a", `{"data":{"envelope":{"recipients":[{"id":"x"}]},"v":[1e999,"\ud800"]}}`)))
	f.Add([]byte(`{"format":1,"id":"a","request":{"body":"[[]]"}}` + "\n\xff\xfe"))
	f.Fuzz(func(t *testing.T, file []byte) {
		for r, err := range Read(bytes.NewReader(file)) {
			if err != nil || r.Request == nil {
				continue
			}
			wasJSON := json.Valid(r.Request.Message().Body)
			r.Redact()
			encoded, err := json.Marshal(r)
			if err != nil {
				continue // a time that JSON can read and not write
			}
			if again, err := ParseRecord(encoded); err != nil || json.Valid(again.Request.Body()) != wasJSON {
				t.Fatalf("redacting gave %s: %v", encoded, err)
			}
		}
	})
}

func TestRedactKeeps(t *testing.T) {
	const body = `{"id":{"a":1},"b.c":2,"d":[{"e":3,"f":4},{"e":5}]}`
	for path, want := range map[string]string{
		"missing": `{"id":{"a":0},"b.c":0,"d":[{"e":0,"f":0},{"e":0}]}`,
		"id":      `{"id":{"a":1},"b.c":0,"d":[{"e":0,"f":0},{"e":0}]}`,
		`.b\.c`:   `{"id":{"a":0},"b.c":2,"d":[{"e":0,"f":0},{"e":0}]}`,
		"d.#.e":   `{"id":{"a":0},"b.c":0,"d":[{"e":3,"f":0},{"e":5}]}`,
		"d.0.*":   `{"id":{"a":0},"b.c":0,"d":[{"e":3,"f":4},{"e":0}]}`,
	} {
		keep, err := ParseKept([]string{path})
		r := record("a", []byte(body))
		r.Redact(keep...)
		if err != nil || r.Request.Text != want {
			t.Errorf("%s: got %s, %v", path, r.Request.Text, err)
		}
	}
	for _, path := range []string{".", "a..b", "a[0]", "a*", `a.#(b=="c")`} {
		if _, err := ParseKept([]string{path}); err == nil {
			t.Errorf("%s is taken for a path", path)
		}
	}
}
