// The advice, and the counts behind it.
import { call, complain } from "./connection.js";
import { element, make, percent } from "./dom.js";
import { state } from "./state.js";

export function qualityNow() {
  const { quality, view } = state;
  if (quality.version !== view.version) {
    const forget = (error) => {
      quality.version = null;
      throw error;
    };
    // One fit at a time: the next waits for the last.
    const reply = Promise.allSettled([quality.reply]).then(() => call("quality")).catch(forget);
    Object.assign(quality, { version: view.version, reply });
  }
  return quality.reply;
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
  element("next-step").textContent = advice.next_step;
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
      "A model can be right on most pictures and still miss a rare value. F1 is 2 × found / (2 × found + missed + claimed), and 1 at best.",
      ["Value", "Found where present", "Claimed where absent", "F1 (95% interval)"],
      concepts.flatMap((each) => each.values.map(valueRow)),
    ),
  );
}

// Not awaited by its caller: a fit takes a while, and the page goes on listening.
export async function showQuality() {
  const { quality, view } = state;
  if (quality.drawnVersion === view.version || quality.isMeasuring) return;
  Object.assign(quality, { drawnVersion: view.version, isMeasuring: true });
  element("next-step").textContent = "";
  element("advice").textContent = "Measuring the model…";
  element("figures").classList.add("stale");
  try {
    draw(await qualityNow());
    element("figures").classList.remove("stale");
  } catch (error) {
    element("advice").textContent = "";
    complain(error);
  }
  quality.isMeasuring = false;
}
