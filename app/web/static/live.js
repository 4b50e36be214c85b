// Keeps a page up to date in place. While <body data-poll="SECONDS"> is not zero, the page is fetched again, and:
//   [data-live]        takes its new content;
//   [data-live=rows]   has its children updated by id. None moves or goes, and new ones are added at the end;
//   [data-shape]       is left alone once that value differs, and #outdated offers a reload. An "empty" one reloads.

const FOCUSABLE = "a, button, summary, [tabindex]";
// What the server last sent for each element, as the reader may since have opened or focused parts of it.
const sent = new WeakMap();
let timer, toastTimer;

export function announce(text) {
  const announcer = document.getElementById("announcer");
  announcer.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (announcer.textContent = ""), 6000);
}

export function keepLive() {
  clearTimeout(timer);
  const seconds = Number(document.body.dataset.poll);
  if (seconds) timer = setTimeout(() => (document.hidden ? keepLive() : refresh()), seconds * 1000);
}

export async function refresh() {
  try {
    const response = await fetch(location.href);
    if (response.ok) {
      update(new DOMParser().parseFromString(await response.text(), "text/html"));
    } else if (response.status < 500) {
      announce("This page is no longer kept up to date. Reload it.");
      return;
    }
  } catch {
    announce("The server does not answer. Trying again.");
  }
  keepLive();
}

function update(page) {
  document.body.dataset.poll = page.body.dataset.poll;
  for (const element of document.querySelectorAll("[data-live]")) {
    const next = page.getElementById(element.id);
    const shaped = element.closest("[data-shape]");
    if (shaped && shaped.dataset.shape !== page.getElementById(shaped.id)?.dataset.shape) {
      if (shaped.dataset.shape === "empty" && !document.activeElement.matches("input")) return location.reload();
      document.getElementById("outdated").hidden = false;
    } else if (next && element.dataset.live === "rows") {
      for (const row of [...next.children]) {
        const known = document.getElementById(row.id);
        if (known) fill(known, row);
        else element.append(row);
      }
    } else if (next) {
      if (!("live" in next.dataset)) delete element.dataset.live;
      fill(element, next);
    }
  }
  document.dispatchEvent(new Event("refreshed"));
}

function fill(element, next) {
  const html = next.innerHTML;
  if (html === (sent.get(element) ?? element.innerHTML)) return;
  sent.set(element, html);
  const focused = [...element.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = [...element.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  element.replaceChildren(...next.childNodes);
  element.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  element.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}
