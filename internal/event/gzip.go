package event

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
)

// MaxBodyBytes is the most that a body may be, as sent or decompressed.
const MaxBodyBytes = 128 << 20

var errTooLarge = errors.New("the body is over the limit once decompressed")

// Gzipped reports whether a body is compressed. It goes by the bytes, which are
// signed and cannot be JSON's, where Content-Encoding is anyone's to add or drop.
func Gzipped(body []byte) bool { return bytes.HasPrefix(body, []byte{0x1f, 0x8b}) }

// Plain returns a body decompressed, or as it is if it is not sound gzip of at most [MaxBodyBytes].
func Plain(body []byte) []byte {
	plain, err := decompress(body, MaxBodyBytes)
	if err != nil {
		return body
	}
	return plain
}

// Text is [Plain] without a byte order mark, for reading fields.
func Text(body []byte) []byte { return bytes.TrimPrefix(Plain(body), []byte("\ufeff")) }

func decompress(body []byte, limit int64) ([]byte, error) {
	if !Gzipped(body) {
		return body, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(reader, limit+1))
	if int64(len(plain)) > limit {
		return nil, errTooLarge
	}
	return plain, err
}

// Gzip is the inverse of [Plain].
func Gzip(plain []byte) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(plain) // a buffer takes everything
	_ = writer.Close()
	return compressed.Bytes()
}
