// Which section is on display, and all that surrounds it.
import { inTurn, onView, send } from "./connection.js";
import { counted, element, make } from "./dom.js";
import { noteSeen, showGrid } from "./grid.js";
import { showReversal } from "./history.js";
import { showFinished, showPause } from "./pause.js";
import { showQuality } from "./quality.js";
import { openReview } from "./review.js";
import { showSingle } from "./single.js";
import { state } from "./state.js";

const SECTIONS = ["who", "single", "grid", "waiting", "paused", "finished", "review", "quality"];
const isAsking = (name) => name === "single" || name === "grid";

// Opening Review or Quality a second time goes back to the questions.
export function open(name) {
  inTurn(() => {
    state.screen = name === state.screen && !isAsking(name) ? state.askingScreen : name;
    if (isAsking(state.screen)) state.askingScreen = state.screen;
    sessionStorage.setItem("screen", state.askingScreen);
    state.caller.mode = isAsking(state.screen) && !state.names ? state.screen : "away";
    return send("state");
  });
}

function showProgress() {
  const { view } = state;
  const round = view.is_second_opinion
    ? "A second opinion: someone else has answered this too. "
    : `Round ${view.round}: ${view.images_left} of ${counted(view.images, "picture")} left. `;
  const unsaved = view.marks ? ` ${counted(view.marks, "mark")} in the grid not saved yet.` : "";
  element("progress").textContent = `${view.images_left ? round : ""}${counted(view.answers, "answer")} saved.${unsaved}`;
  Object.assign(element("progress").dataset, { answers: view.answers, round: view.round });
  Object.assign(element("conflicts"), { hidden: !view.conflicts, textContent: `${view.conflicts} to decide` });
  element("notes").replaceChildren(...view.notes.map((note) => make("li", {}, note)));
  const others = view.others.map((name) => name || "another tab").join(" and ");
  element("waiting-for").textContent = `The last questions of this round are with ${others}.`;
  element("redo").disabled = !view.can_redo;
}

onView(async (cause) => {
  const { view, screen } = state;
  const section = state.names ? "who" : !isAsking(screen) || view.phase === "asking" ? screen : view.phase;
  const isNew = section !== state.section || state.edition !== state.sectionEdition;
  const isReversal = cause === "undo" || cause === "redo";
  if (section === "single") await showSingle(cause, isNew);
  else if (section === "grid") await showGrid(cause, isNew);
  else if (isNew) Object.assign(state.shown, { items: [], turn: state.shown.turn + 1 });
  Object.assign(state, { section, sectionEdition: state.edition });
  for (const name of SECTIONS) element(name).hidden = name !== section;
  element("grid-actions").hidden = section !== "grid";
  element("footer").hidden = section === "who";
  for (const button of document.querySelectorAll("nav button")) button.ariaPressed = button.dataset.screen === screen;
  if (isReversal) showReversal(cause);
  else if (cause !== "state") element("latest").replaceChildren();
  showProgress();
  noteSeen();
  if (section === "paused") showPause(isNew);
  if (section === "finished") showFinished(isNew);
  if (section === "quality") showQuality();
  if (section === "review" && (isNew || isReversal)) openReview(isNew ? undefined : state.review.count);
});
