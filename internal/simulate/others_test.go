package simulate

import (
	"net/http"
	"testing"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
)

func TestGitLabNamesItsHook(t *testing.T) {
	gitlab, _ := sender.Named("gitlab")
	for kind, want := range map[string]string{"push": "Push Hook", "merge_request": "Merge Request Hook", "build": "Job Hook"} {
		e := Event{Type: kind, Header: http.Header{}}
		e.Announce(gitlab)
		if got := e.parcel().Message.Header().Get("X-Gitlab-Event"); got != want {
			t.Errorf("%s: got %q", kind, got)
		}
	}
}
