package module

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

const (
	defaultUser         = "{http.auth.user.id}"
	requestHeaderPrefix = "{http.request.header."
	authHeaderPrefix    = "{http.reverse_proxy.header."
)

var (
	onePlaceholder = regexp.MustCompile(`^\{http\.[^{}]+\}$`)
	fromClient     = regexp.MustCompile(`^\{http\.(request|regexp|matchers)\.`)
	checkable      = regexp.MustCompile(`^\{http\.request\.(header|tls\.client)\.`)
)

// checkUser refuses a user option by which anyone would be somebody.
func checkUser(placeholder string) error {
	const remedy = "use a header that forward_auth copies, such as {http.request.header.Remote-User}, or leave user out for basic_auth"
	switch {
	case !onePlaceholder.MatchString(placeholder):
		return errors.New("user must be one placeholder of the request, as fixed text would let everyone in; " + remedy)
	case fromClient.MatchString(placeholder) && !checkable.MatchString(placeholder):
		return errors.New("user names a part of the request that any client can set; " + remedy)
	}
	return nil
}

// userHeader returns the request header that names the user; empty if none does.
func (i *Inspector) userHeader() string {
	name, isHeader := strings.CutPrefix(i.User, requestHeaderPrefix)
	if !isHeader {
		return ""
	}
	return http.CanonicalHeaderKey(strings.TrimSuffix(name, "}"))
}

// userOf returns who Caddy has authenticated, or "". Any client can send a
// header, so one counts only if it came from forward_auth or a trusted proxy.
func (i *Inspector) userOf(r *http.Request) string {
	replacer := replacerOf(r)
	user := strings.TrimSpace(replacer.ReplaceAll(i.User, ""))
	if i.userHeader() == "" || peerOf(r).Trusted {
		return user
	}
	for _, source := range i.userSources {
		if strings.TrimSpace(replacer.ReplaceAll(source, "")) == user {
			return user
		}
	}
	return ""
}

// copiedFrom returns the placeholders for the headers of its response that a
// forward_auth copies to the request header name.
func copiedFrom(proxy *reverseproxy.Handler, name string) (sources []string) {
	for _, response := range proxy.HandleResponse {
		for _, route := range response.Routes {
			for _, handler := range route.Handlers {
				change, ok := handler.(*headers.Handler)
				if ok && change.Request != nil && strings.HasPrefix(change.Request.Set.Get(name), authHeaderPrefix) {
					sources = append(sources, change.Request.Set.Get(name))
				}
			}
		}
	}
	return sources
}
