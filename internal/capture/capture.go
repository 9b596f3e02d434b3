// Package capture reads an HTTP request as people save one: from a proxy's or a
// server's dump, a browser's tools or curl -v, and after an editor has had it.
// net/http reads only what was on the wire.
package capture

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// ErrNoBody is the error of a capture that has only headers.
var ErrNoBody = errors.New("the request has no body after its headers and an empty line (curl -v does not print one); give it with --body FILE")

var (
	emptyLine = regexp.MustCompile(`\r?\n[ \t]*\r?\n`)
	// notHeader is a request line, one of HTTP/2's pseudo-headers, or nothing.
	notHeader = regexp.MustCompile(`^([A-Z]+ (/|https?://|\S+ HTTP/)|:|$)`)

	// These are lines of the output of curl -v.
	curlSent          = regexp.MustCompile(`(?m)^> `)
	curlRequest       = regexp.MustCompile(`^> [A-Z]+ \S+ HTTP/`)
	curlFinalResponse = regexp.MustCompile(`^< HTTP/\S+ [2-5]`)
	curlRemark        = regexp.MustCompile(`^(\* |[{}] \[\d+ bytes data\]|<( |\s*$)|\r +\d)`)
)

// Split returns the headers of a whole request, and what follows them.
func Split(file []byte) (header http.Header, body []byte, err error) {
	file, err = io.ReadAll(human.Text(bytes.NewReader(file)))
	if err != nil {
		return nil, nil, err
	}
	head := bytes.TrimLeft(file, " \t\r\n")
	if gap := emptyLine.FindIndex(head); gap != nil {
		body = head[gap[1]:]
		head = head[:gap[0]]
	}
	if curlSent.Match(head) {
		head, body = splitCurl(file)
	}
	header, err = Headers(head)
	if err == nil && len(body) == 0 && header.Get("Content-Length") != "0" {
		err = ErrNoBody
	}
	return header, body, err
}

// splitCurl returns the lines that curl -v marks as sent, and any body that was pasted between them and the response.
func splitCurl(trace []byte) (head, body []byte) {
	var headEnded bool
	for _, line := range lastRequest(trace) {
		text, marked := bytes.CutPrefix(line, []byte(">"))
		switch {
		case curlRemark.Match(line):
		case len(bytes.TrimSpace(text)) == 0 && len(body) == 0:
			headEnded = headEnded || marked
		case marked && !headEnded:
			head = append(head, line...)
		case marked:
			body = append(body, bytes.TrimPrefix(text, []byte(" "))...)
		default:
			body = append(body, line...)
		}
	}
	return head, body
}

// lastRequest leaves out the response, and any CONNECT, redirect or login that came before.
func lastRequest(trace []byte) (lines [][]byte) {
	answered := false
	for line := range bytes.Lines(trace[curlSent.FindIndex(trace)[0]:]) {
		if curlRequest.Match(line) {
			lines = nil
			answered = false
		}
		answered = answered || curlFinalResponse.Match(line)
		if !answered {
			lines = append(lines, line)
		}
	}
	return lines
}

// Headers reads a file of headers: one a line, the output of curl -v, or a JSON object as logs have them.
func Headers(file []byte) (http.Header, error) {
	file, err := io.ReadAll(human.Text(bytes.NewReader(file)))
	if err != nil {
		return nil, err
	}
	if gjson.ValidBytes(file) {
		return headersOfJSON(gjson.ParseBytes(file)), nil
	}
	if curlSent.Match(file) {
		file, _ = splitCurl(file)
	}
	lines := strings.FieldsFunc(string(file), func(r rune) bool { return r == '\r' || r == '\n' })
	return HeaderLines(slices.DeleteFunc(lines, func(line string) bool { return notHeader.MatchString(unmarked(line)) }))
}

func headersOfJSON(object gjson.Result) http.Header {
	header := http.Header{}
	for name, values := range object.Map() {
		for _, value := range values.Array() {
			header.Add(name, value.String())
		}
	}
	return header
}

// HeaderLines reads "Name: value" lines. Its error quotes none, as any may be a credential.
func HeaderLines(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, found := strings.Cut(unmarked(line), ":")
		if !found {
			return nil, fmt.Errorf(`header %d is not "Name: value"`, i+1)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}

// unmarked drops the "<" or ">" with which tools show a line's direction.
func unmarked(line string) string { return strings.TrimSpace(strings.TrimLeft(line, "<> \t")) }
