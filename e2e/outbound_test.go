package e2e

import (
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

func TestDeliveriesGoThroughTheProxyToTheDestination(t *testing.T) {
	t.Parallel()
	proxy, local := startApp(t, "sender"), startApp(t, "sender")
	_, port, err := net.SplitHostPort(local.address)
	must(t, err)
	site := hook("deliver far app.invalid:3000", "deliver near app.localhost:"+port)
	n := start(t, "", site, "HTTP_PROXY=http://"+proxy.address, "NO_PROXY=", "no_proxy=")
	n.expect("202 accepted", webhook{id: "evt_1"})
	n.awaitState("evt_1", "delivered")
	equal(t, "what the proxy was asked for", proxy.await("evt_1", 1).RequestURI, "http://app.invalid:3000"+hookPath)
	equal(t, "what the local app was asked for", local.await("evt_1", 1).RequestURI, hookPath)
}

func TestCommandsTrustALocalAuthority(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(newApp(t, "sender"))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "root.crt")
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	write(t, authority, "\ufeff"+strings.ReplaceAll(certificate, "\n", "\r\n"))
	n := newNode(t, "BONA_FIDE_WEBHOOK_SECRET="+secret("sender"))
	contains(t, "send without it", n.fails("send envelope.completed --to", server.URL), "certificate")
	contains(t, "send with it", n.cli("send envelope.completed --to", server.URL, "--to-ca", authority), "204")
}

func TestSimulateFailsAnAppThatTakesForgeries(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	n := start(t, "", hook()+"respond 204", "BONA_FIDE_WEBHOOK_SECRET="+secret("sender"))
	contains(t, "a trusting app", n.fails("simulate voided --to", server.URL), "took a forged request", "took a stale request")
	n.cli("simulate voided --forgeries=false --to", server.URL)
	n.cli("simulate voided --to", n.Address)
	equal(t, "kinds of refusal at the gateway", len(n.status().Refusals), 2)
}
