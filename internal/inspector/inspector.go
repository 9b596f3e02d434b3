// Package inspector is the gateway's web page. Every link in it is relative, so
// it works under any path prefix.
package inspector

import (
	"embed"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/api"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

//go:embed assets templates
var files embed.FS

const closedMessage = `The inspector shows contracts, so it opens only to a user whom Caddy has authenticated.

Add basic_auth for its path (make the hash with: caddy hash-password):

	basic_auth /inspector* {
		admin <hash>
	}
	bonafide_inspector /inspector

Or name a header that forward_auth copies, and have forward_auth cover this whole path.
A header from anywhere else counts only if the peer is in trusted_proxies:

	bonafide_inspector /inspector {
		user {http.request.header.Remote-User}
	}
`

var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"X-Frame-Options":              "DENY",
}

// pageHeader tells the script the inspector's answers from those of a login or a proxy.
const pageHeader = "Bonafide-Inspector"

type route struct {
	serve func(*visit) error
	// kind is set for an action, which takes only POST.
	kind operator.Kind
	// searches is true for a page that takes POST as well as GET, to keep search text out of its URL.
	searches bool
	// storeless is true if it works while the store is away, when it matters most.
	storeless bool
}

var routes = map[string]route{
	"":         {serve: (*visit).overview, storeless: true},
	"refusals": {serve: (*visit).refusals, storeless: true},
	"ping":     {serve: (*visit).ping, storeless: true},
	"events":   {serve: (*visit).list, searches: true},
	"failed":   {serve: (*visit).list, searches: true},
	"preview":  {serve: (*visit).preview, searches: true},
	"event":    {serve: (*visit).event},
	"download": {serve: (*visit).download},
	"envelope": {serve: (*visit).envelope},
	"activity": {serve: (*visit).activity},
	"action":   {serve: (*visit).action},
	"replay":   {serve: (*visit).replay, kind: operator.Replayed},
	"cancel":   {serve: (*visit).cancel, kind: operator.Cancelled},
	"discard":  {serve: (*visit).discard, kind: operator.Discarded},
	"erase":    {serve: (*visit).erase, kind: operator.Erased},
	"pause":    {serve: func(v *visit) error { return v.pause(true) }, kind: operator.Paused},
	"resume":   {serve: func(v *visit) error { return v.pause(false) }, kind: operator.Resumed},
}

// visit is one request for a page or an action.
type visit struct {
	*api.Server
	w        http.ResponseWriter
	r        *http.Request
	page     string
	operator *operator.Operator
}

// Serve answers a request to the inspector. rest is its path below the prefix,
// and original is the path that the browser asked for.
func Serve(w http.ResponseWriter, r *http.Request, server *api.Server, rest, original string) {
	for name, value := range securityHeaders {
		w.Header().Set(name, value)
	}
	folder, name := path.Split(rest)
	if name == "" && !strings.HasSuffix(original, "/") {
		enterFolder(w, original)
		return
	}
	if server.User == "" {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, closedMessage)
		return
	}
	if new(http.CrossOriginProtection).Check(r) != nil {
		http.Error(w, "Requests from other sites cannot act here.", http.StatusForbidden)
		return
	}
	_, notAsset := files.Open("assets/" + name)
	switch {
	case folder == "/api/":
		server.ServeHTTP(w, r)
	case folder != "/" && rest != "":
		// Were a page served in any folder, a login for one folder would open them all.
		http.NotFound(w, r)
	case name != "" && notAsset == nil:
		http.ServeFileFS(w, r, files, "assets/"+name)
	default:
		w.Header().Set(pageHeader, "1")
		v := &visit{Server: server, w: w, r: r, page: name}
		if err := v.serve(); err != nil {
			failure := api.AsError(err)
			render(v, failure.Status, "error", http.StatusText(failure.Status), failure.Message)
		}
	}
}

// enterFolder adds the final slash that relative links need.
func enterFolder(w http.ResponseWriter, original string) {
	seeOther(w, "./"+url.PathEscape(path.Base(original))+"/")
}

// seeOther keeps the location relative; [http.Redirect] would resolve it against a stripped path.
func seeOther(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

func (v *visit) serve() (err error) {
	route, found := routes[v.page]
	acts := route.kind != ""
	switch {
	case !found:
		return &api.Error{Status: http.StatusNotFound, Message: "There is no such page."}
	case acts != (v.r.Method == http.MethodPost) && !route.searches:
		return &api.Error{Status: http.StatusMethodNotAllowed, Message: "Pages are read with GET, and actions are sent with POST."}
	}
	if err := v.r.ParseForm(); err != nil {
		return badInput(err)
	}
	if !route.storeless {
		v.operator, err = operator.New(v.r.Context(), v.Gateway, v.User)
	}
	if v.ReadOnly && (acts || v.page == "preview") {
		return v.refuseReadOnly(route.kind)
	}
	if err != nil {
		return err
	}
	return route.serve(v)
}

// refuseReadOnly records what was tried, unless that was only a preview or the store is away.
func (v *visit) refuseReadOnly(kind operator.Kind) error {
	if kind != "" && v.operator != nil {
		s, err := v.selected("action", "undelivered")
		if err != nil {
			s = search.Selection{}
		}
		v.operator.Refuse(v.lasting(), kind, s, "the inspector is read-only")
	}
	return &api.Error{Status: http.StatusForbidden, Message: "This inspector is read-only."}
}

// ping lets a page that is not live learn whether the gateway and the login still answer.
func (v *visit) ping() error {
	v.w.WriteHeader(http.StatusNoContent)
	return nil
}

func badInput(err error) error {
	return &api.Error{Status: http.StatusBadRequest, Message: err.Error()}
}
