package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/account"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/capture"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/health"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
)

// connection is the flags that say which gateway or store a command works on.
type connection struct {
	address, config, adapter string
	url, user                string
	headers                  []string
	store, keyFile           string
	// createsStore allows --store to name a directory that has no store yet.
	createsStore bool
}

func (c *connection) addAdminFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&c.address, "address", "", "Caddy's admin endpoint (default $CADDY_ADMIN, or localhost:2019)")
	flags.StringVarP(&c.config, "config", "c", "", "Caddy config `file` to take the admin address from")
	flags.StringVar(&c.adapter, "adapter", "", "adapter of that config")
	needs(cmd, "adapter", "config")
	excludes(cmd, "address", "config")
}

func (c *connection) addFlags(cmd *cobra.Command) {
	c.addAdminFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.url, "url", "", "an inspector's URL, in place of the admin endpoint (default $BONA_FIDE_INSPECTOR_URL)")
	flags.StringVarP(&c.user, "user", "u", "", "`name:password` for --url (default $BONA_FIDE_INSPECTOR_USER)")
	flags.StringArrayVar(&c.headers, "header", nil, "a `\"Name: value\"` header for --url, such as a cookie for forward_auth")
	excludes(cmd, "url", "address", "config")
}

func (c *connection) addFlagsWithStore(cmd *cobra.Command) {
	c.addFlags(cmd)
	cmd.Flags().StringVar(&c.store, "store", "", "a stopped store's `directory`, or a PostgreSQL connection string; needs no running Caddy")
	cmd.Flags().StringVar(&c.keyFile, "key-file", "", "`file` of that store's encryption keys, one a line")
	needs(cmd, "key-file", "store")
	excludes(cmd, "store", "address", "config", "url")
}

// inspectorURL returns the URL of the inspector that the command works on, or "" if it works on none.
func (c *connection) inspectorURL() string {
	if c.store != "" || c.address != "" || c.config != "" {
		return ""
	}
	return cmp.Or(c.url, os.Getenv("BONA_FIDE_INSPECTOR_URL"))
}

// with runs use with a client of the chosen gateway.
func (c *connection) with(use func(*api.Client) error) error {
	connect := c.adminClient
	switch {
	case c.inspectorURL() != "":
		connect = c.inspectorClient
	case c.user != "":
		return errors.New("--user needs --url; only an inspector has a login")
	case len(c.headers) > 0:
		return errors.New("--header needs --url; only an inspector has a login")
	case c.store != "":
		return c.withStore(use)
	}
	client, err := connect()
	if err != nil {
		return err
	}
	return use(client)
}

// withSearch is with for a command that takes a selection. It asks for progress even
// where none is shown, since a proxy or a follower takes a long silence for a lost connection.
func (c *connection) withSearch(out *output, use func(*api.Client) error) error {
	return c.with(func(client *api.Client) error {
		client.Progress = func(p operator.Progress) {
			out.pass("Searching: %d%%, %d found in %s. Ctrl-C stops.", p.Percent, p.Found, human.Count(p.Searched, "event"))
		}
		return use(client)
	})
}

// call makes one call that gives one object.
func call[T any](ctx context.Context, c *connection, route string, form url.Values) (reply *T, err error) {
	err = c.with(func(client *api.Client) error {
		reply, err = api.Call[T](ctx, client, route, form)
		return err
	})
	return reply, err
}

func (c *connection) status(ctx context.Context) (*health.Status, error) {
	return call[health.Status](ctx, c, "status", nil)
}

var errNotRunning = errors.New("Caddy is not running") //nolint:staticcheck // a name

// adminClient speaks as Caddy's own commands do, but can be cancelled and keeps the status of an error.
func (c *connection) adminClient() (*api.Client, error) {
	text, err := caddycmd.DetermineAdminAPIAddress(strings.TrimPrefix(c.address, "http://"), nil, c.config, c.adapter)
	if err != nil {
		return nil, err
	}
	address, err := caddy.ParseNetworkAddress(text)
	if err != nil || address.PortRangeSize() > 1 || (!address.IsUnixNetwork() && address.StartPort == 0) {
		return nil, fmt.Errorf("%q is not an admin address; write host:port or unix//path/to.sock", text)
	}
	target := address.JoinHostPort(0)
	origin, header := "http://"+target, http.Header{}
	if address.IsUnixNetwork() {
		origin = "http://127.0.0.1"
		target, _, _ = strings.Cut(target, "|") // its permissions
	} else {
		header.Set("Origin", origin)
	}
	return &api.Client{
		Base: origin + "/bonafide/", Header: header,
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, address.Network, target)
		}},
		Unreachable: func(err error) error {
			return fmt.Errorf("%w at %s; start it, or name its admin endpoint with --address (%w)", errNotRunning, text, err)
		},
	}, nil
}

func (c *connection) inspectorClient() (*api.Client, error) {
	base, err := url.Parse(strings.TrimSpace(c.inspectorURL()))
	if err != nil || base.Host == "" {
		return nil, errors.New("--url is not a whole URL; write it as in https://app.example.com/inspector or http://localhost:8080/inspector")
	}
	if !account.SafeForCredentials(base) {
		return nil, errors.New("--url must be an https:// URL or a loopback one, since credentials and contracts travel over it")
	}
	if base.RawQuery != "" {
		return nil, errors.New("--url has a query, which would not be sent; give the inspector's own URL, and credentials with --user or --header")
	}
	header, err := capture.HeaderLines(c.headers)
	if err != nil {
		return nil, err
	}
	if err := c.logIn(header, base.User); err != nil {
		return nil, err
	}
	root := base.Scheme + "://" + base.Host + strings.TrimRight(base.EscapedPath(), "/")
	return &api.Client{
		Base: root + "/api/", Header: header, Transport: http.DefaultTransport,
		Unreachable: func(err error) error { return fmt.Errorf("no inspector answers at %s: %w", root, err) },
	}, nil
}

// logIn sets Authorization from the one place that gives it, or else from the environment.
func (c *connection) logIn(header http.Header, inURL *url.Userinfo) error {
	user := c.user
	inHeader := header.Get("Authorization") != ""
	if inURL != nil && (c.url != "" || (user == "" && !inHeader)) { // flags override a URL from the environment
		if user != "" {
			return errTwoLogins
		}
		password, _ := inURL.Password()
		user = inURL.Username() + ":" + password
	}
	if inHeader {
		if user != "" {
			return errTwoLogins
		}
		return nil
	}
	user = cmp.Or(user, os.Getenv("BONA_FIDE_INSPECTOR_USER"))
	if user != "" {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user)))
	}
	return nil
}

var errTwoLogins = errors.New("credentials are given twice; use one of --user, a password in --url, and an Authorization header")
