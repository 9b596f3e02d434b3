package capture

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Bodies returns what may have been sent, given the body as it was saved. Where
// the request's framing says how long it is, there is one. Otherwise the first
// is as it was saved, and the others lack the line breaks at its end, which an editor may have added.
func Bodies(header http.Header, saved []byte) [][]byte {
	// A dump may keep the header and yet have joined the chunks.
	if strings.Contains(strings.ToLower(header.Get("Transfer-Encoding")), "chunked") {
		if body, ok := joinChunks(saved); ok {
			return [][]byte{body}
		}
	}
	if length, given := ContentLength(header); given {
		unix := bytes.ReplaceAll(saved, []byte("\r\n"), []byte("\n"))
		for _, body := range [][]byte{saved, unix, bytes.TrimPrefix(unix, []byte("\ufeff"))} {
			if len(body) >= length && len(bytes.TrimSpace(body[length:])) == 0 {
				return [][]byte{body[:length]}
			}
		}
	}
	return slices.CompactFunc([][]byte{saved, withoutLineBreak(saved), bytes.TrimRight(saved, " \t\r\n")}, bytes.Equal)
}

// ContentLength returns the length that the headers give the body.
func ContentLength(header http.Header) (length int, given bool) {
	length, err := strconv.Atoi(header.Get("Content-Length"))
	return length, err == nil && length >= 0
}

func withoutLineBreak(text []byte) []byte {
	if line, found := bytes.CutSuffix(text, []byte("\r\n")); found {
		return line
	}
	return bytes.TrimSuffix(text, []byte("\n"))
}

// joinChunks takes a bare LF for CRLF, which [net/http/httputil.NewChunkedReader] refuses.
func joinChunks(rest []byte) (body []byte, ok bool) {
	for {
		sizeLine, data, _ := bytes.Cut(rest, []byte("\n"))
		digits, _, _ := bytes.Cut(sizeLine, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 31)
		if err != nil || int(size) > len(data) {
			return nil, false
		}
		if size == 0 {
			return body, true
		}
		body = append(body, data[:size]...)
		rest, ok = bytes.CutPrefix(bytes.TrimPrefix(data[size:], []byte("\r")), []byte("\n"))
		if !ok {
			return nil, false
		}
	}
}
