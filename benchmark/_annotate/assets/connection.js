// The server. Actions run one after another, and the page moves on only when each is stored.
import { element } from "./dom.js";
import { state } from "./state.js";

const STOPPED = "The server has stopped. Your answers and marks are kept. Start annotate again, and open the address that it prints.";
const listeners = [];
let queue = Promise.resolve();

export const onView = (listener) => listeners.push(listener);

export async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => null);
  if (!response) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function complain(error, isPassing = false) {
  element("error").textContent = error?.message ?? "";
  state.problemIsPassing = isPassing;
}

export function inTurn(action) {
  document.body.ariaBusy = true;
  const mine = queue.then(action).catch(complain).then(() => {
    if (queue === mine) document.body.ariaBusy = false;
  });
  queue = mine;
  return mine;
}

export async function send(path, body = {}) {
  const reply = await call(path, { caller: state.caller, ...body });
  // A routine call keeps a refusal on the screen, so that it can be read.
  if (path !== "state" || state.problemIsPassing) complain(null);
  if (reply.edition !== state.edition) {
    state.concepts = new Map((await call("concepts")).map((each, column) => [each.name, { ...each, column }]));
    state.edition = reply.edition;
  }
  state.view = reply;
  for (const listener of listeners) await listener(path);
  return reply;
}

export const refresh = () => send("state").catch((error) => complain(error, true));

// `items` have their new values. A refusal is shown with the view as it is by now.
export function write(path, items, more = {}) {
  const values = items.map((item) => [item.image, item.concept, item.value]);
  const pictures = Object.fromEntries(items.map((item) => [item.image, item.picture]));
  return send(path, { values, pictures, ...more }).catch((error) => {
    complain(error);
    return refresh().then(() => null);
  });
}

// A key counts only for the questions that were on display when it was pressed.
export function forShown(action) {
  const turn = state.shown.turn;
  inTurn(() => state.shown.turn === turn && state.shown.items.length && action(state.shown));
}

addEventListener("pagehide", () => {
  navigator.sendBeacon("leave", new Blob([JSON.stringify({ caller: state.caller })], { type: "application/json" }));
});
