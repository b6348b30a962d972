// Which screen is shown, and what the keys do on it.
import { concepts, spoken } from "./concepts.js";
import { caller, inTurn, onView, refresh, send, view } from "./connection.js";
import { counted, element, make, onSingleClick } from "./dom.js";
import { gridKey, hideGrid, showGrid } from "./grid.js";
import { hidePause, showPause } from "./pause.js";
import { showQuality } from "./quality.js";
import { openReview } from "./review.js";
import { hideSingle, showSingle, singleKey } from "./single.js";
import { isZoomed, zoomKey } from "./zoom.js";

const POLL_MILLISECONDS = 2500;
const SECTIONS = ["single", "grid", "waiting", "paused", "finished", "review", "quality"];
const SCREEN_KEYS = { A: "single", G: "grid", R: "review", Q: "quality" };
const isAsking = (name) => name === "single" || name === "grid";
const buttons = [...document.querySelectorAll("nav button")];
let screen = "single";
let askingScreen = "single";
let section = null;

function showProgress() {
  const round = view.is_second_opinion
    ? "A second opinion: someone else has answered this too. "
    : `Round ${view.round}: ${view.images_left} of ${counted(view.images, "picture")} left. `;
  element("progress").textContent = `${view.images_left ? round : ""}${counted(view.answers, "answer")} saved.`;
  Object.assign(element("progress").dataset, { answers: view.answers, round: view.round });
  Object.assign(element("conflicts"), { hidden: !view.conflicts, textContent: `${view.conflicts} to decide` });
  element("notes").replaceChildren(...view.notes.map((note) => make("li", {}, note)));
  const others = view.others.map((name) => name || "another tab").join(" and ");
  element("waiting-for").textContent = `The last questions of this round are with ${others}.`;
}

function showUndone(undone) {
  const [first] = undone;
  const latest = element("latest");
  if (!first) return latest.replaceChildren("You have no answer to undo.");
  const wording = concepts.get(first.concept).wording;
  if (undone.length > 1) return latest.replaceChildren(`Undone: ${undone.length} answers about ${wording}.`);
  const now = first.is_open ? "" : ` It is “${spoken(first.now)}” again.`;
  const picture = make("img", { src: `image/${first.row}?size=small`, alt: "" });
  return latest.replaceChildren(picture, `Undone: “${spoken(first.value)}” for ${wording} of ${first.image}.${now}`);
}

onView(async (cause) => {
  const next = !isAsking(screen) || view.phase === "asking" ? screen : view.phase;
  if (next === "single") await showSingle(cause);
  else hideSingle();
  if (next === "grid") await showGrid();
  else hideGrid();
  section = next;
  for (const name of SECTIONS) element(name).hidden = name !== section;
  for (const button of buttons) button.ariaPressed = button.dataset.screen === screen;
  element("undo-bar").hidden = section === "quality" || !view.answers && cause !== "undo" && !element("latest").textContent;
  if (section === "paused") showPause();
  else hidePause();
  if (section === "quality") showQuality();
  if (cause === "undo") showUndone(view.undone);
  else if (cause !== "state") element("latest").replaceChildren();
  showProgress();
});

function open(name) {
  inTurn(async () => {
    screen = name === screen && !isAsking(name) ? askingScreen : name;
    if (isAsking(screen)) askingScreen = screen;
    caller.mode = isAsking(screen) ? screen : "away";
    document.activeElement.blur();
    await send("state");
    if (screen === "review") openReview();
  });
}

const undo = () => inTurn(() => send("undo").then(() => section === "review" && openReview()));

function onKey(key) {
  if (isZoomed()) return zoomKey(key);
  if (key in SCREEN_KEYS) open(SCREEN_KEYS[key]);
  else if ((key === "U" || key === "BACKSPACE") && section !== "quality") undo();
  else return { single: singleKey, grid: gridKey }[section]?.(key);
  return true;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const isHeld = event.repeat && !event.key.startsWith("Arrow");
  if (isHeld || onKey(event.key.toUpperCase().replace("/", "?"))) event.preventDefault();
});

element("name").value = caller.annotator;
element("name").onchange = () => inTurn(() => {
  caller.annotator = element("name").value.trim();
  sessionStorage.setItem("annotator", caller.annotator);
  return send("state");
});
element("name").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  if (section === "paused") element("start").focus();
  else element("name").blur();
};
for (const button of buttons) onSingleClick(button, () => open(button.dataset.screen));
onSingleClick(element("undo"), undo);
element("take-over").onclick = () => inTurn(() => send("take-over"));

(async function poll() {
  await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
})();
