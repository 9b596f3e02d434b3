package e2e

import (
	"bufio"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

// The loopback addresses that are inside and outside the recipes' allow lists.
const allowedIP, outsiderIP = "127.0.0.2", "127.0.0.3"

// recipeSite returns the directives of a documented site, for an app.
func recipeSite(t *testing.T, page, heading string, a *app) string {
	_, site, _ := strings.Cut(recipe(t, page, heading), "{\n")
	return strings.NewReplacer("localhost:3000", a.address, "192.0.2.0/24", allowedIP, "BONA_FIDE_WEBHOOK_SECRET", "SECRET").
		Replace(strings.TrimSuffix(site, "}\n"))
}

func (n *node) tryFrom(ip string, w webhook) string {
	n.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	conn, err := dialer.Dial("tcp", n.Address)
	must(n.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, w.text(n.Address))
	must(n.t, err)
	r, err := readReply(http.ReadResponse(bufio.NewReader(conn), nil))
	must(n.t, err)
	return r.String()
}

func cheapPasswordHash(t *testing.T) string {
	hash, err := bcrypt.GenerateFromPassword([]byte("password"), bcrypt.MinCost)
	must(t, err)
	return string(hash)
}

func TestAllowListRecipes(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", recipeSite(t, "security.md", "For the inbox", a), "INSPECTOR_PASSWORD_HASH="+cheapPasswordHash(t))
	equal(t, "an outsider at the inbox", n.tryFrom(outsiderIP, webhook{id: "outsider"}), "403")
	equal(t, "the sender at the inbox", n.tryFrom(allowedIP, webhook{id: "a"}), "202 accepted")
	n.awaitState("a", "delivered")

	n.reload("", recipeSite(t, "security.md", "For pass-through", a))
	equal(t, "an outsider passing through", n.tryFrom(outsiderIP, webhook{id: "outsider"}), "403")
	equal(t, "the sender passing through", n.tryFrom(allowedIP, webhook{id: "b"}), "204 delivered")
	n.cli("replay b")
	equal(t, "the replay", a.await("b", 2).Header.Get("Bonafide-Replay"), "true")
	equal(t, "the outsider's events", len(a.seen("outsider"))+len(n.events("id=outsider")), 0)

	n.reload("", recipeSite(t, "security.md", "For the inspector", a))
	page := webhook{id: "page", method: "GET", target: "/inspector/events"}
	equal(t, "an insider with no login", n.tryFrom(allowedIP, page), "401")
	page.headers = []string{"Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("admin:password"))}
	equal(t, "an insider", n.tryFrom(allowedIP, page), "200")
	equal(t, "an outsider with a login", n.tryFrom(outsiderIP, page), "403")
	equal(t, "an outsider at the app", n.tryFrom(outsiderIP, webhook{id: "page", target: "/about"}), "204")

	n.reload("", block("handle /inspector*", recipeSite(t, "security.md", "For the inspector", a))+block("handle", a.proxy()))
	equal(t, "an insider, beside a catch-all handle", n.tryFrom(allowedIP, page), "200")
	equal(t, "an outsider, beside a catch-all handle", n.tryFrom(outsiderIP, page), "403")
}

func TestTheInboxSkipsRewrites(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	rewrite := "rewrite " + hookPath + " /rewritten\n"
	n := start(t, "", rewrite+hook(a.deliver("app")))
	n.expect("202 accepted", webhook{id: "a"})
	equal(t, "the path", a.await("a", 1).RequestURI, hookPath)

	n.reload("", rewrite+recipeSite(t, "configuration.md", "The inbox skips the site's rewrites", a))
	n.expect("202 accepted", webhook{id: "b"})
	equal(t, "the recipe's path", a.await("b", 1).RequestURI, "/internal/webhook")
}

func TestCaddysOwnRefusalIsNotBlamedOnTheApp(t *testing.T) {
	t.Parallel()
	a := newApp(t, "sender")
	n := start(t, "", hook()+a.proxy())
	contains(t, "the answer with the app down", n.expect("502 failed", webhook{id: "down"}).body, "the app gave no answer")
	for status, site := range map[string]string{
		"401": block("basic_auth", "admin "+cheapPasswordHash(t)) + a.proxy(),
		"404": "file_server",
	} {
		n.reload("", hook()+site)
		id := "evt_" + status
		contains(t, "the answer", n.expect(status+" failed", webhook{id: id}).body, "a Caddy handler refused the event")
		contains(t, "the attempt", n.cli("show", id), "before it reached the app ("+status, "off the hook's path")
	}
}
