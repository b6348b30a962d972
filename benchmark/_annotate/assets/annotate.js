// The page's start. state.js holds what it remembers, and keys.js what each key does.
import { inTurn, refresh, send } from "./connection.js";
import { element, onSingleClick } from "./dom.js";
import { redo, undo } from "./history.js";
import { identify } from "./identity.js";
import "./keys.js";
import { open } from "./screens.js";
import { state } from "./state.js";

const POLL_MILLISECONDS = 2500;

for (const button of document.querySelectorAll("nav button")) onSingleClick(button, () => open(button.dataset.screen));
onSingleClick(element("undo"), undo);
onSingleClick(element("redo"), redo);
element("take-over").onclick = () => inTurn(() => send("take-over"));

state.screen = state.askingScreen = state.caller.mode = sessionStorage.getItem("screen") ?? "single";
identify();
await inTurn(async () => {
  await refresh();
  // Unsaved marks are where the work was left.
  if (state.view?.marks && !sessionStorage.getItem("screen")) open("grid");
});

(function poll() {
  setTimeout(() => inTurn(refresh).then(poll), POLL_MILLISECONDS);
})();
