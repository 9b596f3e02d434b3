package inspector

import (
	"bytes"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// Templates are parsed at first use, so that a Caddy without an inspector pays nothing.
var templates = sync.OnceValue(func() map[string]*template.Template {
	layout := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"text":     human.Printable,
		"count":    human.Count,
		"duration": human.Duration,
		"number":   func(n int) string { return humanize.Comma(int64(n)) },
		"bytes":    func(n int64) string { return humanize.IBytes(uint64(n)) },
		"size":     func(n int) string { return humanize.IBytes(uint64(n)) },
		"age":      func(t time.Time) string { return human.Duration(max(time.Second, time.Since(t))) },
		"instant":  func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"percent":  human.Percent,
		"states":   func() []dedup.State { return dedup.States },
		"advice":   splitAdvice,
		"link":     eventLink,
		"actionID": operator.NewActionID,
	}).ParseFS(files, "templates/layout.html"))
	parsed := map[string]*template.Template{}
	for _, name := range []string{"overview", "events", "event", "envelope", "failed", "preview", "refusals", "error"} {
		parsed[name] = template.Must(template.Must(layout.Clone()).ParseFS(files, "templates/"+name+".html"))
	}
	return parsed
})

func eventLink(page string, e replay.Summary) string {
	return page + "?" + url.Values{"endpoint": {e.Endpoint}, "id": {e.ID}}.Encode()
}

// advice is a warning, with the command that ends it set apart.
type advice struct{ Words, Command string }

func splitAdvice(warning string) advice {
	if words, command, found := strings.Cut(warning, ": caddy "); found {
		return advice{words + ": ", "caddy " + command}
	}
	return advice{Words: warning}
}

// frame is what the layout shows around a page's Data.
type frame[T any] struct {
	Title, Page, User, Search string
	ReadOnly                  bool
	Notice                    string
	Data                      T
}

func show[T any](v *visit, title string, data T) error {
	name := v.page
	if name == "" {
		name = "overview"
	}
	render(v, http.StatusOK, name, title, data)
	return nil
}

func render[T any](v *visit, status int, name, title string, data T) {
	var page bytes.Buffer
	query := v.r.URL.Query()
	err := templates()[name].Execute(&page, frame[T]{
		Title: title, Page: name, User: v.User, Search: query.Get("q"), ReadOnly: v.ReadOnly, Notice: notice(query), Data: data,
	})
	if err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w)
}

// notice tells what a replay did. It is made from numbers alone, so no link can put words on the page.
func notice(query url.Values) (text string) {
	for _, part := range []struct{ outcome, words string }{
		{replay.OutcomeDelivered, "delivered"}, {replay.OutcomeQueued, "queued"},
		{replay.OutcomeRetrying, "not taken, and will be retried"}, {replay.OutcomeFailed, "failed"},
		{replay.OutcomeSkipped, "skipped, having no payload or no destination"},
	} {
		if n, _ := strconv.Atoi(query.Get(part.outcome)); n > 0 {
			text += fmt.Sprintf(" %s %s.", humanize.Comma(int64(n)), part.words)
		}
	}
	if text == "" {
		return ""
	}
	return "Replay:" + text
}
