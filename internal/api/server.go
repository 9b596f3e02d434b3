// Package api is the HTTP interface to a gateway, and its client. Caddy's admin
// endpoint, the inspector and commands on a stopped store all serve this one.
// docs/api.md describes it.
package api

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// versionHeader tells this API's replies from those of a login page or of the app.
const versionHeader = "Bonafide-Api"

// Server serves a gateway's API under any prefix: the last segment of the path names the route.
type Server struct {
	Gateway *gateway.Gateway
	// User is who is calling, for the log of actions.
	User     string
	ReadOnly bool
	// Stopping, if not nil, reports that streams should end so that a server can stop.
	Stopping func() bool
}

type route struct {
	serve func(*call) error
	// acts is true if the route changes something; it then takes only POST.
	acts bool
	// privileged is true if a read-only server refuses it all the same.
	privileged bool
	// uploads is true if the body is a file and not a form.
	uploads bool
	// storeless is true if it works while the store is away.
	storeless bool
	selects   bool
	// parameters take one value, and lists any number.
	parameters, lists []string
}

var routes = map[string]route{
	"status":  {serve: (*call).status, storeless: true},
	"ready":   {serve: (*call).ready, storeless: true},
	"notify":  {serve: (*call).notify, acts: true, storeless: true},
	"events":  {serve: (*call).events, selects: true, parameters: []string{"after", "before", "follow", "bodies", "redact", "skip_missing"}},
	"count":   {serve: (*call).count, selects: true},
	"backup":  {serve: (*call).backup, privileged: true},
	"replay":  {serve: (*call).replay, acts: true, selects: true, parameters: []string{"all", "destination", "dry_run", "wait"}},
	"discard": {serve: (*call).discard, acts: true, selects: true, parameters: []string{"all", "destination"}},
	"pause":   {serve: func(c *call) error { return c.pause(true) }, acts: true, parameters: []string{"name"}},
	"resume":  {serve: func(c *call) error { return c.pause(false) }, acts: true, parameters: []string{"name"}},
	"erase":   {serve: (*call).erase, acts: true, parameters: []string{"endpoint", "dry_run"}, lists: []string{"envelope", "external_id"}},
	"restore": {serve: (*call).restore, acts: true, uploads: true, parameters: []string{"merge"}},
}

// Error is a failed call.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func badRequest(format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

// AsError gives any error of a call its status.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	status := http.StatusServiceUnavailable
	if _, ok := errors.AsType[*gateway.NotFoundError](err); ok {
		status = http.StatusNotFound
	}
	return &Error{Status: status, Message: err.Error()}
}

// call is one request.
type call struct {
	*Server
	w         http.ResponseWriter
	r         *http.Request
	form      url.Values
	selection replay.Selection
	ledger    *dedup.Ledger

	out     *bufio.Writer // nil until the reply starts
	encoder *json.Encoder
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{Server: s, w: w, r: r}
	w.Header().Set(versionHeader, "1")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	if err := c.serve(); err != nil {
		// Once a stream has begun, its last line is all that can tell of a failure.
		failure := AsError(err)
		if c.out == nil {
			w.WriteHeader(failure.Status)
		}
		_ = c.send(failure)
	}
	_ = c.flush(false) // the caller has gone
}

func (c *call) serve() (err error) {
	name := path.Base(c.r.URL.Path)
	route, found := routes[name]
	switch {
	case !found:
		return &Error{Status: http.StatusNotFound, Message: "no such route; is this command from a newer build than the gateway?"}
	case c.r.Method != http.MethodPost && (route.acts || c.r.Method != http.MethodGet):
		return &Error{Status: http.StatusMethodNotAllowed, Message: "use POST"}
	case (route.acts || route.privileged) && c.ReadOnly:
		return &Error{Status: http.StatusForbidden, Message: "this inspector is read_only; use the admin endpoint"}
	}
	if err := c.parse(route); err != nil {
		return err
	}
	if !route.storeless {
		if c.ledger, err = c.Gateway.Ledger(c.r.Context()); err != nil {
			return err
		}
	}
	if route.acts && !c.flag("dry_run") {
		c.LogAction(name, c.form)
	}
	return route.serve(c)
}

// LogAction notes who did what.
func (s *Server) LogAction(name string, form url.Values) {
	logged := url.Values{}
	for parameter, values := range form {
		if logged[parameter] = values[:min(len(values), 10)]; parameter == "external_id" {
			logged.Set(parameter, "hidden") // personal data, which erasure could not reach here
		}
	}
	s.Gateway.Monitor.Log().Info("operator action", "action", name, "user", s.User, "parameters", logged.Encode())
}

func (c *call) flag(name string) bool {
	value, _ := strconv.ParseBool(c.form.Get(name)) // false if it is absent
	return value
}

// send writes one line of the reply.
func (c *call) send(line any) error {
	if c.out == nil {
		c.out = bufio.NewWriterSize(c.w, 64<<10)
		c.encoder = json.NewEncoder(c.out)
		c.encoder.SetEscapeHTML(false)
	}
	return c.encoder.Encode(line)
}

func (c *call) flush(toClient bool) error {
	if c.out == nil {
		return nil
	}
	if err := c.out.Flush(); err != nil || !toClient {
		return err
	}
	return http.NewResponseController(c.w).Flush()
}

// query returns the query of the call's selection. Naming an id that is not stored is an error.
func (c *call) query(before uint64) (dedup.Query, error) {
	ctx := c.r.Context()
	if ids := c.selection.IDs; len(ids) > 0 && !c.flag("skip_missing") {
		stored := map[string]bool{}
		err := c.ledger.Each(ctx, replay.Selection{IDs: ids, Endpoint: c.selection.Endpoint}.Filter(c.ledger), func(e *dedup.Event) error {
			stored[e.ID] = true
			return nil
		})
		if err != nil {
			return dedup.Query{}, err
		}
		if i := slices.IndexFunc(ids, func(id string) bool { return !stored[id] }); i >= 0 {
			return dedup.Query{}, &gateway.NotFoundError{Message: fmt.Sprintf("no stored event has the id %q; caddy bonafide events lists them", ids[i])}
		}
	}
	return c.selection.Query(ctx, c.ledger, before)
}
