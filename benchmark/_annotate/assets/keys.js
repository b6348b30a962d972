// Every key of the page. What a key does depends on the section, and never on an earlier click.
import { markByKey, moveAmongTiles, saveSheet, zoomTile } from "./grid.js";
import { redo, undo } from "./history.js";
import { startRound } from "./pause.js";
import { open } from "./screens.js";
import { answerAtCursor, answerByKey, moveAmongChoices, zoomSingle } from "./single.js";
import { state } from "./state.js";
import { closer, closeZoom, further, isZoomed } from "./zoom.js";

const ANSWERS = [..."YN?1234567890"];
const ANYWHERE = ["single", "grid", "waiting", "welcome", "paused", "finished", "review", "quality"];

// [where, keys, action]. Enter starts no round after the first: it may be left over from a sheet.
const KEYS = [
  [ANYWHERE, ["A"], () => open("single")],
  [ANYWHERE, ["G"], () => open("grid")],
  [ANYWHERE, ["R"], () => open("review")],
  [ANYWHERE, ["Q"], () => open("quality")],
  [ANYWHERE, ["U", "BACKSPACE", "CTRL+Z"], undo],
  [ANYWHERE, ["I", "CTRL+SHIFT+Z", "CTRL+Y"], redo],
  [["single"], ANSWERS, answerByKey],
  [["single"], ["ARROWUP"], () => moveAmongChoices(-1)],
  [["single"], ["ARROWDOWN"], () => moveAmongChoices(1)],
  [["single"], ["ENTER"], answerAtCursor],
  [["single"], ["Z"], zoomSingle],
  [["grid"], ANSWERS, markByKey],
  [["grid"], ["ARROWLEFT"], () => moveAmongTiles(-1, 0)],
  [["grid"], ["ARROWRIGHT"], () => moveAmongTiles(1, 0)],
  [["grid"], ["ARROWUP"], () => moveAmongTiles(0, -1)],
  [["grid"], ["ARROWDOWN"], () => moveAmongTiles(0, 1)],
  [["grid"], ["ENTER"], saveSheet],
  [["grid"], ["Z"], zoomTile],
  [["welcome"], ["ENTER", "S"], () => startRound()],
  [["paused"], ["S"], () => startRound()],
  [["zoom"], ["+", "="], closer],
  [["zoom"], ["-"], further],
  [["zoom"], ["Z"], closeZoom],
];

function place() {
  if (isZoomed()) return "zoom";
  return state.section === "paused" && !state.view.round ? "welcome" : state.section;
}

function keyName({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  const modifiers = altKey ? "ALT+" : ctrlKey || metaKey ? `CTRL+${shiftKey ? "SHIFT+" : ""}` : "";
  return modifiers + key.toUpperCase().replace("/", "?");
}

const CONTROLS = "button, summary, input[type=checkbox]";

document.addEventListener("keydown", (event) => {
  if (event.key === "Tab") state.isTabbing = true;
  const isControl = event.target.matches(CONTROLS);
  if (!isControl && event.target.matches("input, select")) return;
  // Enter and Space press a control only straight after Tab has reached it.
  if (isControl && state.isTabbing && ["Enter", " "].includes(event.key)) return;
  const key = keyName(event);
  const action = KEYS.find(([places, keys]) => places.includes(place()) && keys.includes(key))?.[2];
  if (!action) return;
  event.preventDefault();
  if (isControl && !isZoomed()) event.target.blur();
  state.isTabbing = false;
  if (!event.repeat || key.startsWith("ARROW")) action(key);
});

// A click leaves the focus on no control.
document.addEventListener("pointerdown", () => (state.isTabbing = false));
document.addEventListener("click", (event) => {
  if (event.detail && !isZoomed() && document.activeElement.matches(CONTROLS)) document.activeElement.blur();
});
document.getElementById("zoom").addEventListener("close", () => state.isTabbing || document.activeElement.blur());
