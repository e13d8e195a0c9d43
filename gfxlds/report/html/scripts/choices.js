// The user's choices, which are kept in the URL after the #.
//
// The pictures are drawn from the choices alone, so a link, a reload, Back and Forward all show
// what was chosen. The choice `at` names the picture to scroll to.

const views = [];
// The state of each history entry that the page has shown. A pasted address has none.
const VISITED = { visited: true };
let choices = new URLSearchParams(location.hash.slice(1));

const chosen = (name) => choices.get(name);

// Returns a choice as an index below `count`. The URL numbers it from `first`.
// A URL can be edited, so a missing or invalid choice gives `otherwise`.
function chosenNumber(name, count, otherwise = 0, first = 0) {
  const number = /^\d+$/.test(chosen(name)) ? Number(chosen(name)) - first : -1;
  return number >= 0 && number < count ? number : otherwise;
}

// Applies `changes` to the choices, and redraws. A null value removes a choice.
// A transient change, such as a slider's, adds no entry to the browser's history.
function choose(changes, isTransient = false) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) choices.delete(name);
    else choices.set(name, value);
  }
  try {
    history[isTransient ? "replaceState" : "pushState"](VISITED, "", `#${choices}`);
  } catch {
    // A notebook's frame has no URL of its own.
  }
  refresh();
}

// Registers a picture. `draw` fills it, and runs again when a choice named in `keys` changes.
// `pin` names the choice that holds the key of the pinned cell.
function addView(id, { keys, pin, draw }) {
  views.push({ id, keys, pin, draw, drawnState: null, picture: new Picture(id, pin) });
}

// Redraws each picture whose choices or width have changed.
function refresh() {
  for (const view of views) {
    const state = JSON.stringify([byId(view.id).clientWidth, view.keys.map(chosen)]);
    if (state !== view.drawnState) {
      view.drawnState = state;
      view.picture.clear();
      view.draw(view.picture);
      view.picture.noteOverflow();
      view.picture.showKeys();
    }
    view.picture.pin(chosen(view.pin));
  }
}

// Fills a menu with `labels` and selects `index`. A menu with no labels is hidden.
// `changes` maps the index that the user picks to the choices to apply.
function showMenu(id, labels, index, changes) {
  const select = byId(id);
  if (String(labels) !== String([...select.options].map((option) => option.textContent))) {
    select.replaceChildren(...labels.map((label) => new Option(label)));
  }
  select.selectedIndex = index;
  select.parentElement.hidden = !labels.length;
  select.onchange = () =>
    choose({ at: select.closest("section").id, ...changes(select.selectedIndex) });
}

// Returns the changes that remove the named choices.
const clearChoices = (...names) => Object.fromEntries(names.map((name) => [name, null]));

// Scrolls to the element that `at` names, and returns it. In the findings, `line` picks a card.
function goToTarget() {
  const cards = chosen("at") === "findings" ? [...document.querySelectorAll(".finding")] : [];
  const card = cards.find(({ dataset }) => dataset.lines.split(" ").includes(chosen("line")));
  const target = card ?? byId(chosen("at"));
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
  views.find(({ id }) => id === chosen("at"))?.picture.reveal();
  return card?.firstElementChild ?? target;
}

// Handles a click on a link, which replaces the choices of its own picture and of no other.
function followLink(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const linked = Object.fromEntries(new URLSearchParams(link.getAttribute("href").slice(1)));
  const view = views.find(({ id }) => id === linked.at);
  const names = view && Object.keys(linked).length > 1 ? [...view.keys, view.pin] : [];
  choose({ ...clearChoices(...names), ...linked });
  goToTarget().focus({ preventScroll: true });
}

// Shows what the URL holds. After Back or Forward, the browser restores the scroll position. An
// address that the user has just entered has no position yet, so it is scrolled to.
function readChoicesFromUrl() {
  choices = new URLSearchParams(location.hash.slice(1));
  refresh();
  if (history.state?.visited) return;
  goToTarget();
  try {
    history.replaceState(VISITED, "");
  } catch {
    // A notebook's frame has no URL of its own.
  }
}
