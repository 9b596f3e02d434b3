// Package caddyfile adapts the Caddyfile's bonafide_webhooks and
// bonafide_inspector to the JSON config of package module.
package caddyfile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/module"
)

func init() {
	httpcaddyfile.RegisterGlobalOption("bonafide_webhooks", parseGlobal)
	httpcaddyfile.RegisterDirective("bonafide_webhooks", parseWebhooks)
	httpcaddyfile.RegisterDirective("bonafide_inspector", parseInspector)
	httpcaddyfile.RegisterHandlerDirective("bonafide_ready", parseReady)
	// Ahead of rewrite and handle, either of which would take a request around it.
	httpcaddyfile.RegisterDirectiveOrder("bonafide_webhooks", httpcaddyfile.After, "request_body")
	httpcaddyfile.RegisterDirectiveOrder("bonafide_ready", httpcaddyfile.After, "request_body")
	// Behind basic_auth and forward_auth, which name its user.
	httpcaddyfile.RegisterDirectiveOrder("bonafide_inspector", httpcaddyfile.Before, "handle")
}

// parseGlobal reads:
//
//	bonafide_webhooks {
//		store badger <dir> | postgres <dsn>
//		retention <duration> | off
//		min_free_disk <size>
//		encryption_key <key> [<older key>...]
//		notify <url> {
//			after <duration>
//		}
//		heartbeat <url> [<interval>]
//	}
func parseGlobal(d *caddyfile.Dispenser, earlier any) (any, error) {
	d.Next()
	if earlier != nil {
		return nil, d.Err("the global bonafide_webhooks block is repeated; join the two")
	}
	if d.NextArg() {
		return nil, d.Err("the global bonafide_webhooks block takes no argument; an endpoint belongs in a site block")
	}
	app := new(module.App)
	err := parseBlock(d, nil, options{
		"store": {arguments: func(args []string) (err error) {
			app.Store, err = parseStore(args)
			return err
		}},
		"retention":      value(&app.Retention, module.ParseRetention),
		"min_free_disk":  value(&app.MinFreeDisk, human.ParseSize),
		"encryption_key": verbatim(&app.EncryptionKey),
		"notify": repeatable(option{block: func() error {
			args := d.RemainingArgs()
			if len(args) != 1 {
				return d.Err("notify takes one URL, best as {env.*}; after goes in a block")
			}
			target := module.Notify{URL: args[0]}
			err := parseBlock(d, nil, options{"after": duration(&target.After)})
			app.Notify = append(app.Notify, target)
			return err
		}}),
		"heartbeat": {arguments: func(args []string) error {
			if len(args) == 0 {
				return usage("a URL, and then optionally an interval such as 1m")
			}
			app.Heartbeat = &module.Heartbeat{URL: args[0]}
			if len(args) == 1 {
				return nil
			}
			if err := duration(&app.Heartbeat.Interval).arguments(args[1:]); err != nil {
				return fmt.Errorf("interval %w", err)
			}
			return nil
		}},
	})
	return httpcaddyfile.App{Name: module.AppName, Value: caddyconfig.JSON(app, nil)}, err
}

// parseStore returns nil for the default store.
func parseStore(args []string) (*module.Store, error) {
	var kind string
	if len(args) > 0 {
		kind = human.Keyword(args[0])
	}
	switch {
	case len(args) == 1 && kind == "badger":
		return nil, nil
	case len(args) == 2 && kind == "badger":
		return &module.Store{Badger: args[1]}, nil
	case len(args) == 2 && (kind == "postgres" || kind == "postgresql"):
		return &module.Store{Postgres: args[1]}, nil
	default:
		return nil, usage("badger <dir>, or postgres <dsn>; put quotes around one that has spaces")
	}
}

// parseMatcher reads a directive's optional matcher. A path is returned as it
// is, for the handler to match: Caddy's path matcher would miss its aliases.
func parseMatcher(h httpcaddyfile.Helper) (path string, matchers caddy.ModuleMap, err error) {
	h.Next()
	if !h.NextArg() {
		return "", nil, nil
	}
	if strings.HasPrefix(h.Val(), "/") {
		path = h.Val()
	} else {
		h.Prev()
		var isMatcher bool
		matchers, isMatcher, err = h.MatcherToken()
		if err != nil {
			return "", nil, h.WrapErr(err)
		}
		if !isMatcher {
			return "", nil, h.Err(`the argument must be a path that starts with "/", or a named matcher; options go in a block`)
		}
	}
	if h.NextArg() {
		return "", nil, h.Err("there is more than one argument; options go in a block")
	}
	return path, matchers, nil
}

// parseWebhooks reads:
//
//	bonafide_webhooks [<matcher>] {
//		name <name>
//		sender <name>
//		fields {
//			type|envelope|external_id|created_at <source>
//		}
//		keep_headers <name>...
//		secret <secret>...
//		secret_file <path>
//		endpoint_id <id>
//		app_secret <secret>...
//		tolerance <duration>
//		max_body <size>
//		timeout <duration>
//		events <pattern>...
//		mode live|test
//		expect_every <duration>
//		deliver <name> [<url>] { ... }
//	}
func parseWebhooks(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	path, matchers, err := parseMatcher(h)
	if err != nil {
		return nil, err
	}
	start := here(h.Dispenser)
	handler := &module.Handler{Path: path}
	if _, err := ingress.NewGuard(path); path != "" && err != nil {
		return nil, h.Errf("the path %v", err)
	}
	o := &handler.Options
	err = parseBlock(h.Dispenser, o.CheckValues, options{
		"name":         text(&o.Name),
		"sender":       text(&o.Sender),
		"fields":       {block: func() error { return parseFields(h.Dispenser, o) }},
		"keep_headers": repeatable(list(&o.KeepHeaders)),
		"secret":       repeatable(verbatim(&o.Secret)),
		"secret_file":  text(&o.SecretFile),
		"endpoint_id":  text(&o.EndpointID),
		"app_secret":   verbatim(&o.AppSecret),
		"tolerance":    duration(&o.Tolerance),
		"max_body":     value(&o.MaxBody, human.ParseSize),
		"timeout":      duration(&o.Timeout),
		"events":       list(&o.Events),
		"mode":         keyword(&o.Mode),
		"expect_every": duration(&o.ExpectEvery),
		"deliver": repeatable(option{block: func() error {
			destination, err := parseDestination(h)
			o.Deliver = append(o.Deliver, destination)
			return err
		}}),
	})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(o.Check(), registerName(h, o, start)); err != nil {
		return nil, start.wrap(err)
	}
	// A site with several addresses may get a copy of the handler for each, and
	// only a name says that those are one endpoint.
	o.Name = cmp.Or(o.Name, module.DefaultName)
	return h.NewRoute(matchers, handler), nil
}

func parseFields(d *caddyfile.Dispenser, o *module.Options) error {
	if d.NextArg() {
		return d.Err("fields takes a block, with lines such as: type event_type")
	}
	return parseBlock(d, o.CheckValues, options{
		"type":        text(&o.Fields.Type),
		"envelope":    text(&o.Fields.Envelope),
		"external_id": text(&o.Fields.ExternalID),
		"created_at":  text(&o.Fields.CreatedAt),
	})
}

type namedEndpoint struct {
	at      position
	unnamed bool
	digest  [sha256.Size]byte
}

func registerName(h httpcaddyfile.Helper, o *module.Options, at position) error {
	key := "bonafide_webhooks " + cmp.Or(o.Name, module.DefaultName)
	this := namedEndpoint{at, o.Name == "", o.Digest()}
	first, taken := h.State[key].(namedEndpoint)
	switch {
	case !taken:
		h.State[key] = this
	case first.at == at && this.unnamed:
		return fmt.Errorf("%w (this line is imported more than once)", module.ErrTwoUnnamed)
	case first.unnamed || this.unnamed:
		return fmt.Errorf("%w (the other is at %s)", module.ErrTwoUnnamed, first.at)
	case first.digest != this.digest:
		return fmt.Errorf("%w (the other is at %s)", module.ErrDisagree, first.at)
	}
	return nil
}

// parseDestination reads:
//
//	deliver <name> [<url>] {
//		events <pattern>...
//		when <CEL expression>
//		header <name> <value>
//		app_secret <secret>...
//		concurrency <n>
//		rate <n>/<duration>
//		timeout <duration>
//		retry_for <duration>
//		ordered
//		route { <directives> }
//	}
func parseDestination(h httpcaddyfile.Helper) (*module.Destination, error) {
	start := here(h.Dispenser)
	args := h.RemainingArgs()
	if len(args) == 0 || len(args) > 2 {
		return nil, h.Err("deliver takes a name and then a URL, as in: deliver app localhost:3000")
	}
	d := &module.Destination{Name: args[0], URL: strings.Join(args[1:], "")}
	if err := d.CheckValues(); err != nil {
		return nil, start.wrap(err)
	}
	err := parseBlock(h.Dispenser, d.CheckValues, options{
		"events":      list(&d.Events),
		"app_secret":  verbatim(&d.AppSecret),
		"concurrency": value(&d.Concurrency, human.ParseCount),
		"rate":        phrase(&d.Rate),
		"timeout":     duration(&d.Timeout),
		"retry_for":   duration(&d.RetryFor),
		"ordered":     flag(&d.Ordered),
		"header":      repeatable(header(&d.Header)),
		"when": {block: func() error {
			var matcher caddyhttp.MatchExpression
			if matcher.UnmarshalCaddyfile(h.NewFromNextSegment()) != nil || matcher.Expr == "" {
				return h.Err("when takes a CEL expression")
			}
			d.When = matcher.Expr
			return nil
		}},
		"route": {block: func() (err error) {
			d.Route, err = parseRoute(h)
			return err
		}},
	})
	if err != nil {
		return nil, err
	}
	return d, start.wrap(d.Check())
}

// parseRoute has Caddy's own route directive read the block, so that handlers
// run in their written order. That takes a block around it, one line out.
func parseRoute(h httpcaddyfile.Helper) (caddyhttp.RouteList, error) {
	segment := h.NextSegment()
	if len(segment) < 4 || segment[1].Text != "{" {
		return nil, h.Err("route takes a block of directives, such as reverse_proxy")
	}
	name, opening, closing := segment[0], segment[1], segment[len(segment)-1]
	name.Line--
	opening.Line = name.Line
	closing.Line++
	tokens := append(append([]caddyfile.Token{name, opening}, segment...), closing)
	handler, err := httpcaddyfile.ParseSegmentAsSubroute(h.WithDispenser(caddyfile.NewDispenser(tokens)))
	if err != nil {
		return nil, err
	}
	return handler.(*caddyhttp.Subroute).Routes, nil
}

// parseInspector reads:
//
//	bonafide_inspector [<matcher>] {
//		user <placeholder>
//		read_only
//	}
func parseInspector(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	path, matchers, err := parseMatcher(h)
	if err != nil {
		return nil, err
	}
	inspector := &module.Inspector{Path: path}
	if err := inspector.Check(); err != nil {
		return nil, h.WrapErr(err)
	}
	err = parseBlock(h.Dispenser, inspector.Check, options{"user": text(&inspector.User), "read_only": flag(&inspector.ReadOnly)})
	return h.NewRoute(matchers, inspector), err
}

// parseReady reads:
//
//	bonafide_ready [<matcher>]
func parseReady(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	h.Next()
	if h.NextArg() || h.NextBlock(0) {
		return nil, h.Err(`bonafide_ready takes only a path that starts with "/", or a named matcher`)
	}
	return new(module.Ready), nil
}
