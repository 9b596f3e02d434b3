package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var ownSchemes = []Scheme{Stripe, GitHub, Shopify, Slack, Paddle}

func verbatim(t rapid.TB, scheme Scheme, name string) Secret {
	s, err := Format{Scheme: scheme}.Parse(text(name))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// The example in GitHub's "Validating webhook deliveries".
func TestGitHubsExample(t *testing.T) {
	s, _ := sharedSecret("It's a Secret to Everybody")
	stamp := Stamp{Scheme: GitHub, Signatures: "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
	if _, err := Verify([]Secret{s}, stamp, []byte("Hello, World!")); err != nil {
		t.Error(err)
	}
}

func TestEverySchemeVerifiesOnlyWhatItSigned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scheme := rapid.SampledFrom(append([]Scheme{Polar}, ownSchemes...)).Draw(t, "scheme")
		body := rapid.SliceOf(rapid.Byte()).Draw(t, "body")
		old, current, stranger := verbatim(t, scheme, "a"), verbatim(t, scheme, "b"), verbatim(t, scheme, "c")
		old.Until = time.Unix(1_900_000_000, 0)
		signed, err := Sign([]Secret{current, old}, scheme, "evt_1", time.Unix(1_800_000_000, 0), body)
		h := http.Header{}
		signed.Write(h)
		stamp, readErr := ReadStamp(scheme, h)
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		match, err := Verify([]Secret{stranger, current}, stamp, body)
		if err != nil || !slices.Equal(match.Fingerprints, []string{current.Fingerprint}) {
			t.Fatalf("got %v, %v", match, err)
		}
		if _, err := Verify([]Secret{stranger}, stamp, body); err == nil {
			t.Fatal("a stranger's secret verified")
		}
		if _, err := Verify([]Secret{current}, stamp, append(body, ' ')); err == nil {
			t.Fatal("a longer body verified")
		}
		stamp.Unix++
		if _, err := Verify([]Secret{current}, stamp, body); (err != nil) != scheme.SignsTime() {
			t.Fatalf("with another time, got %v", err)
		}
	})
}

func TestPolarsTwoKindsOfSecret(t *testing.T) {
	asText, _ := sharedSecret(text("a"))
	asText.decoded = nil
	for name, signer := range map[string]Secret{"decoded": secret("a"), "as text": asText} {
		scheme := map[string]Scheme{"decoded": Standard, "as text": Polar}[name]
		stamp, _ := Sign([]Secret{signer}, scheme, "evt_1", time.Now(), nil)
		stamp.Scheme = Polar
		if _, err := Verify([]Secret{verbatim(t, Polar, "a")}, stamp, nil); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		stamp.Scheme = Standard
		_, err := Verify([]Secret{secret("a")}, stamp, nil)
		if strings.Contains(fmt.Sprint(err), "sender polar") != (scheme == Polar) {
			t.Errorf("%s, at a standard endpoint: %v", name, err)
		}
	}
}

func TestBothOfPolarsSignaturesAreKnown(t *testing.T) {
	secrets := []Secret{verbatim(t, Polar, "a")}
	stamp, _ := Sign(secrets, Polar, "evt_1", time.Now(), nil)
	if match, err := Verify(secrets, stamp, nil); err != nil || match.UnknownSignature {
		t.Errorf("got %v, %v", match, err)
	}
	stamp.Signatures += " v1,b3RoZXI="
	if match, err := Verify(secrets, stamp, nil); err != nil || !match.UnknownSignature {
		t.Errorf("beside a stranger's, got %v, %v", match, err)
	}
}

func TestAnAppKeepsItsSecretUntilThatEnds(t *testing.T) {
	for _, scheme := range ownSchemes {
		old := verbatim(t, scheme, "a")
		old.Until = time.Now().Add(time.Hour)
		stamp, _ := Sign([]Secret{old, verbatim(t, scheme, "b")}, scheme, "evt_1", time.Now(), nil)
		if _, err := Verify([]Secret{old}, stamp, nil); err != nil {
			t.Errorf("%s: %v", scheme, err)
		}
	}
}

func TestAChosenSecretInAFileKeepsItsHash(t *testing.T) {
	const chosen = "Xk9v2Qm7Lp4Zr8Tw1Bn6#Hs3Jd5"
	file := filepath.Join(t.TempDir(), "secrets")
	lines := "\ufeff#GitHub\r\n  # the app's\r\n" + chosen + "\r\n" + chosen + " until 2099-01-01T00:00:00Z #old\r\n"
	if err := os.WriteFile(file, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
	want := fingerprint([]byte(chosen))
	for _, format := range []Format{{Scheme: GitHub}, {AnyScheme: true}} {
		secrets, err := ReadFile(file, format)
		if err != nil || len(secrets) != 2 || secrets[0].Fingerprint != want || secrets[1].Fingerprint != want || secrets[1].Until.IsZero() {
			t.Errorf("%+v: got %d secrets, %v", format, len(secrets), err)
		}
	}
}

func TestRandomSecretsOfEveryShapeLoad(t *testing.T) {
	for i := range 2000 {
		random := key(strconv.Itoa(i))
		urlSafe, err := Format{}.Parse("whsec_" + base64.RawURLEncoding.EncodeToString(random))
		if err != nil || urlSafe.Fingerprint != secret(strconv.Itoa(i)).Fingerprint {
			t.Fatalf("base64url of %x: %v", random, err)
		}
		for _, text := range []string{
			fmt.Sprintf("%x-%x-%x-%x-%x", random[:4], random[4:6], random[6:8], random[8:10], random[10:16]),
			fmt.Sprintf("shpss_%x", random[:16]), fmt.Sprintf("%x", random[:10]),
			"pdl_ntfset_01gkpjp8bkm3tm53kdgkx6sms7_" + base64.StdEncoding.EncodeToString(random[:24]),
		} {
			if _, err := (Format{Scheme: GitHub}).Parse(text); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
		}
	}
}

// FuzzProviderHeaders holds that a request verifies only if it has the one right signature, over the time that is checked.
func FuzzProviderHeaders(f *testing.F) {
	for i, scheme := range ownSchemes {
		stamp, _ := Sign([]Secret{verbatim(f, scheme, "a")}, scheme, "evt_1", time.Unix(1_800_000_000, 0), []byte("{}"))
		f.Add(uint8(i), "1800000000", stamp.Signatures, []byte("{}"))
		f.Add(uint8(i), "+1", "t=1,t=2,v1=;ts=;h1=,v0=", []byte{})
	}
	f.Fuzz(func(t *testing.T, which uint8, timestamp, signatures string, body []byte) {
		scheme := ownSchemes[int(which)%len(ownSchemes)]
		stamp, err := ReadStamp(scheme, http.Header{
			scheme.row().signature: {signatures}, "X-Slack-Request-Timestamp": {timestamp}, "X-Github-Delivery": {"1"}, "X-Shopify-Webhook-Id": {"1"},
		})
		if err != nil {
			return
		}
		before := map[Scheme]string{Stripe: "T.", Slack: "v0:T:", Paddle: "T:"}[scheme]
		mac := hmac.New(sha256.New, []byte(text("a")))
		mac.Write(append([]byte(strings.Replace(before, "T", strconv.FormatInt(stamp.Unix, 10), 1)), body...))
		genuine := strings.Contains(signatures, hex.EncodeToString(mac.Sum(nil))) || signatures == base64.StdEncoding.EncodeToString(mac.Sum(nil))
		if _, err := Verify([]Secret{verbatim(t, scheme, "a")}, stamp, body); err == nil && !genuine {
			t.Fatalf("%s took %q", scheme, signatures)
		}
	})
}
