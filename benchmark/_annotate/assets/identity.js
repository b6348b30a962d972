// Who is answering. Cookies hold it, because they alone outlast a change of the server's port.
import { inTurn, send } from "./connection.js";
import { element, make } from "./dom.js";
import { state } from "./state.js";

const COOKIE_SECONDS = 400 * 24 * 60 * 60;
const MOST_NAMES = 8;

function recall(key) {
  const cookie = document.cookie.split("; ").find((each) => each.startsWith(`${key}=`));
  try {
    return JSON.parse(decodeURIComponent(cookie.slice(key.length + 1)));
  } catch {
    return null;
  }
}

function remember(key, value) {
  document.cookie = `${key}=${encodeURIComponent(JSON.stringify(value))}; path=/; max-age=${COOKIE_SECONDS}; samesite=strict`;
}

export function nameSelf(name) {
  const others = (recall("cbm-names") ?? []).filter((each) => each.toLowerCase() !== name.toLowerCase());
  remember("cbm-names", [name, ...others].slice(0, MOST_NAMES));
  sessionStorage.setItem("annotator", name);
  element("name").value = name;
  return inTurn(() => {
    state.names = null;
    Object.assign(state.caller, { annotator: name, mode: state.screen === state.askingScreen ? state.screen : "away" });
    return send("state");
  });
}

// A new tab of a browser that several people have used asks which of them it is.
export function identify() {
  state.caller.browser = recall("cbm-browser") ?? crypto.randomUUID();
  remember("cbm-browser", state.caller.browser);
  const [own, names] = [sessionStorage.getItem("annotator"), recall("cbm-names") ?? []];
  if (own === null && names.length > 1) {
    state.names = names;
    state.caller.mode = "away";
    element("names").append(...names.map((name) => make("button", { onclick: () => nameSelf(name) }, name || "No name")));
  } else {
    state.caller.annotator = element("name").value = own ?? names[0] ?? "";
    sessionStorage.setItem("annotator", state.caller.annotator);
  }
}

element("name").onchange = () => nameSelf(element("name").value.trim());
element("name").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.stopPropagation();
  element("name").blur();
};
