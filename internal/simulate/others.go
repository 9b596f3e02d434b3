package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/sjson"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
)

// skeletons are the least that each provider's SDK takes for an event, before its id and type.
var skeletons = map[string]struct {
	body   string
	header http.Header
}{
	"anthropic": {body: `{"type":"event"}`},
	"stripe":    {body: `{"object":"event","livemode":false,"data":{"object":{}}}`},
	"shopify":   {header: http.Header{"X-Shopify-Shop-Domain": {"example.myshopify.com"}, "X-Shopify-Api-Version": {"unstable"}}},
	"slack":     {body: `{"type":"event_callback"}`},
	"paddle":    {body: `{"data":{}}`},
	"polar":     {body: `{"data":{}}`},
}

// EventOf makes one event as a sender would, with a new id if id is empty. Only Bona Fide's are filled in.
func (m Maker) EventOf(from sender.Sender, eventType, id string, now time.Time) (e Event, err error) {
	id = cmp.Or(id, fmt.Sprint("evt_", m.Random.Uint64()))
	if from.Name == sender.Standard.Name {
		e, err = m.Event(eventType, now)
		e.ID = id
		return e, cmp.Or(err, e.set("id", id))
	}
	skeleton := skeletons[from.Name]
	e = Event{
		ID: id, Scheme: from.Scheme, Path: "/hooks/" + from.Name,
		Body: []byte(cmp.Or(skeleton.body, "{}")), Header: http.Header{},
	}
	maps.Copy(e.Header, skeleton.header)
	return e, cmp.Or(e.set(event.Source(from.IDPath), id), e.set(from.Fields.Type, eventType))
}

// gitlabHooks are the names that do not follow from their object_kind.
var gitlabHooks = map[string]string{"build": "job", "work_item": "issue", "access_token": "resource_access_token"}

// Announce adds the header in which a sender repeats the event's type. GitLab's SDKs go by it.
func (e *Event) Announce(from sender.Sender) {
	if from.Name != "gitlab" || e.Type == "" {
		return
	}
	words := strings.ReplaceAll(cmp.Or(gitlabHooks[e.Type], e.Type), "_", " ")
	e.Header.Set("X-Gitlab-Event", cases.Title(language.English).String(words)+" Hook")
}

func (e *Event) set(source event.Source, value string) (err error) {
	if name, is := source.Header(); is {
		e.Header.Set(name, value)
	} else if source != "" {
		e.Body, err = sjson.SetBytes(e.Body, string(source), value)
	}
	return err
}
