// One picture, one question at a time.
import { asQuestion, choices, concepts, guide, spoken, valueOfKey } from "./concepts.js";
import { complain, inTurn, send, view } from "./connection.js";
import { counted, element, make, onSingleClick } from "./dom.js";
import { zoom } from "./zoom.js";

const MANY_VALUES = 6;
const COMING = 4;
let shown = null;
// Grows when the question changes other than by this tab's own step on the same picture.
let surprises = 0;

function answer(choose) {
  const before = surprises;
  inTurn(async () => {
    // Keys typed ahead must not answer for a picture that was not on screen yet.
    const value = shown && surprises === before ? choose(shown) : undefined;
    if (value !== undefined) await send("answer", { answers: [[shown.image, shown.concept, value]] });
  });
}

export async function showSingle(cause) {
  const [item, ...coming] = view.items;
  if (item.image === shown?.image && item.concept === shown.concept) return;
  if (item.image !== shown?.image) {
    const picture = make("img", { src: `image/${item.row}`, alt: "The picture to annotate" });
    await picture.decode().catch(() => complain(new Error(`${item.image} cannot be shown.`)));
    element("picture").replaceChildren(picture);
  }
  if (item.image !== shown?.image || cause === "state") surprises += 1;
  shown = item;
  const concept = concepts.get(item.concept);
  Object.assign(element("single").dataset, { image: item.image, concept: item.concept });
  element("count").textContent = `${counted(view.items.length, "question")} left for this picture`;
  element("question").textContent = asQuestion(concept);
  element("choices").classList.toggle("many", concept.values.length > MANY_VALUES);
  element("choices").replaceChildren(...choices(concept).map(([key, value]) =>
    onSingleClick(make("button", {}, make("kbd", {}, key), spoken(value)), () => answer((now) => (now === item ? value : undefined)))));
  element("guide").replaceChildren(...guide(concept));
  const next = coming.slice(0, COMING).map((each) => concepts.get(each.concept).wording);
  element("coming").textContent = next.length ? `Next: ${next.join("; ")}` : "";
}

export function hideSingle() {
  shown = null;
}

function moveFocus(step) {
  const buttons = [...element("choices").children];
  const from = buttons.indexOf(document.activeElement);
  buttons.at(from < 0 ? Math.min(step, 0) : (from + step) % buttons.length).focus();
}

export function singleKey(key) {
  if (key === "ARROWDOWN" || key === "ARROWUP") moveFocus(key === "ARROWDOWN" ? 1 : -1);
  else if (key === "Z") element("picture").click();
  else if (/^[YN?0-9]$/.test(key)) answer((item) => valueOfKey(concepts.get(item.concept), key));
  else return false;
  return true;
}

element("picture").onclick = () => zoom(`image/${shown.row}`);
