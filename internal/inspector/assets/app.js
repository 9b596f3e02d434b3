// Every page works without this. It adds live updates, and "/" to search.
"use strict";

const refreshMilliseconds = 2000;

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    document.getElementById("search").focus();
  }
});

// Replacing the region would undo a tick, a selection or a click in progress.
function inUse(region) {
  return region.querySelector(":checked, :active") || !getSelection().isCollapsed;
}

function replace(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  region.replaceChildren(...fresh.childNodes);
  if (focused) {
    const name = (element) => element.id || element.getAttribute("href");
    [...region.querySelectorAll("a, button, input")].find((other) => name(other) === name(focused))?.focus({ preventScroll: true });
  }
}

async function refresh(region) {
  if (!document.hidden) {
    let fresh;
    try {
      const response = await fetch(location.origin + location.pathname + location.search);
      // A parsed document is inert, and its text was escaped by the server.
      fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
    } catch {
      fresh = null;
    }
    document.getElementById("offline").hidden = Boolean(fresh);
    if (fresh && fresh.innerHTML !== region.innerHTML && !inUse(region)) {
      replace(region, fresh);
    }
  }
  setTimeout(refresh, refreshMilliseconds, region);
}

const live = document.querySelector("[data-live]");
if (live) {
  setTimeout(refresh, refreshMilliseconds, live);
}
