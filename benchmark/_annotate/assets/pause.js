// Between two rounds: the advice, and the next round's size and concepts.
import { concepts } from "./concepts.js";
import { inTurn, send, view } from "./connection.js";
import { element, make } from "./dom.js";
import { qualityNow } from "./quality.js";

const WELCOME = "Press Enter to begin. If several people answer, each should first give a name at the top.";
const boxes = [...concepts.keys()].map((name) => make("input", { type: "checkbox", value: name, onchange: count }));
const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
let shownAt = null;

function count() {
  const chosen = ticked().length;
  element("chosen-concepts").textContent = `Concepts to ask about: ${chosen === boxes.length ? "all" : `${chosen} of ${boxes.length}`}`;
  element("start").disabled = !chosen;
}

function start(names) {
  const label = element("start").textContent;
  Object.assign(element("start"), { disabled: true, textContent: "Choosing the questions…" });
  const round = view.round;
  const begin = () => view.round === round && send("round", { size: element("size").valueAsNumber, concepts: names });
  inTurn(begin).then(() => Object.assign(element("start"), { disabled: false, textContent: label }));
}

async function advise(changes) {
  element("paused-advice").textContent = "Measuring the model…";
  const { advice } = await qualityNow().catch((error) => ({ advice: { text: error.message, concepts: [] } }));
  if (changes !== shownAt) return;
  element("paused-advice").textContent = advice.text;
  element("start-advised").hidden = [0, boxes.length].includes(advice.concepts.length);
  element("start-advised").onclick = () => start(advice.concepts);
}

export function showPause() {
  if (shownAt === view.changes) return;
  if (shownAt === null) {
    element("size").value = view.next_size;
    for (const box of boxes) box.checked = view.next_concepts.includes(box.value);
    count();
    if (!document.activeElement.matches("input")) element("start").focus();
  }
  shownAt = view.changes;
  element("paused-title").textContent = view.round ? `Round ${view.round} is finished` : "Ready to start";
  element("start").textContent = `Start round ${view.round + 1}`;
  element("start-advised").hidden = true;
  if (view.round) advise(shownAt);
  else element("paused-advice").textContent = WELCOME;
}

export function hidePause() {
  shownAt = null;
}

element("concept-boxes").append(...boxes.map((box) => make("label", {}, box, ` ${box.value}`)));
element("paused").onsubmit = (event) => {
  event.preventDefault();
  start(ticked());
};
