// How a concept's question, choices and guide are shown on every screen.
import { make, onSingleClick } from "./dom.js";
import { zoomable } from "./zoom.js";

export const spoken = (value) => value ?? "can't tell";
export const asQuestion = (concept) => (concept.wording.endsWith("?") ? concept.wording : `${concept.wording}?`);
export const isSameQuestion = (one, other) => ["image", "picture", "concept"].every((part) => one?.[part] === other?.[part]);

// [key, value] pairs. The value null is "can't tell".
export function choices(concept) {
  const keyed = concept.is_binary
    ? [["Y", "yes"], ["N", "no"]]
    : concept.values.map((value, index) => ["1234567890"[index] ?? "", value]);
  return [...keyed, ["?", null]];
}

// Undefined if the key means nothing for this concept.
export const valueOfKey = (concept, key) => choices(concept).find(([own]) => own === key)?.[1];

export function valueButtons(concept, chosen, choose) {
  const buttons = choices(concept).map(([key, value]) => {
    const button = make("button", { type: "button", ariaPressed: value === chosen }, spoken(value));
    if (/\d/.test(key)) button.dataset.digit = key;
    return onSingleClick(button, () => choose(value));
  });
  return make("div", { className: "values" }, ...buttons);
}

export function guide(concept) {
  const examples = concept.examples.map((value, index) =>
    make("figure", {}, zoomable(`example/${concept.column}/${index}`, `An example of ${value}`), make("figcaption", {}, value)));
  return concept.description ? [make("p", {}, concept.description), ...examples] : examples;
}
