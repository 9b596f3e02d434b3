package capture

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestRequestsAsTheyAreSaved(t *testing.T) {
	const (
		head = "POST /hook HTTP/1.1\nWebhook-Id: evt_1\n"
		body = "{\"a\":\n1}"
		curl = "* Connected\n> CONNECT a:443 HTTP/1.1\n> Webhook-Id: proxy\n>\n< HTTP/1.1 200 OK\n<\n" +
			"> POST /hook HTTP/2\n> Webhook-Id: evt_1\n> Content-Length: 8\n> \n} [8 bytes data]\n"
		response = "* upload completely sent off\n< HTTP/2 401\n< webhook-id: other\n< \nrefused\n"
	)
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	sized := head + "Content-Length: 8\n\n" + body + "\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(sized))
	for name, file := range map[string]string{
		"exact":             crlf(head+"\n") + body,
		"final newline":     head + "\n" + body + "\n",
		"blank lines":       "\n\n" + head + "\n" + body + "\n\n \n",
		"sized":             sized,
		"saved on Windows":  "\ufeff" + crlf(sized),
		"UTF-16":            utf16,
		"chunked":           crlf(head+"Transfer-Encoding: chunked\n\n") + "2;x=y\r\n{\"\r\n6\r\na\":\n1}\r\n0\r\n\r\n",
		"chunked, with LF":  head + "Transfer-Encoding: chunked\n\n8\n" + body + "\n0\n",
		"chunks joined":     head + "Transfer-Encoding: chunked\n\n" + body,
		"pseudo-headers":    ":method: POST\n:path: /hook\nwebhook-id: evt_1\n\n" + body,
		"curl -v":           curl + body + "\n" + response,
		"curl -v, no reply": curl + "\n" + body + "\n",
		"quoted":            "> " + strings.ReplaceAll(sized, "\n", "\n> "),
	} {
		header, saved, err := Split([]byte(file))
		found := slices.ContainsFunc(Bodies(header, saved), func(b []byte) bool { return string(b) == body })
		if err != nil || !slices.Equal(header.Values("Webhook-Id"), []string{"evt_1"}) || !found {
			t.Errorf("%s: got %v, %q, %v", name, header, saved, err)
		}
	}
	for _, file := range []string{head, curl + response} {
		if _, _, err := Split([]byte(file)); !errors.Is(err, ErrNoBody) {
			t.Errorf("%q: got %v", file, err)
		}
	}
}

func TestALineBreakThatWasSentStays(t *testing.T) {
	if got := Bodies(http.Header{"Content-Length": {"3"}}, []byte("{}\n")); len(got) != 1 || string(got[0]) != "{}\n" {
		t.Errorf("got %q", got)
	}
}

func TestHeadersFromALog(t *testing.T) {
	header, err := Headers([]byte(`{"webhook-id":["evt_1"],"webhook-timestamp":1700000000}`))
	if err != nil || header.Get("Webhook-Id") != "evt_1" || header.Get("Webhook-Timestamp") != "1700000000" {
		t.Errorf("got %v, %v", header, err)
	}
}
