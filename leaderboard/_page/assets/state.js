// What is shown is decided by the address after the #, and by nothing else.
const report = JSON.parse(document.getElementById("data").textContent);
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const address = () => new URLSearchParams(location.hash.slice(1));

/** Strings among the children become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function navigate(changes) {
  const next = address();
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values].flat()) if (value !== "") next.append(key, value);
  }
  history.pushState(null, "", `#${next}`);
  render();
}

/** Fills a menu with [value, text] options, and returns the value that the address asks for. */
function choose(name, options, fallback = options[0]?.[0]) {
  const asked = options.find(([value]) => String(value) === address().get(name));
  const chosen = asked ? asked[0] : fallback;
  const menu = one(`select[name=${name}]`);
  menu.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
  return chosen;
}

const same = (values) => [...new Set(values)].map((value) => [value, value]);

function atBudget(board, budget) {
  const unpack = (text) => JSON.parse(fflate.strFromU8(fflate.unzlibSync(fflate.strToU8(atob(text), true))));
  board.unpacked ??= {};
  return (board.unpacked[budget] ??= unpack(board.packed[budget]));
}

function entryOf(at, metric, index) {
  const [value, text, spread, rank, mark, reason, low, high] =
    at.entries[metric]?.[index] ?? [null, "–", "", 0, "", "not computed for this row"];
  return { value, text, spread, rank, mark, reason, low, high };
}

function currentView() {
  const title = choose("dataset", same(report.boards.map((each) => each.title)));
  const board = report.boards.find((each) => each.title === title);
  const budget = choose("budget", same(board.budgets), board.budget);
  const at = atBudget(board, budget);
  const headings = Object.entries(board.metrics).map(([name, each]) => [name, each.heading]);
  const metric = choose("metric", headings, "f1_concept" in board.metrics ? "f1_concept" : headings[0][0]);
  const everyRow = at.order.map((index) => ({ ...board.rows[index], ...at.rows[index], index }));
  const orAll = (values) => [["", "All"], ...same(values)];
  const backbone = choose("backbone", orAll(everyRow.filter((row) => row.hasModels).map((row) => row.models)));
  const supervision = choose("supervision", orAll(everyRow.map((row) => row.supervision)));
  const hidden = address().getAll("hide");
  const rows = everyRow.filter((row) =>
    !hidden.includes(row.id) && [row.models, ""].includes(backbone) && [row.supervision, ""].includes(supervision));
  const label = (row) => (everyRow.filter((other) => other.name === row.name).length > 1 ? `${row.name}, ${row.models}` : row.name);
  const entry = (row, name) => entryOf(at, name, row.index);
  const heading = (name) => board.metrics[name]?.heading ?? name;
  return { board, budget, at, metric, everyRow, rows, hidden, label, entry, heading };
}
