// The server, and what it last said this tab should show.
import { element } from "./dom.js";

const STOPPED = "The server has stopped. Earlier answers are saved. Start annotate again, and open the address that it prints.";
const listeners = [];
let queue = Promise.resolve();

export const caller = { tab: crypto.randomUUID(), annotator: sessionStorage.getItem("annotator") ?? "", mode: "single" };
export let view = null;
export const onView = (listener) => listeners.push(listener);

export async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => null);
  if (!response) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function complain(error) {
  element("error").textContent = error?.message ?? "";
}

// Actions run one after another, and the page moves on only when the server has stored each.
export function inTurn(action) {
  queue = queue.then(action).catch(complain);
  return queue;
}

export async function send(path, body = {}) {
  const reply = await call(path, { caller, ...body });
  // A routine call keeps a refusal on the screen, so that it can be read.
  if (path !== "state" || element("error").textContent === STOPPED) complain(null);
  view = reply;
  for (const listener of listeners) await listener(path);
  return reply;
}

export const refresh = () => inTurn(() => send("state"));

addEventListener("pagehide", () => {
  navigator.sendBeacon("leave", new Blob([JSON.stringify({ caller })], { type: "application/json" }));
});
