// Zooms and drags the drawing, and shows a node's details in place. Without it, the drawing scrolls and its links work.

const STEP = 1.25;
const LARGEST = 3;
// A drawing opens no smaller than this, so that its text can be read.
const LEGIBLE = 0.75;
const DRAG_PIXELS = 4;

const viewport = document.getElementById("viewport");
const drawing = viewport.querySelector("svg");
const panel = document.getElementById("node");
const { width, height } = drawing.viewBox.baseVal;
let scale = 1;

const fitting = () => Math.min(1, (viewport.clientWidth - 2) / width, (viewport.clientHeight - 2) / height);

function middleOf(element) {
  const box = element.getBoundingClientRect();
  return { clientX: box.left + box.width / 2, clientY: box.top + box.height / 2 };
}

// What is under the point stays there.
function zoom(wanted, { clientX, clientY } = middleOf(viewport)) {
  const before = drawing.getBoundingClientRect();
  const [x, y] = [(clientX - before.left) / scale, (clientY - before.top) / scale];
  scale = Math.min(Math.max(wanted, Math.min(fitting(), 0.25)), LARGEST);
  drawing.setAttribute("width", width * scale);
  drawing.setAttribute("height", height * scale);
  const after = drawing.getBoundingClientRect();
  viewport.scrollBy(after.left + x * scale - clientX, after.top + y * scale - clientY);
}

function centre(box) {
  const [there, here] = [middleOf(box), middleOf(viewport)];
  viewport.scrollBy(there.clientX - here.clientX, there.clientY - here.clientY);
}

const zooms = { in: () => zoom(scale * STEP), out: () => zoom(scale / STEP), fit: () => zoom(fitting()) };
const keys = { "+": zooms.in, "=": zooms.in, "-": zooms.out, 0: zooms.fit };
const buttons = document.getElementById("zoom");
buttons.hidden = false;
buttons.addEventListener("click", (event) => zooms[event.target.dataset.zoom]?.());
document.addEventListener("keydown", (event) => {
  if (!event.ctrlKey && !event.metaKey && !event.altKey) keys[event.key]?.();
});

// A pinch on a touchpad arrives as a wheel with Ctrl held.
function zoomByWheel(event) {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(scale * Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100), event);
}
viewport.addEventListener("wheel", zoomByWheel, { passive: false });

let spread;
function zoomByPinch({ touches: [one, other], type }) {
  if (!other) return;
  const now = Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
  const between = { clientX: (one.clientX + other.clientX) / 2, clientY: (one.clientY + other.clientY) / 2 };
  if (type === "touchmove") zoom((scale * now) / (spread ?? now), between);
  spread = now;
}
for (const type of ["touchstart", "touchmove"]) viewport.addEventListener(type, zoomByPinch, { passive: true });

let held;
viewport.addEventListener("dragstart", (event) => event.preventDefault());
viewport.addEventListener("pointerdown", (event) => {
  const onScrollbar = event.target === viewport && (event.offsetX > viewport.clientWidth || event.offsetY > viewport.clientHeight);
  if (event.pointerType === "touch" || event.button !== 0 || onScrollbar) return;
  held = { x: event.clientX, y: event.clientY, left: viewport.scrollLeft, top: viewport.scrollTop };
});
viewport.addEventListener("pointermove", (event) => {
  if (!held || !event.buttons) return;
  const [right, down] = [event.clientX - held.x, event.clientY - held.y];
  if (!viewport.classList.contains("dragging") && Math.hypot(right, down) < DRAG_PIXELS) return;
  // With the pointer captured, the click that ends a drag lands on no link.
  viewport.setPointerCapture(event.pointerId);
  viewport.classList.add("dragging");
  viewport.scrollTo(held.left - right, held.top - down);
});
for (const type of ["pointerup", "pointercancel"]) {
  document.addEventListener(type, () => {
    held = null;
    viewport.classList.remove("dragging");
  });
}

function lightArrows(element) {
  const box = (element?.closest(".box") ?? drawing.querySelector(".chosen"))?.dataset.box;
  for (const arrow of drawing.querySelectorAll("[data-ends]")) {
    arrow.classList.toggle("lit", arrow.dataset.ends.split(" ").includes(box));
  }
}
for (const type of ["mouseover", "focusin"]) viewport.addEventListener(type, (event) => lightArrows(event.target));
viewport.addEventListener("mouseleave", () => lightArrows());

viewport.addEventListener("click", async (event) => {
  const link = event.target.closest("[data-node]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const address = new URL(link.getAttribute("href"), location.href);
  drawing.querySelector(".chosen")?.classList.remove("chosen");
  link.parentNode.classList.add("chosen");
  const response = await fetch(`${address.pathname}/nodes/${link.dataset.node}${address.search}`).catch(() => null);
  if (!response?.ok) return location.assign(address);
  const html = await response.text();
  if (!link.parentNode.classList.contains("chosen")) return;
  panel.innerHTML = html;
  panel.parentNode.scrollTop = 0;
  panel.scrollIntoView({ block: "nearest" });
  history.replaceState(null, "", address);
});

zoom(Math.max(LEGIBLE, fitting() >= LEGIBLE ? fitting() : Math.min(1, (viewport.clientWidth - 2) / width)));
const chosen = drawing.querySelector(".chosen");
if (chosen ?? drawing.querySelector(".box")) centre(chosen ?? drawing.querySelector(".box"));
if (!chosen) viewport.scrollTop = 0;
lightArrows();
