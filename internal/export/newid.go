package export

import (
	"cmp"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
)

// ChangeID gives the event another id, in its body too if that repeats the old one.
func (r *Record) ChangeID(id string) error {
	old := r.ID
	r.ID = id
	body := r.Request.Body()
	plain := event.Plain(body)
	scheme, _ := r.Request.scheme() // ParseRecord has checked it
	path := cmp.Or(sender.Of(scheme).IDPath, "id")
	if gjson.GetBytes(plain, path).Str != old {
		return nil
	}
	changed, err := sjson.SetBytes(plain, path, id)
	if err != nil {
		return err
	}
	if event.Gzipped(body) {
		changed = event.Gzip(changed)
	}
	r.Request.setBody(changed)
	return nil
}
