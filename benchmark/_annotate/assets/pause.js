// Between two rounds: the advice, and the next round's size and concepts.
import { inTurn, send } from "./connection.js";
import { element, make } from "./dom.js";
import { qualityNow } from "./quality.js";
import { state } from "./state.js";

const WELCOME = "Press Enter to begin. If several people answer, each should first give a name at the top.";
const boxes = () => [...element("concept-boxes").querySelectorAll("input")];
const ticked = () => boxes().filter((box) => box.checked).map((box) => box.value);

function count() {
  const [chosen, all] = [ticked().length, boxes().length];
  element("chosen-concepts").textContent = `Concepts to ask about: ${chosen === all ? "all" : `${chosen} of ${all}`}`;
  element("start").disabled = !chosen;
}

export function startRound(concepts = ticked()) {
  if (!concepts.length || !element("paused").reportValidity()) return;
  const [round, size] = [state.view.round, element("size").valueAsNumber];
  element("starting").hidden = false;
  inTurn(() => state.view.round === round && send("round", { size, concepts })).then(() => (element("starting").hidden = true));
}

function labelStart(isAdvised) {
  const { round } = state.view;
  element("start").classList.toggle("primary", isAdvised);
  element("start").replaceChildren(make("kbd", {}, round ? "S" : "Enter"), `Start round ${round + 1}${isAdvised ? "" : " anyway"}`);
}

async function advise(version) {
  element("paused-advice").textContent = "Measuring the model…";
  const { advice } = await qualityNow().catch((error) => ({ advice: { text: error.message, concepts: null } }));
  if (version !== state.pause.version) return;
  element("paused-advice").textContent = advice.text;
  element("paused-next").textContent = advice.next_step ?? "";
  labelStart(advice.concepts?.length !== 0);
  element("start-advised").hidden = [0, boxes().length].includes(advice.concepts?.length ?? 0);
  element("start-advised").onclick = () => startRound(advice.concepts);
}

export function showPause(isNew) {
  const { view } = state;
  if (isNew) {
    element("size").value = view.next_size;
    element("concept-boxes").replaceChildren(...[...state.concepts.keys()].map((name) =>
      make("label", {}, make("input", { type: "checkbox", value: name, checked: view.next_concepts.includes(name), onchange: count }), ` ${name}`)));
    count();
  } else if (state.pause.version === view.version) return;
  state.pause.version = view.version;
  element("paused-title").textContent = view.round ? `Round ${view.round} is finished` : "Ready to start";
  element("paused-next").textContent = "";
  element("start-advised").hidden = true;
  labelStart(true);
  if (view.round) advise(view.version);
  else element("paused-advice").textContent = WELCOME;
}

export function showFinished(isNew) {
  if (!isNew && state.pause.version === state.view.version) return;
  state.pause.version = state.view.version;
  qualityNow().then(({ advice }) => advice.next_step, (error) => error.message).then((text) => (element("finished-next").textContent = text));
}

element("paused").onsubmit = (event) => {
  event.preventDefault();
  startRound();
};
