package module

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/ingress"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

const defaultMaxBody = 10 << 20

// endpoint is what the handlers of one name share.
type endpoint struct {
	*ingress.Endpoint
	app     *App
	digest  [sha256.Size]byte
	unnamed bool
	sites   []site
	// addresses and routes are those of its destinations.
	addresses []delivery.Address
	routes    []caddyhttp.RouteList
}

func byName(a, b *ingress.Endpoint) int { return cmp.Compare(a.Name, b.Name) }

// The Caddyfile adapter numbers the groups of routes through the whole file.
var routeGroup = regexp.MustCompile(`"group":"group\d+"`)

// Digest is equal for options that agree.
func (o *Options) Digest() [sha256.Size]byte {
	encoded, _ := json.Marshal(o) // they came from JSON or are about to go there
	return sha256.Sum256(routeGroup.ReplaceAll(encoded, nil))
}

// Errors for two handlers that claim one name.
var (
	ErrTwoUnnamed = errors.New("two bonafide_webhooks have no name of their own, so one app's event would be the other's duplicate; " +
		"give each its own name or, for one endpoint in several sites (as from an imported snippet), one name that they share, such as: name default")
	ErrDisagree = errors.New("another bonafide_webhooks has this name and other options; make them agree, or give each its own name")
)

func (a *App) addEndpoint(ctx caddy.Context, o *Options) (*endpoint, error) {
	name := cmp.Or(o.Name, DefaultName)
	digest := o.Digest()
	known := a.endpoints[name]
	switch {
	case known == nil:
	case known.unnamed || o.Name == "":
		return nil, ErrTwoUnnamed
	case known.digest != digest:
		return nil, ErrDisagree
	default:
		return known, nil
	}

	from, err := o.sender()
	if err != nil {
		return nil, err
	}
	e := &endpoint{app: a, digest: digest, unnamed: o.Name == "", Endpoint: &ingress.Endpoint{
		Name: name, Sender: from, Events: o.Events, Mode: event.Mode(o.Mode), ExpectEvery: time.Duration(o.ExpectEvery),
		Tolerance: cmp.Or(time.Duration(o.Tolerance), signature.DefaultTolerance), MaxBody: cmp.Or(o.MaxBody, defaultMaxBody),
	}}
	if err := e.loadSecrets(o); err != nil {
		return nil, err
	}
	destinations := o.Deliver
	if len(destinations) == 0 {
		destinations = []*Destination{{Name: dedup.Site}}
	}
	for _, d := range destinations {
		if err := e.addDestination(ctx, d, o.Timeout); err != nil {
			return nil, fmt.Errorf("destination %q: %w", d.Name, err)
		}
	}
	a.endpoints[name] = e
	a.config.Endpoints = append(a.config.Endpoints, e.Endpoint)
	return e, nil
}

func (e *endpoint) loadSecrets(o *Options) error {
	format := signature.Format{Scheme: e.Sender.Scheme, EndpointID: resolve(o.EndpointID)}
	if o.EndpointID != "" && format.EndpointID == "" {
		return errors.New("endpoint_id is empty; if it names an environment variable, check that it is set")
	}
	fixed, err := resolveSecrets("secret", o.Secret, format.Parse)
	if err != nil {
		return err
	}
	file, err := resolvePath(o.SecretFile)
	if err != nil {
		return fmt.Errorf("secret_file: %w", err)
	}
	e.Secrets, err = signature.NewKeyring(fixed, file, format, e.app.config.Log.With("endpoint", e.Name))
	if err != nil {
		return err
	}
	e.AppSecrets, err = resolveSecrets("app_secret", o.AppSecret, format.ParseSigner)
	return err
}

func (e *endpoint) addDestination(ctx caddy.Context, o *Destination, timeout caddy.Duration) (err error) {
	d := &delivery.Destination{
		Queue: dedup.Queue{Endpoint: e.Name, Destination: o.Name}, Events: o.Events, Ordered: o.Ordered,
		Concurrency: cmp.Or(o.Concurrency, delivery.DefaultConcurrency), RetryFor: cmp.Or(time.Duration(o.RetryFor), delivery.DefaultRetryFor),
	}
	d.Timeout = cmp.Or(time.Duration(cmp.Or(o.Timeout, timeout)), delivery.DefaultTimeout)
	d.Locate = func(m *dedup.Message) (string, string) { return e.locate(m, o.Name == dedup.Site) }
	d.Rate, err = delivery.ParseRate(o.Rate)
	if err != nil {
		return err
	}
	e.Destinations = append(e.Destinations, d)
	return errors.Join(e.chooseSecrets(d, o), e.chooseSender(ctx, d, o), e.compileWhen(ctx, d, o.When))
}

func (e *endpoint) chooseSecrets(d *delivery.Destination, o *Destination) error {
	own, err := resolveSecrets("app_secret", o.AppSecret, signature.Format{Scheme: e.Sender.Scheme}.ParseSigner)
	if err != nil {
		return err
	}
	if len(own) == 0 {
		own = e.AppSecrets
	}
	if len(own) > 0 {
		d.OwnSecret = true
		d.Secrets = func(time.Time) []signature.Secret { return own }
		return nil
	}
	d.Secrets = e.Secrets.InForce
	secrets, _ := e.Secrets.All()
	hasPublicKey := slices.ContainsFunc(secrets, func(s signature.Secret) bool { return !s.CanSign() })
	if hasPublicKey && o.Name != dedup.Site {
		return errors.New("a public key cannot sign for the app; add app_secret with a whsec_ secret that the app verifies")
	}
	return nil
}

func (e *endpoint) chooseSender(ctx caddy.Context, d *delivery.Destination, o *Destination) error {
	switch {
	case o.Name == dedup.Site:
		d.Sender = siteSender{e}
		d.Address = "the site's own routes"
	case o.URL == "":
		if err := o.Route.Provision(ctx); err != nil {
			return err
		}
		e.routes = append(e.routes, o.Route)
		d.Sender = routeSender{e, o.Route.Compile(unanswered)}
		d.Address = "route"
	default:
		client, address, err := o.newClient(d.Concurrency)
		if err != nil {
			return err
		}
		e.addresses = append(e.addresses, address)
		d.Sender = client
		d.Address = address.String()
	}
	return nil
}
