package delivery

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// Address is where an app listens.
type Address struct {
	// URL has a path only if the user gave one.
	URL url.URL
	// Socket is the path of a unix socket, if that is the way there.
	Socket string
}

// ParseAddress reads host:port, an http(s) URL, or unix//path/to.sock[:/url/path].
// Its errors do not quote the text, which may hold a password.
func ParseAddress(text string) (Address, error) {
	var address Address
	text = strings.TrimSpace(text)
	for _, prefix := range []string{"unix://", "unix:", "unix/"} {
		if rest, isSocket := strings.CutPrefix(text, prefix); isSocket && strings.Trim(rest, "0123456789") != "" {
			socket, path, _ := strings.Cut(rest, ":")
			address.Socket, text = socket, "http://localhost"+path
			break
		}
	}
	if strings.HasPrefix(text, ":") {
		text = "localhost" + text
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "" || !validPort(parsed.Port()) {
		return Address{}, errors.New("is not an address; write host:port, http(s)://host/path or unix//path/to.sock")
	}
	address.URL = *parsed
	return address, nil
}

func validPort(port string) bool {
	number, err := strconv.ParseUint(port, 10, 16)
	return port == "" || (err == nil && number > 0)
}

// String shows the address without its credentials or its query.
func (a Address) String() string {
	if a.Socket == "" {
		return a.URL.Scheme + "://" + a.URL.Host + a.URL.EscapedPath()
	}
	return strings.TrimSuffix("unix/"+a.Socket+":"+a.URL.EscapedPath(), ":")
}
