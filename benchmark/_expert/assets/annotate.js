const element = (id) => document.getElementById(id);
const MESSAGES = {
  refitting: "Choosing the next questions…",
  finished: "Every question is answered. Stop the server and run fit.",
};
let state = { phase: "refitting" };
let queue = Promise.resolve();

const current = () => state.questions?.find((question) => !question.answered);
const wording = (question) => question.prompt || question.concept;

function make(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (response?.ok) return reply;
  throw new Error(reply?.error ?? "The server has stopped. Earlier answers are saved; start annotate again.");
}

// Actions run one after another, and the page moves on only when the server has stored each.
function act(action) {
  const image = state.image;
  queue = queue
    .then(async () => {
      // Keys typed ahead must not answer for a picture that was not on screen yet.
      const next = await action(state.image === image);
      if (next) await show(next);
    })
    .catch((error) => { element("error").textContent = error.message; });
}

function answer(choose) {
  act((samePicture) => {
    const question = samePicture && current();
    const value = question ? choose(question) : undefined;
    return value !== undefined && call("answer", { image: state.image, concept: question.concept, value });
  });
}

function choices(question) {
  const keyed = question.prompt
    ? [["Y", "yes"], ["N", "no"]]
    : question.values.map((value, index) => [index < 9 ? `${index + 1}` : "↓", value]);
  return [...keyed, ["?", null]];
}

async function show(next) {
  if (next.row !== undefined && next.row !== state.row) {
    element("picture").src = `image/${next.row}`;
    await element("picture").decode().catch(() => { next.error = `${next.image} cannot be shown.`; });
  }
  state = next;
  const question = current();
  element("error").textContent = state.error;
  element("message").textContent = state.error ? "" : MESSAGES[state.phase] ?? "";
  element("desk").hidden = !question;
  element("desk").dataset.image = state.image ?? "";
  element("progress").dataset.answers = state.answers;
  const place = question ? `Round ${state.round}: ${state.images_left} of ${state.images} images left. ` : "";
  element("progress").textContent = `${place}${state.answers.toLocaleString("en")} answers saved.`;
  if (state.phase === "refitting" && !state.error) setTimeout(() => act(() => call("state")), 200);
  if (!question) return;

  const position = state.questions.indexOf(question);
  element("count").textContent = `Question ${position + 1} of ${state.questions.length} for this image`;
  element("question").textContent = `${wording(question)}?`;
  element("choices").replaceChildren(...choices(question).map(([key, value]) => {
    const button = make("button", value ?? "can't tell");
    button.prepend(make("kbd", key));
    button.onclick = () => answer((asked) => (asked === question ? value : undefined));
    return button;
  }));
  element("around").replaceChildren(...state.questions.slice(Math.max(position - 3, 0), position + 4).map(
    (each) => make("li", wording(each) + (each.answered ? `: ${each.answer ?? "can't tell"}` : ""), each === question ? "now" : ""),
  ));
}

async function toggleQuality() {
  const panel = element("quality");
  panel.hidden = !panel.hidden;
  if (panel.hidden) return;
  element("summary").textContent = "Measuring…";
  const quality = await call("quality").catch((error) => ({ summary: error.message, concepts: [] }));
  element("summary").textContent = quality.summary;
  element("trend").textContent = quality.trend;
  panel.querySelector("tbody").replaceChildren(...quality.concepts.map((concept) => {
    const row = document.createElement("tr");
    row.append(...["name", "present", "absent", "f1"].map((field) => make("td", concept[field])));
    return row;
  }));
  panel.scrollIntoView();
}

function moveFocus(step) {
  const buttons = [...element("choices").children];
  buttons.at((buttons.indexOf(document.activeElement) + step) % buttons.length)?.focus();
}

const undo = () => act(() => call("undo", {}));
element("undo").onclick = undo;
element("show-quality").onclick = toggleQuality;
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const key = event.key.toUpperCase().replace("/", "?");
  const commands = { U: undo, BACKSPACE: undo, Q: toggleQuality, ARROWDOWN: () => moveFocus(1), ARROWUP: () => moveFocus(-1) };
  if (key in commands) commands[key]();
  else if (/^[YN?1-9]$/.test(key)) answer((question) => choices(question).find(([own]) => own === key)?.[1]);
  else return;
  event.preventDefault();
});
act(() => call("state"));
