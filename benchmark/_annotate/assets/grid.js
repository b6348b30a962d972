// One concept of many pictures, saved in one step.
import { asQuestion, concepts, guide, valueButtons, valueOfKey } from "./concepts.js";
import { inTurn, send, view } from "./connection.js";
import { counted, element, make, onSingleClick } from "./dom.js";
import { zoom, zoomable } from "./zoom.js";

const GUESSED = "The model's guesses are filled in. Change the wrong ones, and save.";
const BLANK = "Answer each picture by click or by key, and save.";
// A tile's value is undefined until it has an answer.
let tiles = [];
let concept = null;
let current = 0;

const answered = () => tiles.filter((tile) => tile.value !== undefined);

function draw() {
  tiles.forEach((tile, index) => {
    tile.node.classList.toggle("current", index === current);
    tile.node.lastChild.replaceWith(valueButtons(concept, tile.value, (value) => choose(index, value)));
  });
  element("confirm").disabled = !answered().length;
  element("confirm").lastChild.textContent = `Save ${counted(answered().length, "answer")}`;
  element("fill").hidden = answered().length === tiles.length;
}

function moveTo(index) {
  current = Math.min(Math.max(index, 0), tiles.length - 1);
  draw();
  tiles[current].node.scrollIntoView({ block: "nearest" });
}

function choose(index, value) {
  tiles[index].value = value;
  current = Math.min(index + 1, tiles.length - 1);
  draw();
}

function fillRest(value) {
  for (const tile of tiles) if (tile.value === undefined) tile.value = value;
  document.activeElement.blur();
  draw();
}

export async function showGrid() {
  const [first] = view.items;
  const kept = new Map(first.concept === concept?.name ? tiles.map((tile) => [tile.image, tile]) : []);
  if (kept.size === view.items.length && view.items.every((item) => kept.has(item.image))) return;
  const next = view.items.map(({ image, row, value }) => {
    const node = make("div", { className: "tile" }, zoomable(`image/${row}`, "A picture to annotate"), make("div"));
    node.dataset.image = image;
    return kept.get(image) ?? { image, row, node, value: value ?? undefined };
  });
  // Guesses must not be confirmed before their pictures are on screen.
  const pictures = next.map((tile) => Object.assign(tile.node.querySelector("img"), { loading: "eager" }));
  await Promise.allSettled(pictures.map((picture) => picture.decode()));
  [tiles, concept, current] = [next, concepts.get(first.concept), 0];
  element("grid").dataset.concept = concept.name;
  element("grid-question").textContent = asQuestion(concept);
  const keys = concept.is_binary ? "Y, N" : "The digits";
  element("grid-help").textContent = `${first.value === null ? BLANK : GUESSED} ${keys} and ? answer the marked picture, and the arrows move.`;
  element("grid-guide").replaceChildren(...guide(concept));
  element("tiles").replaceChildren(...tiles.map((tile) => tile.node));
  element("fill").replaceChildren(make("span", { className: "note" }, "Set the rest to"), valueButtons(concept, undefined, fillRest));
  draw();
  scrollTo(0, 0);
}

export function hideGrid() {
  [tiles, concept] = [[], null];
}

function confirm() {
  const last = tiles.at(-1).node;
  if (last.firstChild.getBoundingClientRect().bottom > element("grid-actions").getBoundingClientRect().top) {
    last.scrollIntoView({ block: "end" }); // No guess is confirmed unseen.
    return;
  }
  const seen = tiles;
  const answers = answered().map((tile) => [tile.image, concept.name, tile.value]);
  inTurn(() => tiles === seen && answers.length && send("answer", { answers }));
}

export function gridKey(key) {
  const columns = getComputedStyle(element("tiles")).gridTemplateColumns.split(" ").length;
  const step = { ARROWLEFT: -1, ARROWRIGHT: 1, ARROWUP: -columns, ARROWDOWN: columns }[key];
  const value = valueOfKey(concept, key);
  if (step) moveTo(current + step);
  else if (key === "ENTER" && !document.activeElement.matches("button:focus-visible")) confirm();
  else if (key === "Z") zoom(`image/${tiles[current].row}`);
  else if (value === undefined) return false;
  else {
    tiles[current].value = value;
    moveTo(current + 1);
  }
  return true;
}

onSingleClick(element("confirm"), confirm);
