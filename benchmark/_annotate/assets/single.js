// One picture, one question at a time.
import { asQuestion, choices, guide, isSameQuestion, spoken, valueOfKey } from "./concepts.js";
import { complain, forShown, write } from "./connection.js";
import { counted, element, make, onSingleClick } from "./dom.js";
import { state } from "./state.js";
import { zoom } from "./zoom.js";

const MANY_VALUES = 6;
const COMING = 4;
const conceptOf = (item) => state.concepts.get(item.concept);

function answer(choose) {
  forShown(({ items: [item], cursor }) => {
    const value = choose(item, cursor);
    return value !== undefined && write("answer", [{ ...item, value }]);
  });
}

export const answerByKey = (key) => answer((item) => valueOfKey(conceptOf(item), key));
export const answerAtCursor = () => answer((item, cursor) => choices(conceptOf(item))[cursor]?.[1]);
export const zoomSingle = () => zoom(`image/${state.shown.items[0].picture}`);

function drawCursor() {
  [...element("choices").children].forEach((button, place) => button.classList.toggle("current", place === state.shown.cursor));
}

export function moveAmongChoices(step) {
  forShown((shown) => {
    const count = choices(conceptOf(shown.items[0])).length;
    shown.cursor = ((shown.cursor ?? (step > 0 ? -1 : 0)) + step + count) % count;
    drawCursor();
    element("choices").children[shown.cursor].scrollIntoView({ block: "nearest" });
  });
}

export async function showSingle(cause, isNew) {
  const [item, ...coming] = state.view.items;
  const shown = state.shown;
  const before = isNew ? null : shown.items[0];
  if (isSameQuestion(item, before) && item.value === before.value) return;
  if (item.picture !== before?.picture) {
    const picture = make("img", { src: `image/${item.picture}`, alt: "The picture to annotate" });
    await picture.decode().catch(() => complain(new Error(`${item.image} cannot be shown.`)));
    element("picture").replaceChildren(picture);
  }
  // One may type ahead through a picture's questions, and no further.
  if (item.image !== before?.image || cause === "state") shown.turn += 1;
  Object.assign(shown, { items: [item], cursor: null });
  const concept = conceptOf(item);
  Object.assign(element("single").dataset, { image: item.image, concept: item.concept });
  const marked = item.source === "person" ? `. In the grid you marked “${spoken(item.value)}”` : "";
  element("count").textContent = `${counted(state.view.items.length, "question")} left for this picture${marked}`;
  element("question").textContent = asQuestion(concept);
  element("choices").classList.toggle("many", concept.values.length > MANY_VALUES);
  element("choices").replaceChildren(...choices(concept).map(([key, value]) =>
    onSingleClick(make("button", {}, make("kbd", {}, key || "↓"), spoken(value)), () => answer((now) => (now === item ? value : undefined)))));
  element("guide").replaceChildren(...guide(concept));
  const next = coming.slice(0, COMING).map((each) => conceptOf(each).wording);
  element("coming").textContent = next.length ? `Next: ${next.join("; ")}` : "";
}

element("picture").onclick = zoomSingle;
