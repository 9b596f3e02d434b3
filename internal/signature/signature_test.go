package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func key(name string) []byte {
	sum := sha256.Sum256([]byte(name))
	return sum[:]
}

func text(name string) string { return "whsec_" + base64.StdEncoding.EncodeToString(key(name)) }

func secret(name string) Secret {
	s, _ := (Format{}).Parse(text(name))
	return s
}

// sign follows the specification, with no code of the library or of this package.
func sign(name, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key(name))
	mac.Write([]byte(id + "." + timestamp + "." + string(body)))
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func TestSecretsAsPeoplePasteThem(t *testing.T) {
	clean := text("a")
	for _, variant := range []string{
		" " + clean + "\r\n", `"` + clean + `"`, "'" + clean + "'", "\ufeff" + clean, "“" + clean + "”\u00a0",
		strings.TrimRight(clean, "="), strings.TrimPrefix(clean, "whsec_"),
	} {
		if got, err := (Format{}).Parse(variant); err != nil || got.Fingerprint != secret("a").Fingerprint {
			t.Errorf("%q: %v", variant, err)
		}
	}
	unpadded := strings.TrimRight(strings.TrimPrefix(clean, "whsec_"), "=")
	for bad, want := range map[string]string{
		`""`: "is empty", "changeme": "6 bytes", "whsec_QQ==": "1 bytes", "whsec_not-base64-at-all-not-at-all": "guess", "whsec_*" + unpadded: "not base64",
		unpadded + "\n" + unpadded: "not base64", "whsk_" + unpadded: "private key", "whpk_" + unpadded[:24]: "32-byte", "polar_whs_" + unpadded: "sender polar",
	} {
		if _, err := (Format{}).Parse(bad); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), bad) {
			t.Errorf("%q: want an error with %q and without the value, got %v", bad, want, err)
		}
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	s := secret("a")
	encoded, _ := json.Marshal(s)
	printed := fmt.Sprintf("%v %+v %#v %s", s, s, s, string(encoded))
	for _, form := range []string{text("a")[6:30], fmt.Sprintf("%d", key("a")[:4])[1:10], fmt.Sprintf("%#v", key("a")[:2])[7:16]} {
		if strings.Contains(printed, form) {
			t.Errorf("%s holds %s", printed, form)
		}
	}
}

func TestHeadersThatTheLibraryWouldTake(t *testing.T) {
	for name, spoil := range map[string]func(http.Header){
		"no id":             func(h http.Header) { h.Del("Webhook-Id") },
		"two ids":           func(h http.Header) { h.Add("Webhook-Id", "evt_2") },
		"two signatures":    func(h http.Header) { h.Add("Webhook-Signature", "v1,x") },
		"dot in the id":     func(h http.Header) { h.Set("Webhook-Id", "evt.1") },
		"long id":           func(h http.Header) { h.Set("Webhook-Id", strings.Repeat("x", 257)) },
		"binary id":         func(h http.Header) { h.Set("Webhook-Id", "\xff") },
		"signed timestamp":  func(h http.Header) { h.Set("Webhook-Timestamp", "+01800000000") },
		"padded timestamp":  func(h http.Header) { h.Set("Webhook-Timestamp", "01800000000") },
		"decimal timestamp": func(h http.Header) { h.Set("Webhook-Timestamp", "1800000000.5") },
		"mixed families":    func(h http.Header) { h.Del("Webhook-Id"); h.Set("Svix-Id", "evt_1") },
	} {
		h := http.Header{}
		Stamp{ID: "evt_1", Unix: 1_800_000_000, Signatures: "v1,x"}.Write(h)
		if _, err := ReadStamp(Standard, h); err != nil {
			t.Fatal(err)
		}
		spoil(h)
		_, err := ReadStamp(Standard, h)
		if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Cause != Malformed {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTimeNamesItsCause(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for unix, want := range map[int64]string{
		now.Unix() - 300: "<nil>", now.Unix() + 300: "<nil>", now.Unix() - 301: "301 seconds old", now.Unix() + 301: "301 seconds ahead",
		now.UnixMilli(): "milliseconds", 1<<63 - 1: "ahead", 0: "old",
	} {
		if got := fmt.Sprint(Stamp{Unix: unix}.CheckTime(now, DefaultTolerance)); !strings.Contains(got, want) {
			t.Errorf("%d: got %q, want %q", unix, got, want)
		}
	}
}

func TestVerifiesExactlyWhatWasSigned(t *testing.T) {
	names := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), 1, 3, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		signers, inForce, body := names.Draw(t, "signers"), names.Draw(t, "in force"), rapid.SliceOf(rapid.Byte()).Draw(t, "body")
		stamp := Stamp{ID: "evt_1", Unix: 1_800_000_000}
		var (
			signatures, want []string
			secrets          []Secret
		)
		for _, name := range signers {
			signatures = append(signatures, sign(name, stamp.ID, "1800000000", body))
		}
		for _, name := range inForce {
			secrets = append(secrets, secret(name))
			if slices.Contains(signers, name) {
				want = append(want, secret(name).Fingerprint)
			}
		}
		stamp.Signatures = strings.Join(signatures, " ")
		match, err := Verify(secrets, stamp, body)
		if !slices.Equal(match.Fingerprints, want) || (err == nil) != (len(want) > 0) || (err == nil && match.UnknownSignature != (len(signers) > len(want))) {
			t.Fatalf("got %+v, %v; want %v", match, err, want)
		}
		if _, err := Verify(secrets, stamp, append(body, rapid.Byte().Draw(t, "extra"))); err == nil {
			t.Fatal("a longer body verified")
		}
	})
}

func TestSignsAsTheLibraryDoes(t *testing.T) {
	library, err := standardwebhooks.NewWebhook(text("a"))
	if err != nil {
		t.Fatal(err)
	}
	secrets := []Secret{secret("a")}
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.String().Draw(t, "id")
		at := time.Unix(rapid.Int64Range(0, 1<<40).Draw(t, "unix"), 0)
		body := rapid.SliceOf(rapid.Byte()).Draw(t, "body")
		want, _ := library.Sign(id, at, body)
		if stamp, err := Sign(secrets, Standard, id, at, body); err != nil || stamp.Signatures != want {
			t.Fatalf("got %q, %v; want %q", stamp.Signatures, err, want)
		}
	})
}

func TestSecretFileAsPeopleSaveIt(t *testing.T) {
	clean := "# current\n" + text("a") + "\n\n" + text("b") + " until 2027-01-31T12:00:00Z # old\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, content := range []string{
		clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), utf16, strings.ReplaceAll(strings.TrimSpace(clean), "\n", " \t\n  "),
		strings.ReplaceAll(clean, text("b"), `"`+text("b")+`"`), strings.ReplaceAll(clean, "T12:00:00Z", " 12:00 UTC"),
	} {
		path := filepath.Join(t.TempDir(), "secrets")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		secrets, err := ReadFile(path, Format{})
		if err != nil || len(secrets) != 2 || secrets[0].Fingerprint != secret("a").Fingerprint || secrets[1].Until.Day() != 31 {
			t.Errorf("%q gave %+v, %v", content, secrets, err)
		}
	}
}

func TestSecretLinesAreNotMisread(t *testing.T) {
	plain := hex.EncodeToString(key("a"))
	format := Format{Scheme: GitHub} // in which any text would be a key
	for text, want := range map[string]string{
		"\u200f" + plain + "\u200b":        plain,
		"\u2066" + plain + "\u2069 # note": plain,
		"\x1b[01;31m" + plain + "\x1b[m":   "colour codes",
		"a\x00b\x00" + plain:               "NUL bytes",
		plain + " until 2027-01-31 12:00":  "such as 2027-01-31T12:00:00Z",
		plain + " until":                   "such as 2027-01-31T12:00:00Z",
		plain + " " + plain:                "one secret on each line",
	} {
		line, err := format.parseLine(text)
		if line.Secret != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %q, %v; want %q", text, line.Secret, err, want)
		}
	}
}

func TestKeyringFollowsItsFile(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(dir, "secrets")
		must := func(errs ...error) {
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
		}
		write := func(name, content string) error {
			return os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)
		}
		must(write("secrets", text("a")))
		var log strings.Builder
		keyring, err := NewKeyring(nil, path, Format{}, slog.New(slog.NewTextHandler(&log, nil)))
		must(err)
		expect := func(step, want string) {
			time.Sleep(time.Second)
			accepted := ""
			for _, name := range []string{"a", "b", "c", "d"} {
				if _, err := keyring.Verify(Stamp{ID: "i", Unix: 1, Signatures: sign(name, "i", "1", nil)}, nil, time.Now()); err == nil {
					accepted += name
				}
			}
			if accepted != want {
				t.Errorf("%s: accepts %q, want %q", step, accepted, want)
			}
		}
		must(write("secrets", text("b")+"\nwhsec_oops\n"+text("a")+" until "+time.Now().Add(time.Minute).Format(time.RFC3339)))
		expect("edited", "ab")
		time.Sleep(time.Minute)
		expect("expired", "b")
		if strings.Count(log.String(), "line 2") != 1 || strings.Contains(log.String(), "oops") {
			t.Errorf("the bad line should be logged once, without its text: %s", log.String())
		}
		must(write("next", text("c")), os.Rename(filepath.Join(dir, "next"), path))
		expect("renamed over", "c")
		must(write("target", text("d")), os.Symlink("target", filepath.Join(dir, "link")), os.Rename(filepath.Join(dir, "link"), path))
		expect("swapped for a symlink", "d")
		must(os.Remove(path))
		expect("removed", "")
	})
}

func FuzzHeaders(f *testing.F) {
	f.Add("evt_1", "1800000000", sign("a", "evt_1", "1800000000", []byte("{}")), []byte("{}"))
	f.Add("evt.1", "+01", "v1, v1,", []byte{})
	f.Fuzz(func(t *testing.T, id, timestamp, signatures string, body []byte) {
		stamp, err := ReadStamp(Standard, http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {signatures}})
		if err != nil {
			return
		}
		if strconv.FormatInt(stamp.Unix, 10) != timestamp || strings.Contains(id, ".") {
			t.Fatalf("took an ambiguous stamp: %q %q", id, timestamp)
		}
		_, err = Verify([]Secret{secret("a")}, stamp, body)
		if genuine := slices.Contains(strings.Split(strings.ReplaceAll(signatures, ", ", " "), " "), sign("a", id, timestamp, body)); genuine != (err == nil) {
			t.Fatalf("genuine: %v, but got %v", genuine, err)
		}
	})
}

func FuzzSecretLine(f *testing.F) {
	f.Add(text("a") + " until 2027-01-31T12:00:00+02:00 # old")
	f.Add("\ufeff'whsec_'")
	f.Fuzz(func(t *testing.T, input string) {
		line, err := ParseLine(input)
		if err != nil {
			return
		}
		parsed, err := (Format{EndpointID: "ep"}).Parse(line.Secret)
		if err != nil || line.Until.UTC().Year() > 9999 || line.Until.UTC().Year() < 1 {
			return
		}
		again, err := ParseLine(line.String())
		if reparsed, _ := (Format{EndpointID: "ep"}).Parse(again.Secret); err != nil || reparsed.Fingerprint != parsed.Fingerprint || again.Until.Unix() != line.Until.Unix() {
			t.Fatalf("%q does not survive being saved again: %+v, %v", input, again, err)
		}
	})
}
