// Undo and redo, and the words that say what they did.
import { spoken } from "./concepts.js";
import { inTurn, send } from "./connection.js";
import { counted, element, make } from "./dom.js";
import { state } from "./state.js";

export const undo = () => inTurn(() => send("undo"));
export const redo = () => inTurn(() => send("redo"));

export function showReversal(cause) {
  const { reversal } = state.view;
  if (!reversal) return element("latest").replaceChildren(`You have nothing to ${cause}.`);
  const { kind, items, now, is_answered: isAnswered } = reversal;
  const done = cause === "undo" ? "Undone" : "Redone";
  const { wording } = state.concepts.get(items[0].concept);
  if (items.length > 1) return element("latest").replaceChildren(`${done}: ${counted(items.length, kind)} about ${wording}.`);
  const [{ image, picture, value }] = items;
  const what = kind === "answer" ? "" : `your ${kind} `;
  const left = cause === "undo" && kind !== "mark" && isAnswered ? ` It is “${spoken(now)}” now.` : "";
  const thumbnail = make("img", { src: `image/${picture}?size=small`, alt: "" });
  return element("latest").replaceChildren(thumbnail, `${done}: ${what}“${spoken(value)}” for ${wording} of ${image}.${left}`);
}
