package human

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"id", "type", "recipient.sent", "recipient.signed", "envelope.completed"}
	for text, want := range map[string]string{
		"envelope.complete": "envelope.completed", "ENVELOPE.COMPLETED": "envelope.completed", "envelop_completed": "envelope.completed",
		"recipient.singed": "recipient.signed", "recipient.send": "recipient.sent", "tpye": "type", "ID": "id",
		"type": "", "tone": "", "invoice.paid": "", "חתימה": "", "": "",
	} {
		got, found := Nearest(text, known)
		if got != want || found != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, found, want)
		}
	}
}
