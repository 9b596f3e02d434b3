package delivery

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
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

var (
	errNotAddress = errors.New("is not an address; write host:port, http(s)://host/path or unix//path/to.sock")
	errPortOnly   = errors.New("is a port with no host; put localhost: before it, as in localhost:3000")
	errPassword   = errors.New(`has an unclear "@"; percent-encode the punctuation in a password ` +
		`("/" is %2F, "?" is %3F, "#" is %23, "%" is %25), and write %40 for an "@" in the path or query`)
)

var (
	digits   = regexp.MustCompile(`^[0-9]+$`)
	hostName = regexp.MustCompile(`^[\pL\pM\pN_-]+(\.[\pL\pM\pN_-]+)*\.?$`)
	// userNamedUnix is unix:password@host, which is no socket.
	userNamedUnix = regexp.MustCompile(`^unix:[^/.@].*@`)
)

// ParseAddress reads host:port, an http(s) URL, or unix//path/to.sock[:/url/path].
// Its errors do not quote the text, which may hold a password.
func ParseAddress(text string) (Address, error) {
	socket, text := cutSocket(strings.TrimSpace(text))
	if strings.HasPrefix(text, ":") {
		text = "localhost" + text
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	parsed, err := url.Parse(text)
	switch {
	case passwordMayBeCut(text), err != nil && strings.Contains(text, "@"):
		return Address{}, errPassword
	case err != nil, parsed.Scheme != "http" && parsed.Scheme != "https":
		return Address{}, errNotAddress
	case digits.MatchString(parsed.Host):
		return Address{}, errPortOnly
	case !validHost(parsed), !validPort(parsed.Port()):
		return Address{}, errNotAddress
	}
	return Address{URL: *parsed, Socket: socket}, nil
}

// cutSocket splits the address of a unix socket into its file and a URL. Any other text is all URL.
func cutSocket(text string) (socket, rest string) {
	for _, prefix := range []string{"unix://", "unix:", "unix/"} {
		after, found := strings.CutPrefix(text, prefix)
		if found && after != "" && !digits.MatchString(after) && !userNamedUnix.MatchString(text) {
			file, path, _ := strings.Cut(after, ":")
			return file, "http://localhost" + path
		}
	}
	return "", text
}

// passwordMayBeCut reports whether a URL may have a "/", "?" or "#" in its password.
// A parser ends the host there, so http://me:12/34@crm would be sent to port 12 of
// "me", and its password shown as a port and a path.
func passwordMayBeCut(text string) bool {
	_, rest, _ := strings.Cut(text, "://")
	credentials := rest[:max(0, strings.LastIndex(rest, "@"))]
	return strings.Contains(credentials, ":") && strings.ContainsAny(credentials, "/?#")
}

// validHost refuses the slips that a parser takes for a host: localhost.3000,
// localhost;3000, "localhost:" and http//localhost.
func validHost(u *url.URL) bool {
	if strings.HasSuffix(u.Host, ":") || u.Host == "http" || u.Host == "https" {
		return false
	}
	name := u.Hostname()
	_, err := netip.ParseAddr(name)
	lastLabel := name[strings.LastIndex(name, ".")+1:]
	return err == nil || (hostName.MatchString(name) && !digits.MatchString(lastLabel))
}

func validPort(port string) bool {
	number, err := strconv.ParseUint(port, 10, 16)
	return port == "" || (err == nil && number > 0)
}

// isLocalName reports whether the host is below localhost. RFC 6761 makes that this machine, which many resolvers do not know.
func (a Address) isLocalName() bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.ToLower(a.URL.Hostname()), "."), ".localhost")
}

// proxy goes by HTTP_PROXY, HTTPS_PROXY and NO_PROXY, which never apply to this machine.
func (a Address) proxy(r *http.Request) (*url.URL, error) {
	if a.isLocalName() {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}

// String shows the address without its credentials or its query.
func (a Address) String() string {
	if a.Socket == "" {
		return a.URL.Scheme + "://" + a.URL.Host + a.URL.EscapedPath()
	}
	return strings.TrimSuffix("unix/"+a.Socket+":"+a.URL.EscapedPath(), ":")
}
