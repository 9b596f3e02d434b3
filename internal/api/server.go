// Package api is the HTTP interface to a gateway, and its client. Caddy's admin
// endpoint, the inspector and commands on a stopped store all serve this one.
// docs/api.md describes it.
package api

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// versionHeader tells this API's replies from those of a login page or of the app.
const versionHeader = "Bonafide-Api"

// Server serves a gateway's API under any prefix: the last segment of the path names the route.
type Server struct {
	Gateway *gateway.Gateway
	// User is who is calling, for the activity.
	User     string
	ReadOnly bool
	// Stopping, if not nil, reports that streams should end so that a server can stop.
	Stopping func() bool
}

type route struct {
	serve func(*call) error
	// acts is true if the route changes something; it then takes only POST.
	acts bool
	// kind is set if the activity records it. A read-only server then refuses it.
	kind operator.Kind
	// uploads is true if the body is a file and not a form.
	uploads bool
	// storeless is true if it works while the store is away.
	storeless bool
	selects   bool
	// parameters take one value, and lists any number.
	parameters, lists []string
}

var routes = map[string]route{
	"status":   {serve: (*call).status, storeless: true, parameters: []string{"endpoint"}},
	"ready":    {serve: (*call).ready, storeless: true},
	"notify":   {serve: (*call).notify, acts: true, storeless: true},
	"events":   {serve: (*call).events, selects: true, parameters: []string{"after", "follow", "bodies", "redact", "skip_missing"}, lists: []string{"keep"}},
	"count":    {serve: (*call).count, selects: true},
	"failures": {serve: (*call).failures, selects: true},
	"activity": {serve: (*call).activity, parameters: []string{"limit"}},
	"action":   {serve: (*call).action, parameters: []string{"id"}},
	"backup":   {serve: (*call).backup, kind: operator.BackedUp},
	"replay":   {serve: (*call).replay, kind: operator.Replayed, acts: true, selects: true, parameters: []string{"all", "dry_run", "wait"}},
	"cancel":   {serve: (*call).cancel, kind: operator.Cancelled, acts: true, parameters: []string{"id"}},
	"discard":  {serve: (*call).discard, kind: operator.Discarded, acts: true, selects: true, parameters: []string{"all"}},
	"pause":    {serve: (*call).pause, kind: operator.Paused, acts: true, parameters: []string{"name", "all", "endpoint"}},
	"resume":   {serve: (*call).resume, kind: operator.Resumed, acts: true, parameters: []string{"name", "all", "endpoint"}},
	"erase":    {serve: (*call).erase, kind: operator.Erased, acts: true, selects: true, parameters: []string{"all", "dry_run", "digest"}, lists: []string{"envelope", "external_id"}},
	"restore":  {serve: (*call).restore, kind: operator.Restored, acts: true, uploads: true, parameters: []string{"merge"}},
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
	if errors.Is(err, operator.ErrChanged) {
		status = http.StatusConflict
	}
	return &Error{Status: status, Message: err.Error()}
}

// call is one request.
type call struct {
	*Server
	w         http.ResponseWriter
	r         *http.Request
	form      url.Values
	selection search.Selection
	operator  *operator.Operator // nil on a storeless route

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
	}
	var refusal error
	if c.ReadOnly && (route.acts || route.kind != "") {
		refusal = &Error{Status: http.StatusForbidden, Message: "this inspector is read_only; use the admin endpoint"}
	} else {
		refusal = c.parse(route)
	}
	if !route.storeless {
		c.operator, err = operator.New(c.r.Context(), c.Gateway, c.User)
	}
	if refusal != nil && c.operator != nil && route.kind != "" {
		c.recordRefusal(route.kind)
	}
	if err := cmp.Or(refusal, err); err != nil {
		return err
	}
	if c.flag("progress") {
		c.operator.Progress = c.sendProgress
	}
	return route.serve(c)
}

// recordRefusal does not quote the error, which may quote the request.
func (c *call) recordRefusal(kind operator.Kind) {
	reason := "its parameters are wrong"
	if c.ReadOnly {
		reason = "the inspector is read-only"
	}
	c.operator.Refuse(c.r.Context(), kind, c.selection, reason)
}

// progressLine comes before or among the lines of a reply, if the caller asks.
type progressLine struct {
	Progress operator.Progress `json:"progress"`
}

func (c *call) sendProgress(progress operator.Progress) error {
	c.w.Header().Set("Content-Type", linesType)
	return cmp.Or(c.send(progressLine{progress}), c.flush(true))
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
