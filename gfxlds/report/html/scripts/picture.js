// The interactive part of a picture: its cells, and the readout that describes one of them.
//
// Pointing at a cell, or reaching it with the arrow keys, shows its text. A click or Enter pins it.
// Showing a cell also highlights every cell whose `tags` include one of the shown cell's `lights`.

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Picture {
  constructor(id, pinName) {
    this.section = byId(id);
    this.body = byId(`${id}-picture`);
    this.readout = byId(`${id}-readout`);
    this.unpinButton = byId(`${id}-release`);
    this.setPin = (key) => choose({ at: id, [pinName]: key }, true);
    this.unpinButton.onclick = () => this.setPin(null);
    const on = (type, handler) =>
      this.body.addEventListener(type, (event) => {
        const cell = this.cells.get(event.target.closest(".cell"));
        if (cell) handler(cell, event);
      });
    // pointerover would also fire when the arrow keys scroll a cell under a resting mouse.
    let pointed = null;
    on("pointermove", (cell) => {
      if (this.pinned || cell === pointed) return;
      pointed = cell;
      this.show(cell);
    });
    on("focusin", (cell) => {
      pointed = null;
      this.show(cell);
    });
    on("focusout", () => {
      if (this.pinned) this.show(this.pinned);
    });
    on("click", (cell) => this.press(cell));
    on("keydown", (cell, event) => this.handleKey(cell, event));
  }

  clear() {
    this.body.replaceChildren();
    this.cells = new Map();
    this.panels = new Map();
    this.pinned = undefined;
    this.idle = { text: "", lights: [] };
    this.caption("");
  }

  // Sets the text that describes the whole picture.
  caption(text) {
    byId(`${this.section.id}-caption`).textContent = text;
  }

  // Adds a group of cells that is one Tab stop, and returns the element to draw them in.
  panel(heading, className = "", parent = this.body) {
    const panel = appendHtml(parent, "div", `panel ${className}`);
    if (heading) appendHtml(panel, "h3", "", heading);
    this.panels.set(panel, []);
    return appendHtml(panel, "div", "blocks");
  }

  // Makes `node` an interactive cell. `cell` has a `key` and a `text`. It may have `tags`,
  // `lights`, and an `onPress` function, which a click calls instead of pinning the cell.
  add(node, cell) {
    const panelNodes = this.panels.get(node.closest(".panel"));
    const tags = [cell.key, ...(cell.tags ?? [])];
    const lights = [cell.key, ...(cell.lights ?? [])];
    node.classList.add("cell");
    node.dataset.key = cell.key;
    node.setAttribute("role", "button");
    node.setAttribute("aria-label", cell.text);
    node.setAttribute("tabindex", panelNodes.length ? -1 : 0);
    panelNodes.push(node);
    this.cells.set(node, { ...cell, node, panelNodes, tags, lights });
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
    this.unpinButton.hidden = !cell;
    this.show(cell ?? this.idle);
  }

  // Adds a hint if the picture scrolls sideways, since a phone shows no scroll bar.
  noteOverflow() {
    const scroller = this.body.querySelector(".scroller");
    if (scroller?.scrollWidth > scroller?.clientWidth + 1) {
      appendHtml(scroller.closest(".panel"), "p", "legend", "← Scroll sideways for the rest →");
    }
  }

  // Hides the legend's keys for the marks that are not drawn.
  showKeys() {
    for (const key of this.section.querySelectorAll("[data-mark]"))
      key.hidden = !this.body.querySelector(`.${key.dataset.mark}`);
  }

  // Scrolls a wide picture sideways, to centre a cell.
  reveal(cell = this.pinned) {
    const scroller = cell?.node.closest(".scroller");
    if (!scroller) return;
    const target = cell.node.getBoundingClientRect();
    const visible = scroller.getBoundingClientRect();
    scroller.scrollLeft += target.left + target.width / 2 - (visible.left + visible.width / 2);
  }

  press(cell) {
    if (!cell.onPress) return this.setPin(cell.key === this.pinned?.key ? null : cell.key);
    cell.onPress();
    this.find(cell.key)?.node.focus({ preventScroll: true });
  }

  handleKey(cell, event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in DIRECTIONS) this.moveFocus(cell, nextInDirection(cell, DIRECTIONS[event.key]));
    else if (event.key === "Home") this.moveFocus(cell, cell.panelNodes[0]);
    else if (event.key === "End") this.moveFocus(cell, cell.panelNodes.at(-1));
    else if (event.key === "Enter" || event.key === " ") this.press(cell);
    else if (event.key === "Escape") this.setPin(null);
    else return;
    event.preventDefault();
  }

  moveFocus({ panelNodes }, node) {
    if (!node) return;
    for (const other of panelNodes) other.setAttribute("tabindex", other === node ? 0 : -1);
    node.focus();
    node.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

// Returns the next cell's node in a direction, if there is one.
// Left and right follow the drawing order, and so reach every cell.
function nextInDirection({ node, panelNodes }, [right, down]) {
  if (right) return panelNodes[panelNodes.indexOf(node) + right];
  const centre = (cellNode) => {
    const { left, top, width, height } = cellNode.firstChild.getBoundingClientRect();
    return [left + width / 2, top + height / 2];
  };
  const [x, y] = centre(node);
  const distances = panelNodes.map(centre).map(([otherX, otherY]) => {
    const ahead = (otherY - y) * down;
    return ahead > 1 ? ahead + 3 * Math.abs(otherX - x) : Infinity;
  });
  const least = Math.min(...distances);
  return least < Infinity ? panelNodes[distances.indexOf(least)] : undefined;
}
