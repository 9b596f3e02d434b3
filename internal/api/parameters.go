package api

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// flags are the parameters that are true or false.
var flags = []string{"all", "dry_run", "follow", "bodies", "redact", "skip_missing", "merge", "progress"}

// selecting are the parameters of every route that takes a selection, beside the selection's own.
var selecting = []string{"before", "progress"}

// parse reads a call's parameters, and refuses any that would have no effect:
// a filter or a dry_run that is lost widens what an action does.
func (c *call) parse(route route) (err error) {
	c.form, err = c.readForm(route)
	if err != nil {
		return badRequest("%v", err)
	}
	for name, values := range c.form {
		if err := route.checkParameter(name, values); err != nil {
			return err
		}
	}
	if err := c.checkCombination(); err != nil || !route.selects {
		return err
	}
	return c.parseSelection(route)
}

// parseSelection takes the first value of each of the route's lists.
func (c *call) parseSelection(route route) (err error) {
	values := maps.Clone(c.form)
	for _, name := range route.lists {
		values[name] = values[name][:min(1, len(values[name]))]
	}
	selection, err := search.ParseSelection(values, time.Now().UTC())
	if route.kind == operator.Erased {
		err = cmp.Or(err, search.CheckAge(values))
	}
	if err != nil {
		return badRequest("%v", err)
	}
	c.selection = selection
	if route.kind == operator.Replayed {
		selection.Destination = "" // it says where to send them, which is not to choose them
	}
	if route.acts && selection.Everything() && !c.flag("all") {
		return badRequest("select some events, or set all=true")
	}
	c.selection.Before, err = Bound(c.form, "before")
	return err
}

// Bound is [search.ParseBound] with the error of a bad request.
func Bound(form url.Values, name string) (uint64, error) {
	seq, err := search.ParseBound(form, name)
	if err != nil {
		return 0, badRequest("%v", err)
	}
	return seq, nil
}

func (c *call) readForm(route route) (url.Values, error) {
	if route.uploads {
		return url.ParseQuery(c.r.URL.RawQuery)
	}
	if err := c.r.ParseForm(); err != nil {
		return nil, err
	}
	if unread, _ := io.CopyN(io.Discard, c.r.Body, 1); unread > 0 {
		return nil, errors.New("the body is not a posted form; put parameters in the query, or post them as application/x-www-form-urlencoded")
	}
	return c.r.Form, nil
}

func (r route) checkParameter(name string, values []string) error {
	own := slices.Contains(r.parameters, name) || (r.selects && slices.Contains(selecting, name))
	switch {
	case own && len(values) > 1:
		return badRequest("parameter %q is given twice, and takes one value", name)
	case !own && !slices.Contains(r.lists, name) && (!r.selects || !slices.Contains(search.Parameters, name)):
		return r.unknownParameter(name)
	case slices.ContainsFunc(values, search.Blank):
		return badRequest("parameter %q is empty", name)
	}
	if _, err := strconv.ParseBool(values[0]); err != nil && slices.Contains(flags, name) {
		return badRequest("parameter %q must be true or false", name)
	}
	return nil
}

func (r route) unknownParameter(name string) error {
	known := slices.Concat(r.parameters, r.lists)
	if r.selects {
		known = slices.Concat(known, selecting, search.Parameters)
	}
	if meant, near := human.Nearest(name, known); near {
		return badRequest("unknown parameter %q; did you mean %q?", name, meant)
	}
	return badRequest("unknown parameter %q", name)
}

func (c *call) checkCombination() error {
	query := c.r.URL.Query()
	switch {
	case query.Has("where") || query.Has("contains"):
		return badRequest("post where and contains in a form body, since a URL is logged")
	case c.flag("redact") && !c.flag("bodies"):
		return badRequest("redact needs bodies=true")
	case c.form.Has("keep") && !c.flag("redact"):
		return badRequest("keep needs redact=true")
	case c.flag("all") && c.form.Has("id"):
		return badRequest("all has no effect with id; leave out one of them")
	case c.flag("follow") && c.form.Has("before"):
		return badRequest("before has no effect with follow; leave out one of them")
	case c.flag("follow") && c.form.Has("after") && c.form.Has("limit"):
		return badRequest("with after and follow, a limit would skip events; leave it out")
	}
	return nil
}
