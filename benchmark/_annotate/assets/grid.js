// One concept of many pictures. Each tile is marked, and the sheet is saved in one step.
import { asQuestion, guide, isSameQuestion, valueButtons, valueOfKey } from "./concepts.js";
import { forShown, write } from "./connection.js";
import { counted, element, make, onSingleClick } from "./dom.js";
import { state } from "./state.js";
import { zoom, zoomable } from "./zoom.js";

const GUESSED = "The model's guesses are filled in, in outline. Change the wrong ones, and save.";
const BLANK = "Answer each picture by click or by key, and save.";
// An Enter that comes sooner than this after new pictures was meant for those before them.
const GLANCE_MILLISECONDS = 700;
const SEEN_SHARE = 0.75;

const tiles = () => [...element("tiles").children];
const concept = () => state.concepts.get(state.shown.items[0].concept);
const hasValue = (item) => item.source === "person" || (item.source === "model" && !state.shown.unloaded.has(item.image));
const tell = (text) => element("latest").replaceChildren(text);

export function noteSeen() {
  if (state.section !== "grid") return;
  const floor = element("footer").getBoundingClientRect().top;
  for (const tile of tiles()) {
    const { top, bottom, height } = tile.firstChild.getBoundingClientRect();
    const visible = Math.min(bottom, floor) - Math.max(top, 0);
    if (height && visible >= SEEN_SHARE * Math.min(height, floor)) state.shown.seen.add(tile.dataset.image);
  }
}

function draw() {
  const { items, cursor } = state.shown;
  tiles().forEach((tile, place) => {
    const item = items[place];
    tile.classList.toggle("current", place === cursor);
    const drawn = JSON.stringify([item.source, item.value]);
    if (tile.dataset.drawn === drawn) return;
    Object.assign(tile.dataset, { drawn, source: item.source });
    tile.lastChild.replaceWith(valueButtons(concept(), hasValue(item) ? item.value : undefined, (value) => mark(() => [place], () => value)));
  });
  const count = items.filter(hasValue).length;
  element("confirm").disabled = !count;
  element("confirm").lastChild.textContent = `Save ${counted(count, "answer")}`;
  element("fill").hidden = count === items.length;
}

function moveTo(place) {
  state.shown.cursor = Math.min(Math.max(place, 0), state.shown.items.length - 1);
  draw();
  tiles()[state.shown.cursor].scrollIntoView({ block: "nearest" });
}

// The places and the value are asked for when the action's turn comes.
function mark(placesOf, valueOf) {
  forShown(async (shown) => {
    const [places, value, turn] = [placesOf(shown), valueOf(), shown.turn];
    if (value === undefined || !places.length) return;
    shown.since = -Infinity; // Whoever marks a tile is looking at this sheet.
    const reply = await write("mark", places.map((place) => ({ ...shown.items[place], value })));
    if (reply && shown.turn === turn && places.length === 1) moveTo(places[0] + 1);
  });
}

export const markByKey = (key) => mark((shown) => [shown.cursor], () => valueOfKey(concept(), key));
export const zoomTile = () => zoom(`image/${state.shown.items[state.shown.cursor].picture}`);

export function moveAmongTiles(across, down) {
  const columns = getComputedStyle(element("tiles")).gridTemplateColumns.split(" ").length;
  forShown((shown) => moveTo(shown.cursor + across + down * columns));
}

export function saveSheet() {
  const pressedAt = performance.now();
  forShown(({ items, seen, since }) => {
    noteSeen();
    const guessed = items.filter((item) => item.source === "model" && hasValue(item));
    const unseen = guessed.find((item) => !seen.has(item.image));
    if (guessed.length && pressedAt - since < GLANCE_MILLISECONDS) {
      return tell("Not saved yet: these pictures have only just appeared.");
    }
    if (unseen) {
      tiles()[items.indexOf(unseen)].scrollIntoView({ block: "start" });
      noteSeen();
      state.shown.since = performance.now();
      return tell("Not saved yet: look at these pictures too, and save again.");
    }
    return items.some(hasValue) && write("answer", items.filter(hasValue));
  });
}

async function layOut(items) {
  const nodes = items.map(({ image, picture }) => {
    const node = make("div", { className: "tile" }, zoomable(`image/${picture}`, "A picture to annotate"), make("div"));
    node.dataset.image = image;
    return node;
  });
  const loads = await Promise.allSettled(nodes.map((node) => Object.assign(node.querySelector("img"), { loading: "eager" }).decode()));
  const unloaded = new Set(items.filter((_, place) => loads[place].status === "rejected").map((item) => item.image));
  // Work goes on after the last mark.
  const cursor = Math.min(items.findLastIndex((item) => item.source === "person") + 1, items.length - 1);
  Object.assign(state.shown, { items, cursor, unloaded, seen: new Set(), since: performance.now(), turn: state.shown.turn + 1 });
  element("grid").dataset.concept = concept().name;
  element("grid-question").textContent = asQuestion(concept());
  const keys = concept().is_binary ? "Y, N" : "The digits";
  const task = items.some((item) => item.source === "model") ? GUESSED : BLANK;
  element("grid-help").textContent = `${task} ${keys} and ? answer the framed picture, and the arrows move.`;
  element("grid-guide").replaceChildren(...guide(concept()));
  element("tiles").replaceChildren(...nodes);
  const blanks = (shown) => [...shown.items.keys()].filter((place) => !hasValue(shown.items[place]));
  const fill = valueButtons(concept(), undefined, (value) => mark(blanks, () => value));
  element("fill").replaceChildren(make("span", { className: "note" }, "Set the rest to"), fill);
  scrollTo(0, 0);
}

export async function showGrid(cause, isNew) {
  const { items, reversal } = state.view;
  const before = state.shown.items;
  if (isNew || items.length !== before.length || !items.every((item, place) => isSameQuestion(item, before[place]))) await layOut(items);
  state.shown.items = items;
  draw();
  const reversed = reversal?.kind === "mark" ? items.findIndex((item) => isSameQuestion(item, reversal.items[0])) : -1;
  // After an undo the next key answers that tile again, and after a redo the one that follows.
  if (reversed >= 0) moveTo(reversed + (cause === "redo" ? 1 : 0));
}

onSingleClick(element("confirm"), saveSheet);
addEventListener("scroll", noteSeen);
addEventListener("resize", noteSeen);
