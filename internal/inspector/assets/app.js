// Every page works without this. It adds live updates, the viewer's time zone,
// searches that go on by themselves, and "/" to search.
"use strict";

const refreshMilliseconds = 2000;
const answerMilliseconds = 5000;
// As in lists.go.
const pageEvents = 50;
const mostNewEvents = 200;

const byId = (id) => document.getElementById(id);

// Times

function wallClock(date) {
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

function zoneLabel(date) {
  const minutes = -date.getTimezoneOffset();
  if (minutes === 0) {
    return "UTC";
  }
  const offset = new Date(Math.abs(minutes) * 60000).toISOString().slice(11, 16);
  return `UTC${minutes > 0 ? "+" : "-"}${offset}`;
}

function localizeTimes(page) {
  for (const time of page.querySelectorAll("time[datetime]")) {
    const date = new Date(time.dateTime);
    const text = `${wallClock(date)} ${zoneLabel(date)}`;
    if (time.title) {
      time.title = text;
    } else {
      time.textContent = text;
    }
  }
}

// A link may come from another zone. Its times are then rewritten, so that they mean the same.
function localizeFilters() {
  const form = byId("filters");
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (!form || !zone || form.elements.zone.value === zone) {
    return;
  }
  for (const input of form.querySelectorAll("[data-instant]")) {
    input.defaultValue = wallClock(new Date(input.dataset.instant));
  }
  form.elements.zone.value = zone;
  for (const label of form.querySelectorAll(".zone")) {
    label.textContent = zone;
  }
}

// Requests

function showTrouble(id) {
  for (const banner of document.querySelectorAll(".trouble")) {
    banner.hidden = banner.id !== id;
  }
}

// ask returns one of the inspector's pages, or null after showing why there is none. A request
// is "page?form". If posted is true, the form goes in the body, where search text must be.
async function ask(request, posted) {
  const [page, form] = request.split("?");
  const url = new URL(posted ? page : request, location.origin + location.pathname);
  const options = { redirect: "manual", signal: AbortSignal.timeout(answerMilliseconds) };
  if (posted) {
    Object.assign(options, { method: "POST", body: new URLSearchParams(form) });
  }
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    showTrouble("offline");
    return null;
  }
  if (!response.headers.has("Bonafide-Inspector")) {
    // A login answers with a redirect, a refusal or a page of its own.
    const login = response.type === "opaqueredirect" || response.ok || [401, 403].includes(response.status);
    showTrouble(login ? "signed-out" : "offline");
    return null;
  }
  // A parsed document is inert, and its text was escaped by the server.
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) {
    byId("failing").textContent = `This page may be out of date. ${fresh.getElementById("message")?.textContent ?? ""}`;
    showTrouble("failing");
    return null;
  }
  showTrouble(null);
  localizeTimes(fresh);
  return fresh;
}

// Changing a page in place. Nodes are kept wherever they can be, and with them focus, ticks and scrolling.

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// A button is never reused for another, so a container goes by the first id within it.
function identity(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    return node.nodeName;
  }
  const id = node.id || node.querySelector("[id]")?.id;
  return [node.nodeName, id || node.classList[0], node.getAttribute("href"), node.getAttribute("name")].join();
}

// pair returns, for each of fresh's children, the child of old that it continues, or undefined.
function pair(old, fresh) {
  const candidates = [...old.childNodes];
  const identities = candidates.map(identity);
  let next = 0;
  return [...fresh.childNodes].map((child) => {
    const found = identities.indexOf(identity(child), next);
    if (found < 0 || (found > next && child.nodeType !== Node.ELEMENT_NODE)) {
      return undefined;
    }
    next = found + 1;
    return candidates[found];
  });
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) {
      continue;
    }
    if (value === null) {
      old.removeAttribute(name);
    } else {
      old.setAttribute(name, value);
    }
  }
}

// patch makes old like fresh. Text that is selected is left as it is, and a note says so.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) {
    return;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (isSelected(old)) {
      byId("held").hidden = false;
    } else {
      old.nodeValue = fresh.nodeValue;
    }
    return;
  }
  if (old.matches("[data-keep]")) {
    return;
  }
  copyAttributes(old, fresh);
  const children = [...fresh.childNodes];
  const kept = pair(old, fresh);
  const dropped = [...old.childNodes].filter((child) => !kept.includes(child));
  const held = dropped.some(isSelected);
  if (held) {
    byId("held").hidden = false;
  } else {
    dropped.forEach((child) => child.remove());
  }
  children.forEach((child, i) => {
    if (kept[i]) {
      patch(kept[i], child);
    } else if (!held) {
      old.insertBefore(child, old.childNodes[i] ?? null);
    }
  });
}

// Where the focused control had to be replaced, its successor takes the focus.
function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (!focused.isConnected) {
    const controls = [...document.querySelectorAll("main :is(a, button, input)")];
    controls.find((control) => identity(control) === identity(focused))?.focus({ preventScroll: true });
  }
}

// A list keeps its rows where they are, and offers what is new.
function patchRows(live, fresh) {
  const parts = new Map([...fresh.querySelectorAll("[data-part]")].map((part) => [part.id, part]));
  let changed = false;
  if (!live.hasAttribute("data-fixed")) {
    for (const part of live.querySelectorAll("[data-part]")) {
      const successor = parts.get(part.id);
      parts.delete(part.id);
      if (successor) {
        patch(part, successor);
      } else {
        part.classList.add("gone");
        changed = true;
      }
    }
  }
  const newer = Number(fresh.dataset.newer ?? 0);
  const count = newer + [...parts.values()].filter((part) => part.dataset.part === "row").length;
  const offer = `${count}${newer >= mostNewEvents ? "+" : ""} new ${live.dataset.noun}${count === 1 ? "" : "s"}`;
  const label = count > 0 ? offer : "The list has changed";
  if (byId("show-new").textContent !== label) {
    byId("show-new").textContent = label;
  }
  byId("news").hidden = count === 0 && !changed;
}

// A page with nothing to update still asks, to learn if the gateway or the login has gone.
async function update() {
  const live = document.querySelector("#live[data-live]");
  if (!live) {
    await ask("ping");
    return;
  }
  const page = await ask(live.dataset.watch ?? location.pathname + location.search, Boolean(live.dataset.request));
  const fresh = page?.getElementById("live");
  if (!fresh || !live.isConnected || isSubmitting()) {
    return;
  }
  byId("held").hidden = true;
  keepingFocus(() => (live.dataset.live === "rows" ? patchRows(live, fresh) : patch(live, fresh)));
  // A page that has reached its end must still get what a selection held back.
  if (!byId("held").hidden && !live.hasAttribute("data-live")) {
    live.dataset.live = "";
  }
}

async function refresh() {
  const began = performance.now();
  try {
    if (!document.hidden) {
      await update();
    }
  } finally {
    // A costly page is asked for less often.
    const rest = Math.min(5 * (performance.now() - began), 5 * refreshMilliseconds);
    setTimeout(refresh, Math.max(refreshMilliseconds, rest));
  }
}

// Searches. The server reads payloads for a moment at a time, and says where to go on.

let search = null;

function stopSearch() {
  search = null;
  byId("continue").textContent = "Continue";
}

async function continueSearch() {
  const own = {};
  search = own;
  const enough = byId("rows").children.length + pageEvents;
  byId("continue").textContent = "Stop";
  while (byId("progress") && byId("rows").children.length < enough) {
    const page = await ask(byId("progress").dataset.next, true);
    if (search !== own) {
      return;
    }
    if (!page) {
      break;
    }
    byId("rows").append(...page.querySelectorAll("#rows > tr"));
    if (!byId("to-newest")) {
      page.getElementById("to-newest").remove();
    }
    page.getElementById("continue")?.replaceChildren("Stop");
    keepingFocus(() => patch(byId("paging"), page.getElementById("paging")));
  }
  if (byId("progress")) {
    stopSearch();
    return;
  }
  search = null;
  const end = byId("older") ? "" : `The search has ended: ${byId("rows").children.length} found.`;
  byId("paging").prepend(Object.assign(document.createElement("span"), { role: "status", textContent: end }));
}

// A posted page becomes an entry that Back can return to, with its search text in the history's state and not in the URL.
async function begin() {
  const remembered = history.state?.request;
  if (remembered && !document.querySelector("[data-request]")) {
    byId("main").classList.add("restoring");
    const page = await ask(remembered, true);
    byId("main").classList.remove("restoring");
    if (page) {
      document.title = page.title;
      document.body.replaceWith(page.body);
      scrollTo(0, history.state.scrollY ?? 0);
    }
  }
  const marked = document.querySelector("[data-address]");
  if (marked) {
    history.replaceState({ ...history.state, request: marked.dataset.request ?? remembered }, "", marked.dataset.address);
  }
  localizeFilters();
  if (byId("progress")) {
    continueSearch();
  }
}

// Forms

let submitted = { button: null, at: -Infinity };

function isSubmitting() {
  return performance.now() - submitted.at < refreshMilliseconds;
}

document.addEventListener("submit", (event) => {
  if (event.submitter?.id === "continue") {
    event.preventDefault();
    if (search) {
      stopSearch();
    } else {
      continueSearch();
    }
  } else if (!byId("signed-out").hidden) {
    // The policy lets no form follow a redirect to a login elsewhere, so the button would seem dead.
    event.preventDefault();
    byId("sign-in").focus();
  } else if (event.submitter && event.submitter === submitted.button && isSubmitting()) {
    event.preventDefault();
  } else {
    submitted = { button: event.submitter, at: performance.now() };
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    byId("search").focus();
  }
});

document.addEventListener("scrollend", () => {
  if (history.state?.request) {
    history.replaceState({ ...history.state, scrollY }, "");
  }
});

// A page that Back brings from memory has what was typed to leave it, and the id of a replay that has been used.
addEventListener("pageshow", (event) => {
  if (event.persisted && document.querySelector('input[name="action"]')) {
    location.reload();
  } else if (event.persisted) {
    submitted = { button: null, at: -Infinity };
    document.querySelectorAll('form[autocomplete="off"]').forEach((form) => form.reset());
  }
});

localizeTimes(document);
begin();
setTimeout(refresh, refreshMilliseconds);
