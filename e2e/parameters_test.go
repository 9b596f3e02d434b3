package e2e

import (
	"net/http"
	"path/filepath"
	"testing"
)

func TestAPIRefusesWhatItWouldDrop(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(startApp(t, "sender").deliver("app")))
	n.pause("app")
	n.accept("a")
	base := "http://" + n.Admin + "/bonafide/"
	for call, want := range map[string]string{
		"discard?envelope=env_a&envelope=env_b":           "given twice",
		"erase?envelope=env_a&dry_run=false&dry_run=true": "given twice",
		"resume?name=app&name=crm":                        "given twice",
		"discard?all=true&id=a":                           "no effect",
		"events?redact=true":                              "needs bodies",
		"events?follow=true&before=1":                     "no effect",
		"events?follow=true&after=0&limit=1":              "would skip events",
		"restore?dry_run=true":                            "unknown parameter",
	} {
		r := fetch(t, "POST", base+call, "")
		equal(t, call, r.status, http.StatusBadRequest)
		contains(t, call, r.body, want)
	}
	r := fetch(t, "POST", base+"erase?envelope=env_a", `{"dry_run":true}`, "Content-Type", "application/json")
	contains(t, "a JSON body", r.body, "not a posted form")
	equal(t, "the event's state", n.event("a").State, "pending")
}

func TestReplayHeadersReachWhomTheyAreFor(t *testing.T) {
	t.Parallel()
	laptop := startApp(t, "developer")
	n := start(t, "", hook(startApp(t, "sender").deliver("app"))+basicAuth(t)+"bonafide_inspector /ops")
	n.accept("a")
	write(t, filepath.Join(n.Dir, "export"), n.cli("export"))

	n.cli("replay a --to", laptop.address, "--header", "X-Token: live")
	equal(t, "from the gateway", laptop.await("a", 1).Header.Get("X-Token"), "live")
	n.cli("replay --file export --to", laptop.address, "--header", "X-Token: file")
	equal(t, "from a file", laptop.await("a", 2).Header.Get("X-Token"), "file")

	n.cli("replay a --to", laptop.address, "--url", "http://"+n.Address+"/ops", "--header", "Authorization: "+credentials, "--to-header", "X-Token: remote")
	got := laptop.await("a", 3).Header
	equal(t, "from an inspector", got.Get("X-Token"), "remote")
	equal(t, "the inspector's login, at the app", got.Get("Authorization"), "")
}

func TestReadOnlyInspectorServesNoBackup(t *testing.T) {
	t.Parallel()
	n := start(t, "", hook(startApp(t, "sender").deliver("app"))+basicAuth(t)+"bonafide_inspector /ops {\nread_only\n}")
	for route, want := range map[string]int{"status": http.StatusOK, "backup": http.StatusForbidden} {
		equal(t, route, fetch(t, "GET", "http://"+n.Address+"/ops/api/"+route, "", "Authorization", credentials).status, want)
	}
}
