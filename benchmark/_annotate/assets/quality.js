// The advice, and the counts behind it.
import { call, complain, view } from "./connection.js";
import { element, make, percent } from "./dom.js";

let latest = { changes: null };
let shownAt = null;
let isMeasuring = false;

export function qualityNow() {
  if (latest.changes !== view.changes) {
    const forget = (error) => {
      latest = { changes: null };
      throw error;
    };
    latest = { changes: view.changes, quality: call("quality").catch(forget) };
  }
  return latest.quality;
}

function table(title, explanation, header, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const whole = make("table", {}, make("thead", {}, line("th", header)), make("tbody", {}, ...rows.map((row) => line("td", row))));
  const parts = [make("h3", {}, title), make("p", { className: "note" }, explanation), make("div", { className: "scroll" }, whole)];
  return rows.length ? parts : [];
}

function valueRow({ name, present, absent, found, false_alarms: alarms, f1, f1_interval: range }) {
  const score = range ? `${f1.toFixed(2)} (${range.map((end) => end.toFixed(2)).join(" to ")})` : "too few to tell";
  return [name, `${found} of ${present}`, `${alarms} of ${absent}`, score];
}

function draw({ advice, summary, trend, concepts, agreement }) {
  element("advice").textContent = advice.text;
  element("summary").textContent = summary;
  element("trend").textContent = trend;
  element("tables").replaceChildren(
    ...table(
      "Each concept",
      "The audit pictures are drawn at random, and the model never learns from them. The range is a 95% interval.",
      ["Concept", "The model is", "On all pictures, probably"],
      concepts.map((each) => [each.name, `right on ${each.right} of ${each.audited}`, each.interval.map(percent).join(" to ")]),
    ),
    ...table(
      "People's agreement",
      "On the questions that two people answered separately. Kappa is 1 for full agreement, and 0 for that of chance.",
      ["Concept", "Two people", "Kappa"],
      agreement.map((each) => [each.concept, `agree on ${each.agreed} of ${each.compared}`, each.kappa?.toFixed(2) ?? "–"]),
    ),
    ...table(
      "Each value",
      "A model can be right on most pictures and still miss a rare value. F1 weighs both errors, and is 1 at best.",
      ["Value", "Found where present", "Claimed where absent", "F1 (95% interval)"],
      concepts.flatMap((each) => each.values.map(valueRow)),
    ),
  );
}

// Not awaited by its caller: a fit takes a while, and the page goes on listening.
export async function showQuality() {
  if (shownAt === view.changes || isMeasuring) return;
  [shownAt, isMeasuring] = [view.changes, true];
  element("advice").textContent = "Measuring the model…";
  element("figures").classList.add("stale");
  try {
    draw(await qualityNow());
    element("figures").classList.remove("stale");
  } catch (error) {
    element("advice").textContent = "";
    complain(error);
  }
  isMeasuring = false;
}
