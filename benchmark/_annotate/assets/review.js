// Every answer, to be changed in place.
import { asQuestion, choices, spoken, valueButtons } from "./concepts.js";
import { call, complain, inTurn, write } from "./connection.js";
import { counted, element, make, number } from "./dom.js";
import { state } from "./state.js";
import { zoomable } from "./zoom.js";

const PAGE = 48;
const DOUBTFUL = 0.2;
const filter = (name) => element(`filter-${name}`);

// Values are kept as JSON, so that "all", "can't tell" and any name stay apart.
function offer(select, all, entries) {
  const before = select.value;
  select.replaceChildren(new Option(all, ""), ...entries.map(([text, value]) => new Option(text, JSON.stringify(value))));
  select.value = [...select.options].some((option) => option.value === before) ? before : "";
}

const chosen = (name) => (filter(name).value ? JSON.parse(filter(name).value) : null);

function opinions({ given, in_table: inTable }) {
  const all = given.map(([name, value]) => `${name || "No name"}: ${spoken(value)}`);
  return [...all, ...(inTable === null ? [] : [`Label table: ${inTable}`])].join("; ");
}

function remark({ standing, expected, suspicion }) {
  if (standing.source === "conflict") return `To decide. ${opinions(standing)}`;
  if (standing.source === "table") return opinions(standing);
  const names = standing.given.map(([name]) => name).filter(Boolean).join(" and ");
  if (standing.checked) return names ? `Checked by ${names}.` : "Checked.";
  const doubt = expected && suspicion > DOUBTFUL ? `Similar pictures suggest ${expected}.` : "";
  return [names && `By ${names}.`, doubt].filter(Boolean).join(" ");
}

function tile(item, picture = zoomable(`image/${item.picture}`, item.image)) {
  const concept = state.concepts.get(item.concept);
  const { source, value, revision } = item.standing;
  const decide = (chosen) => inTurn(async () => {
    const reply = node.isConnected && await write("decide", [{ ...item, value: chosen }], { revision });
    if (!reply) return;
    // The list keeps its order until it is opened again, so that nothing jumps under the pointer.
    node.replaceWith(tile({ ...item, standing: reply.standing }, picture));
    if (!reply.is_stale) return;
    const now = opinions(reply.standing) || "It has no answer";
    complain(new Error(`Not saved: ${concept.wording} of ${item.image} has changed since you opened Review. ${now}. Click again to overrule that.`));
  });
  const node = make(
    "div",
    { className: source === "conflict" ? "tile conflict" : "tile" },
    picture,
    make("p", { className: "note" }, item.image),
    make("p", {}, make("strong", {}, asQuestion(concept))),
    valueButtons(concept, source === "person" || source === "table" ? value : undefined, decide),
    make("p", { className: source === "conflict" ? "note problem" : "note" }, remark(item)),
  );
  Object.assign(node.dataset, { image: item.image, concept: item.concept });
  return node;
}

async function load() {
  offer(filter("concept"), "all", [...state.concepts.keys()].map((name) => [name, name]));
  const concept = state.concepts.get(chosen("concept"));
  offer(filter("value"), "any", concept ? choices(concept).map(([, value]) => [spoken(value), [value]]) : []);
  filter("value").disabled = !concept;
  element("answers").ariaBusy = true;
  const request = (state.review.requests += 1);
  const { items, total, annotators } = await call("review", {
    concept: chosen("concept"),
    values: chosen("value"),
    annotator: chosen("annotator"),
    search: filter("search").value,
    order: filter("order").value,
    count: state.review.count,
  });
  if (request !== state.review.requests) return;
  offer(filter("annotator"), "anyone", annotators.map((name) => [name || "no name", name]));
  const how = "Click a value to change an answer, or the marked one to confirm it.";
  element("review-count").textContent = total ? `${number(items.length)} of ${counted(total, "answer")}. ${how}` : "No such answers.";
  element("answers").replaceChildren(...items.map((item) => tile(item)));
  element("answers").ariaBusy = false;
  element("more").hidden = items.length === total;
}

export function openReview(count = PAGE) {
  state.review.count = count;
  return load().catch(complain);
}

element("filters").oninput = () => openReview();
// A list that kept the focus would take the page's keys for its own.
element("filters").onchange = (event) => event.target.matches("select") && !state.isTabbing && event.target.blur();
element("filters").onsubmit = (event) => event.preventDefault();
element("more").onclick = () => openReview(state.review.count + PAGE);
