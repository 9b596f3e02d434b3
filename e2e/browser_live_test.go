package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserUpdatesMoveNothing(t *testing.T) {
	t.Parallel()
	a := startApp(t, "sender")
	n := start(t, "", hook(a.deliver("app"))+basicAuth(t)+"bonafide_inspector /ops")
	n.pause("app")
	n.accept(numbered("evt_", 53)...)
	v := newViewer(t, n)
	v.do(chromedp.EmulateViewport(1280, 600))
	v.open("events")
	v.press(`[aria-label="Tick evt_30"]`)
	v.evaluate(`(document.querySelector("#event-30 a").focus(), getSelection().selectAllChildren(document.querySelector("#event-29 .sub")))`)
	const place = `[document.activeElement.href, document.activeElement.getBoundingClientRect().top, scrollY, getSelection(), document.querySelector("#rows :checked").id]`
	before, rows := v.evaluate(place), strings.Join(v.rows(), " ")
	contains(t, "the place", before, "id=evt_29", "evt_28")

	n.accept(numbered("new_", 12)...)
	n.resume("app")
	n.awaitDrained()
	v.see("12 new events")
	v.await(`document.querySelectorAll("#rows .delivered").length`, "50")
	equal(t, "focus, scroll, selection and tick", v.evaluate(place), before)
	v.expectRows(rows)
	v.follow("#older")
	v.expectRows("evt_2 evt_1 evt_0")
	n.accept("latest")
	v.see("1 new event")
	v.follow("#show-new")
	equal(t, "the first row", v.rows()[0], "latest")

	t.Log("a row that no longer matches stays, dimmed")
	n.awaitDrained()
	n.pause("app")
	n.accept("waiting")
	v.open("events?state=pending")
	n.resume("app")
	v.see("The list has changed")
	v.await(`document.querySelector("#rows .gone").innerText`, "waiting")

	t.Log("a selection holds back only its own text, and says so")
	v.open("")
	const accepted = `document.querySelector(".totals .accepted dd")`
	v.evaluate(`(document.getElementById("toggle-default-app").focus(), getSelection().selectAllChildren(` + accepted + `))`)
	n.accept("more")
	v.see("The selected text is out of date", "68 events")
	equal(t, "the selection and the focus", v.evaluate(`[getSelection().toString().trim(), document.activeElement.id]`), "67,toggle-default-app")
	v.evaluate("getSelection().removeAllRanges()")
	v.await(accepted+".innerText", "68")
}

func TestBrowserTellsAnExpiredLoginFromAHungGateway(t *testing.T) {
	t.Parallel()
	var signedIn, hung, redirects atomic.Bool
	var auth *httptest.Server
	auth = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/login":
			signedIn.Store(true)
			http.Redirect(w, r, r.FormValue("next"), http.StatusFound)
		case hung.Load():
			<-r.Context().Done()
		case signedIn.Load():
			w.Header().Set("Remote-User", "dana")
		case redirects.Load():
			http.Redirect(w, r, auth.URL+"/login?next=http://"+r.Header.Get("X-Forwarded-Host")+r.Header.Get("X-Forwarded-Uri"), http.StatusFound)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(auth.Close)
	login := block("forward_auth /ops/* "+auth.URL, "uri /verify", "copy_headers Remote-User")
	n := start(t, "", hook(startApp(t, "sender").deliver("app"))+login+block("bonafide_inspector /ops", "user {header.Remote-User}"))
	n.accept("a")
	v := newViewer(t, n)
	v.base = "http://" + n.Address + "/ops/"
	const banners = `"[" + [...document.querySelectorAll(".trouble:not([hidden])")].map(banner => banner.id) + "]"`

	redirects.Store(true)
	v.open("preview?id=a")
	v.see("dana", "Replay 1 event?")
	signedIn.Store(false)
	v.see("Your session has ended")
	v.press("#confirm")
	equal(t, "the focus after a button", v.evaluate("document.activeElement.id"), "sign-in")
	v.follow("#sign-in")
	v.see("Replay 1 event?")
	v.follow("#confirm")
	v.see("All were delivered", "dana")

	v.open("")
	redirects.Store(false)
	signedIn.Store(false)
	v.await(banners, "[signed-out]")
	signedIn.Store(true)
	v.await(banners, "[]")
	hung.Store(true)
	v.await(banners, "[offline]")
	hung.Store(false)
	v.await(banners, "[]")
}
