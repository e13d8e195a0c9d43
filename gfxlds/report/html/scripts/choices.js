// Every choice lives in the address, after the #, and the pictures are drawn from that alone.
// So a link, a reload, Back and Forward all show what was chosen. `at` names the picture to go to.
const views = [];
let choices = new URLSearchParams(location.hash.slice(1));

const chosen = (name) => choices.get(name);

// An address can be edited, so anything out of range gives way to `otherwise`.
function chosenNumber(name, count, otherwise = 0, first = 0) {
  const number = /^\d+$/.test(chosen(name)) ? Number(chosen(name)) - first : -1;
  return number >= 0 && number < count ? number : otherwise;
}

// A null forgets a choice. A passing one, as of a slider, is no stop for Back.
function choose(changes, isPassing = false) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) choices.delete(name);
    else choices.set(name, value);
  }
  try {
    history[isPassing ? "replaceState" : "pushState"](null, "", `#${choices}`);
  } catch {
    // A notebook's frame has no address of its own.
  }
  refresh();
}

// `draw` fills a Picture from the choices in `keys`; the choice `pin` names one of its cells.
function addView(id, { keys, pin, draw }) {
  views.push({ id, keys, pin, draw, drawn: null, picture: new Picture(id, pin) });
}

function refresh() {
  for (const view of views) {
    const wanted = JSON.stringify([byId(view.id).clientWidth, view.keys.map(chosen)]);
    if (wanted !== view.drawn) {
      view.drawn = wanted;
      view.picture.clear();
      view.draw(view.picture);
      view.picture.noteOverflow();
    }
    view.picture.pin(chosen(view.pin));
  }
}

// Shows a menu's options, with one chosen. `changes` gives the choices that picking one makes.
function menu(id, labels, index, changes) {
  const select = byId(id);
  if (String(labels) !== String([...select.options].map((option) => option.textContent))) {
    select.replaceChildren(...labels.map((label) => new Option(label)));
  }
  select.selectedIndex = index;
  select.parentElement.hidden = !labels.length;
  select.onchange = () =>
    choose({ at: select.closest("section").id, ...changes(select.selectedIndex) });
}

const forgetting = (...names) => Object.fromEntries(names.map((name) => [name, null]));

function goToPicture() {
  const view = views.find(({ id }) => id === chosen("at"));
  byId(view?.id ?? chosen("at"))?.scrollIntoView();
  view?.picture.reveal();
}

// A link replaces the choices of its own picture, and leaves the other pictures as they are.
function follow(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const wanted = Object.fromEntries(new URLSearchParams(link.getAttribute("href").slice(1)));
  const view = views.find(({ id }) => id === wanted.at);
  const names = view && Object.keys(wanted).length > 1 ? [...view.keys, view.pin] : [];
  choose({ ...forgetting(...names), ...wanted });
  byId(wanted.at).focus({ preventScroll: true });
  goToPicture();
}

function readAddress() {
  choices = new URLSearchParams(location.hash.slice(1));
  refresh();
}
