// The cells of a section, and its readout. Pointing or the arrow keys show a cell; a click or
// Enter pins it. A cell that is shown lights each cell that has one of its `lights` in its `tags`.
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Picture {
  constructor(id, pinName) {
    this.section = byId(id);
    this.body = byId(`${id}-picture`);
    this.readout = byId(`${id}-readout`);
    this.release = byId(`${id}-release`);
    this.setPin = (key) => choose({ at: id, [pinName]: key }, true);
    this.release.onclick = () => this.setPin(null);
    const on = (type, act) =>
      this.body.addEventListener(type, (event) => {
        const cell = this.cells.get(event.target.closest(".cell"));
        if (cell) act(cell, event);
      });
    // Not pointerover: that also fires when the arrow keys scroll a cell under a resting mouse.
    let pointed = null;
    on("pointermove", (cell) => this.pinned || cell === pointed || this.show((pointed = cell)));
    on("focusin", (cell) => {
      pointed = null;
      this.show(cell);
    });
    on("focusout", () => this.pinned && this.show(this.pinned));
    on("click", (cell) => this.press(cell));
    on("keydown", (cell, event) => this.type(cell, event));
  }

  clear() {
    this.body.replaceChildren();
    this.cells = new Map();
    this.panels = new Map();
    this.pinned = undefined;
    this.idle = { text: "", lights: [] };
    this.caption("");
  }

  // What holds of the whole picture, whichever cell is shown.
  caption(text) {
    byId(`${this.section.id}-caption`).textContent = text;
  }

  // Tab stops once in each panel.
  panel(heading, className = "", parent = this.body) {
    const panel = append(parent, "div", `panel ${className}`);
    if (heading) append(panel, "h3", "", heading);
    this.panels.set(panel, []);
    return append(panel, "div", "blocks");
  }

  // `cell` has a `key` and a `text`, and may have `tags`, `lights`, and an `act` in place of a pin.
  add(node, cell) {
    const fellows = this.panels.get(node.closest(".panel"));
    const tags = [cell.key, ...(cell.tags ?? [])];
    const lights = [cell.key, ...(cell.lights ?? [])];
    node.classList.add("cell");
    node.dataset.key = cell.key;
    node.setAttribute("role", "button");
    node.setAttribute("aria-label", cell.text);
    node.setAttribute("tabindex", fellows.length ? -1 : 0);
    fellows.push(node);
    this.cells.set(node, { ...cell, node, fellows, tags, lights });
  }

  find(key) {
    return [...this.cells.values()].find((cell) => cell.key === key);
  }

  show({ text, lights }) {
    const lit = new Set(lights);
    for (const { node, tags } of this.cells.values()) {
      node.classList.toggle(
        "lit",
        tags.some((tag) => lit.has(tag)),
      );
    }
    this.readout.textContent = text;
    this.readout.parentElement.hidden = !text;
  }

  pin(key) {
    const cell = this.find(key) ?? null;
    if (cell === this.pinned) return;
    this.pinned = cell;
    this.release.hidden = !cell;
    this.show(cell ?? this.idle);
  }

  // A phone shows no scroll bar.
  noteOverflow() {
    const scroller = this.body.querySelector(".scroller");
    if (scroller?.scrollWidth > scroller?.clientWidth + 1) {
      append(scroller.closest(".panel"), "p", "legend", "← Scroll sideways for the rest →");
    }
  }

  // Scrolls a wide picture sideways, to a cell.
  reveal(cell = this.pinned) {
    const scroller = cell?.node.closest(".scroller");
    if (!scroller) return;
    const [wanted, seen] = [cell.node, scroller].map((node) => node.getBoundingClientRect());
    scroller.scrollLeft += wanted.left + wanted.width / 2 - (seen.left + seen.width / 2);
  }

  press(cell) {
    if (!cell.act) return this.setPin(cell.key === this.pinned?.key ? null : cell.key);
    cell.act();
    this.find(cell.key)?.node.focus({ preventScroll: true });
  }

  type(cell, event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in DIRECTIONS) this.move(cell, nearest(cell, DIRECTIONS[event.key]));
    else if (event.key === "Home") this.move(cell, cell.fellows[0]);
    else if (event.key === "End") this.move(cell, cell.fellows.at(-1));
    else if (event.key === "Enter" || event.key === " ") this.press(cell);
    else if (event.key === "Escape") this.setPin(null);
    else return;
    event.preventDefault();
  }

  move({ fellows }, node) {
    if (!node) return;
    for (const each of fellows) each.setAttribute("tabindex", each === node ? 0 : -1);
    node.focus();
    node.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

// The next cell in a direction. Left and right go in drawing order, and so reach every cell.
function nearest({ node, fellows }, [right, down]) {
  if (right) return fellows[fellows.indexOf(node) + right];
  const centre = (each) => {
    const { left, top, width, height } = each.firstChild.getBoundingClientRect();
    return [left + width / 2, top + height / 2];
  };
  const [x, y] = centre(node);
  const distances = fellows.map(centre).map(([otherX, otherY]) => {
    const ahead = (otherY - y) * down;
    return ahead > 1 ? ahead + 3 * Math.abs(otherX - x) : Infinity;
  });
  const least = Math.min(...distances);
  return least < Infinity ? fellows[distances.indexOf(least)] : undefined;
}
