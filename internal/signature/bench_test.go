package signature

import (
	"testing"
	"time"

	"github.com/dustin/go-humanize"
)

func eachSize(b *testing.B, name string, benchmark func(b *testing.B, body []byte)) {
	for _, size := range []int{2 << 10, 64 << 10, 5 << 20} {
		b.Run(name+"/"+humanize.IBytes(uint64(size)), func(b *testing.B) {
			b.ReportAllocs()
			benchmark(b, make([]byte, size))
		})
	}
}

func BenchmarkVerify(b *testing.B) {
	for _, c := range []struct {
		name    string
		signer  string
		secrets []Secret
	}{
		{"one secret", "a", []Secret{secret("a")}},
		{"first of two", "a", []Secret{secret("a"), secret("b")}},
		{"forged", "c", []Secret{secret("a")}},
	} {
		eachSize(b, c.name, func(b *testing.B, body []byte) {
			stamp := Stamp{ID: "evt_1", Unix: 1, Signatures: sign(c.signer, "evt_1", "1", body)}
			for b.Loop() {
				if _, err := Verify(c.secrets, stamp, body); (err == nil) != (c.signer == "a") {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkSign(b *testing.B) {
	secrets := []Secret{secret("a")}
	eachSize(b, "one secret", func(b *testing.B, body []byte) {
		for b.Loop() {
			if _, err := Sign(secrets, Standard, "evt_1", time.Now(), body); err != nil {
				b.Fatal(err)
			}
		}
	})
}
