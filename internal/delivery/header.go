package delivery

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

var (
	// headerName is narrower than HTTP's, to catch Caddy's -Name and +Name, and most misplaced secrets.
	headerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

	framingHeaders = []string{
		"Connection", "Content-Encoding", "Content-Length", "Expect", "Keep-Alive",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	}
)

// CheckHeaderName refuses a name that is malformed, or not a user's to set.
func CheckHeaderName(name string) error {
	if !headerName.MatchString(name) {
		return errors.New("a header's name is letters, digits and hyphens, with no colon, as in: header X-Api-Key {env.KEY}")
	}
	// CGI reads "_" in a name as "-".
	canonical := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	if signature.IsHeader(canonical) || strings.HasPrefix(canonical, "Bonafide-") || slices.Contains(framingHeaders, canonical) {
		return fmt.Errorf("header %s signs, frames or describes each delivery, so the gateway sets it; remove it", canonical)
	}
	return nil
}

// CheckKeptHeader refuses the name of a header that cannot be stored and sent on as the sender's.
func CheckKeptHeader(name string) error {
	canonical := http.CanonicalHeaderKey(name)
	switch {
	case !headerName.MatchString(name):
		return errors.New("a header's name is letters, digits and hyphens, with no colon, comma or wildcard")
	case canonical == "Host", strings.HasPrefix(canonical, "X-Forwarded-"):
		return fmt.Errorf("header %s describes the way of each delivery, so the gateway sets it; remove it", canonical)
	}
	return CheckHeaderName(name)
}

// AddHeader adds a user's header to those for [Client.SetHeader]. Its errors do not quote the value.
func AddHeader(header http.Header, name, value string) error {
	if err := CheckHeaderName(name); err != nil {
		return err
	}
	name = http.CanonicalHeaderKey(name)
	value = strings.Trim(value, "\ufeff \t\r\n") // as a file may have been saved
	switch {
	case value == "":
		return fmt.Errorf("header %s is empty; give it a value", name)
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("header %s has a line break or a control character; give it one line of text", name)
	case name == "Host" && !httpguts.ValidHostHeader(value):
		return errors.New("header Host is not a host; write host or host:port")
	case (name == "Host" || name == "User-Agent") && len(header[name]) > 0: // net/http sends only one
		return fmt.Errorf("header %s is repeated; give it once", name)
	}
	header.Add(name, value)
	return nil
}
