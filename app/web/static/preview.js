// A card that sums up a result while its cell is hovered or focused.

const CELL = 'a[href^="/results/"]:is(.verdict, .matrix *)';
const DELAY_MS = 150;
const GAP = 8;

export function previewResults() {
  const card = Object.assign(document.createElement("div"), { id: "preview", className: "preview", hidden: true });
  card.setAttribute("role", "tooltip");
  document.body.append(card);
  let current, timer;

  function hide() {
    clearTimeout(timer);
    current?.removeAttribute("aria-describedby");
    current = null;
    card.hidden = true;
  }

  async function show(link) {
    const response = await fetch(`${link.pathname}/preview`).catch(() => null);
    const html = response?.ok && (await response.text());
    if (!html || link !== current || !link.isConnected) return;
    card.innerHTML = html;
    card.hidden = false;
    link.setAttribute("aria-describedby", card.id);
    const cell = link.getBoundingClientRect();
    const fitsBelow = cell.bottom + GAP + card.offsetHeight < innerHeight;
    card.style.top = `${Math.max(GAP, fitsBelow ? cell.bottom + GAP : cell.top - GAP - card.offsetHeight)}px`;
    card.style.left = `${Math.max(GAP, Math.min(cell.left, innerWidth - card.offsetWidth - 2 * GAP))}px`;
  }

  function follow(event) {
    const link = event.target.closest?.(CELL);
    if (link === current) return;
    hide();
    current = link;
    if (link) timer = setTimeout(show, DELAY_MS, link);
  }

  document.addEventListener("mouseover", follow);
  document.addEventListener("focusin", follow);
  document.addEventListener("wheel", hide, { passive: true });
  document.addEventListener("keydown", (event) => event.key === "Escape" && hide());
}
