package ingress

import (
	"io"
	"net/http"
	"net/url"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
)

// answerChallenge answers a sender that asks whether this is its endpoint. A
// request that is also signed goes on as a delivery, since a 2xx would say that it is stored.
func (x *Exchange) answerChallenge(now time.Time) (answered bool, err error) {
	challenge := x.Request.Header["Webhook-Challenge"]
	if len(challenge) == 0 || challenge[0] == "" || !x.Endpoint.Sender.Scheme.IsStandard() {
		return false, nil
	}
	response, err := signature.AnswerChallenge(x.Endpoint.Secrets.InForce(now), challenge[0])
	if err != nil || response == "" {
		return false, err
	}
	x.Writer.Header().Set(standardwebhooks.HeaderWebhookChallengeResponse, response)
	if _, signed := signature.SchemeOf(x.Request.Header); signed {
		return false, nil
	}
	x.answer(http.StatusNoContent, monitor.Challenge, "")
	return true, nil
}

// maxProbeBytes is far more than a probe's one field and token.
const maxProbeBytes = 1 << 10

// answerProbe answers a sender's unsigned check of the certificate. Nothing of it is stored or forwarded.
// It may use up the body of another unsigned request, which will be refused.
func (rc *Receiver) answerProbe(x *Exchange) (answered bool) {
	r := x.Request
	field := x.Endpoint.Sender.ProbeField
	if field == "" || r.ContentLength > maxProbeBytes {
		return false
	}
	if _, signed := signature.SchemeOf(r.Header); signed {
		return false
	}
	body, release, err := rc.uploads.read(x.Writer, r, maxProbeBytes)
	defer release()
	if err != nil {
		return false
	}
	form, err := url.ParseQuery(string(body))
	if err != nil || form.Get(field) != "1" {
		return false
	}
	x.answer(http.StatusOK, monitor.Challenge, "")
	return true
}

// answerHandshake is answerChallenge for a sender that asks in a signed body.
func (x *Exchange) answerHandshake(verified []byte) (answered bool) {
	challenge, asked := x.Endpoint.Sender.Handshake(verified)
	if !asked {
		return false
	}
	x.Writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
	x.answer(http.StatusOK, monitor.Challenge, "")
	_, _ = io.WriteString(x.Writer, challenge) // a sender that has gone will ask again
	return true
}
