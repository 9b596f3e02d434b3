package inspector

import (
	"bytes"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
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
		"instant":  instant,
		"capital":  capital,
		"sentence": sentence,
		"actionID": operator.NewActionID,
		"untried":  func() string { return dedup.ExpiredUntried },
		"percent":  human.Percent,
		"link":     eventLink,
	}).ParseFS(files, "templates/layout.html"))
	parsed := map[string]*template.Template{}
	for _, name := range []string{"overview", "events", "event", "envelope", "preview", "action", "activity", "refusals", "error"} {
		parsed[name] = template.Must(template.Must(layout.Clone()).ParseFS(files, "templates/"+name+".html"))
	}
	return parsed
})

// instant is in UTC until the script has put it in the viewer's zone.
func instant(t time.Time) template.HTML {
	t = t.UTC()
	return template.HTML(`<time datetime="` + t.Format(time.RFC3339) + `">` + t.Format(time.DateTime) + " UTC</time>")
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// sentence makes one of an error's message.
func sentence(message string) string {
	if !strings.HasSuffix(message, ".") && !strings.HasSuffix(message, "?") {
		message += "."
	}
	return capital(human.Printable(message))
}

func eventLink(page string, e export.Summary) string {
	return page + "?" + url.Values{"endpoint": {e.Endpoint}, "id": {e.ID}}.Encode()
}

// frame is what the layout shows around a page's Data.
type frame[T any] struct {
	Title, Page, User, Search string
	ReadOnly                  bool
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
	err := templates()[name].Execute(&page, frame[T]{
		Title: title, Page: v.page, User: v.User, Search: v.r.Form.Get("q"), ReadOnly: v.ReadOnly, Data: data,
	})
	if err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w)
}
