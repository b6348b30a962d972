// Every answer, to be changed in place.
import { asQuestion, choices, concepts, spoken, valueButtons } from "./concepts.js";
import { call, caller, complain, inTurn, send } from "./connection.js";
import { counted, element, make, number } from "./dom.js";
import { zoomable } from "./zoom.js";

const PAGE = 48;
const DOUBTFUL = 0.2;
const filter = (name) => element(`filter-${name}`);
let wanted = PAGE;
let requests = 0;

// Values are kept as JSON, so that "all", "can't tell" and any name stay apart.
function offer(select, all, entries) {
  const before = select.value;
  select.replaceChildren(new Option(all, ""), ...entries.map(([text, value]) => new Option(text, JSON.stringify(value))));
  select.value = [...select.options].some((option) => option.value === before) ? before : "";
}

const chosen = (name) => (filter(name).value ? JSON.parse(filter(name).value) : null);

function remark(item) {
  const given = Object.entries(item.given);
  if (item.conflict) return `To decide. ${given.map(([name, value]) => `${name || "No name"}: ${spoken(value)}`).join("; ")}`;
  const names = given.map(([name]) => name).filter(Boolean).join(" and ");
  if (item.checked) return names ? `Checked by ${names}.` : "Checked.";
  const doubt = item.expected && item.suspicion > DOUBTFUL ? `Similar pictures suggest ${item.expected}.` : "";
  return [names && `By ${names}.`, doubt].filter(Boolean).join(" ");
}

function tile(item, picture = zoomable(`image/${item.row}`, item.image)) {
  const concept = concepts.get(item.concept);
  const decide = (value) => inTurn(async () => {
    await send("answer", { answers: [[item.image, item.concept, value]], final: true });
    // The list keeps its order until it is opened again, so that nothing jumps under the pointer.
    node.replaceWith(tile({ ...item, value, conflict: false, checked: true, given: { [caller.annotator]: value } }, picture));
  });
  const node = make(
    "div",
    { className: item.conflict ? "tile conflict" : "tile" },
    picture,
    make("p", { className: "note" }, item.image),
    make("p", {}, make("strong", {}, asQuestion(concept))),
    valueButtons(concept, item.conflict ? undefined : item.value, decide),
    make("p", { className: item.conflict ? "note problem" : "note" }, remark(item)),
  );
  Object.assign(node.dataset, { image: item.image, concept: item.concept });
  return node;
}

async function load() {
  const concept = concepts.get(chosen("concept"));
  offer(filter("value"), "any", concept ? choices(concept).map(([, value]) => [spoken(value), [value]]) : []);
  filter("value").disabled = !concept;
  element("answers").ariaBusy = true;
  const request = (requests += 1);
  const { items, total, annotators } = await call("review", {
    concept: chosen("concept"),
    values: chosen("value"),
    annotator: chosen("annotator"),
    search: filter("search").value,
    order: filter("order").value,
    count: wanted,
  });
  if (request !== requests) return;
  offer(filter("annotator"), "anyone", annotators.map((name) => [name || "no name", name]));
  const how = "Click a value to change an answer, or the marked one to confirm it.";
  element("review-count").textContent = total ? `${number(items.length)} of ${counted(total, "answer")}. ${how}` : "No such answers.";
  element("answers").replaceChildren(...items.map((item) => tile(item)));
  element("answers").ariaBusy = false;
  element("more").hidden = items.length === total;
}

export function openReview(count = PAGE) {
  wanted = count;
  return load().catch(complain);
}

offer(filter("concept"), "all", [...concepts.keys()].map((name) => [name, name]));
element("filters").oninput = () => openReview();
element("filters").onsubmit = (event) => event.preventDefault();
element("more").onclick = () => openReview(wanted + PAGE);
