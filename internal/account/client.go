// Package account calls Bona Fide's management API. Its replies are mostly
// undocumented, so they are passed on as received, and searched only for what
// is recognisable by its prefix.
package account

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

const (
	defaultURL    = "https://api.bonafidesign.com"
	maxReplyBytes = 32 << 20
)

// Client makes each call once, and follows no redirect.
type Client struct {
	base, key string
	transport *http.Transport
}

// SafeForCredentials reports whether credentials sent to u are safe from the network.
func SafeForCredentials(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || (u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost"))
}

// NewClient takes the values of BONA_FIDE_API_KEY and BONA_FIDE_API_URL.
func NewClient(key, baseURL string) (*Client, error) {
	key = signature.Trim(key)
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' }) {
		return nil, errors.New("BONA_FIDE_API_KEY is not set to one API key; export it first")
	}
	base, err := url.Parse(cmp.Or(signature.Trim(baseURL), defaultURL))
	if err != nil || base.Host == "" {
		return nil, errors.New("BONA_FIDE_API_URL is not a whole URL; start it with https://")
	}
	if !SafeForCredentials(base) {
		return nil, errors.New("BONA_FIDE_API_URL must be an https:// URL or a loopback one, since the API key is sent there")
	}
	// With no connection to reuse, the transport has no ground to repeat a call.
	return &Client{base: strings.TrimRight(base.String(), "/"), key: key, transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}, nil
}

// ServiceError is an answer that is not 2xx.
type ServiceError struct {
	Code    int
	Status  string
	Message string
	// RetryAfter is the wait that it asked for, if any.
	RetryAfter time.Duration
}

func (e *ServiceError) Error() string {
	return fmt.Sprintf("Bona Fide answered %s: %s", e.Status, e.Message)
}

// Call sends body, which may be nil, to the path under /v1 that segments make.
// If the reply breaks off, what came of it is returned with the error.
func (c *Client) Call(ctx context.Context, method string, body []byte, query url.Values, segments ...string) ([]byte, error) {
	var address strings.Builder
	address.WriteString(c.base + "/v1")
	for _, segment := range segments {
		segment = strings.TrimSpace(segment)
		if strings.Trim(segment, ".") == "" {
			return nil, fmt.Errorf("%q is not an id", segment)
		}
		address.WriteString("/" + url.PathEscape(segment))
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Authorization", "Bearer "+c.key)
	request.Header.Set("Accept", "application/json")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w", request.URL.Host, err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode/100 == 2 {
		return reply, err
	}
	message := string(bytes.TrimSpace(reply))
	if response.StatusCode/100 == 3 {
		message = "a redirect, which is not followed, to " + response.Header.Get("Location")
	}
	message = strings.ReplaceAll(string(HideSecrets([]byte(message))), c.key, "[API key]")
	return nil, &ServiceError{
		Code: response.StatusCode, Status: response.Status, Message: fmt.Sprintf("%.1000s", message),
		RetryAfter: human.RetryAfter(response.Header, time.Now()),
	}
}

var (
	// JSON may write "/" as "\/", and any character as \uXXXX.
	secretPattern  = regexp.MustCompile(`whsec_(?:[A-Za-z0-9+/=_-]|\\/|\\u[0-9a-fA-F]{4})+`)
	eventIDPattern = regexp.MustCompile(`"(evt_[^"\\.\s]+)"`)
)

// Secrets returns the distinct secrets in a reply, that of the field "secret" first.
func Secrets(reply []byte) (secrets []string) {
	found := []string{gjson.GetBytes(reply, "secret").Str}
	for _, match := range secretPattern.FindAll(reply, -1) {
		found = append(found, gjson.Parse(`"`+string(match)+`"`).Str)
	}
	for _, text := range found {
		if _, err := (signature.Format{}).ParseSigner(text); err == nil && !slices.Contains(secrets, text) {
			secrets = append(secrets, text)
		}
	}
	return secrets
}

// EndpointID returns the id in the reply that creates an endpoint, if it has one that a secret file can record.
func EndpointID(reply []byte) string {
	id := gjson.GetBytes(reply, "id").String()
	if !signature.CanOwn(id) {
		return ""
	}
	return id
}

// HideSecrets masks the secrets in a reply.
func HideSecrets(reply []byte) []byte {
	if field := gjson.GetBytes(reply, "secret"); field.Str != "" { // which may lack the prefix
		reply = bytes.ReplaceAll(reply, []byte(field.Raw), []byte(`"[hidden]"`))
	}
	return secretPattern.ReplaceAll(reply, []byte("[hidden]"))
}

// EventIDs returns the distinct event ids in a reply, in order.
func EventIDs(reply []byte) (ids []string) {
	seen := map[string]bool{}
	for _, match := range eventIDPattern.FindAllSubmatch(reply, -1) {
		if id := string(match[1]); !seen[id] {
			seen[id] = true
			ids = append(ids, id)
		}
	}
	return ids
}
