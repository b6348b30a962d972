// A column is {key, title, hint, higher, cell(item)}, and a cell {text, value, spread, rank, mark, hint}.

function compareCells(a, b, descending) {
  const [first, second] = [a, b].map((cell) => (cell.value === undefined ? cell.text : cell.value));
  // Missing values come last in both directions.
  if (first === null || second === null) return (first === null) - (second === null);
  const order = typeof first === "number" ? first - second : first.localeCompare(second, "en", { numeric: true });
  return descending ? -order : order;
}

function cellElement(cell) {
  const made = element("td", { className: cell.className ?? "" });
  if (cell.hint) made.title = cell.hint;
  if (typeof cell.value === "number") made.dataset.value = cell.value;
  made.append(element("span", { className: `rank-${cell.rank ?? 0}` }, cell.text), cell.mark ?? "");
  if (cell.spread) made.append(" ", element("small", {}, cell.spread));
  return made;
}

function csvLink(name, lines) {
  // An apostrophe keeps a spreadsheet from running text as a formula.
  const field = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const text = lines.map((line) => line.map(field).join(",")).join("\r\n");
  const href = `data:text/csv;charset=utf-8,${encodeURIComponent(text.toWellFormed())}`;
  return element("a", { href, download: `${name}.csv` }, "This view as CSV");
}

/** Links to those of the report's files, given as {path: text}, that were written. */
function fileLinks(files) {
  return Object.entries(files)
    .filter(([path]) => report.files.includes(path))
    .map(([path, text]) => element("a", { href: path }, text));
}

const sheetFiles = (name) => ({ [`tables/${name}.tex`]: "Full table: LaTeX", [`tables/${name}.csv`]: "CSV" });

/** The report's files are of one budget, and some of one metric. No other view links to them. */
const ofReport = (view, files, metric = view.metric) => (view.budget === view.board.budget && view.metric === metric ? files : {});

/** Returns the items as sorted. The sorting is part of the address, so it outlasts other choices. */
function showTable(id, columns, items, { note = "", files = {}, isReference = () => false, order = "" } = {}) {
  const sorting = address().get(`sort-${id}`) ?? order;
  const descending = sorting.startsWith("-");
  const sorted = columns.findIndex((column) => column.key === sorting.replace(/^-/, ""));
  const lines = items.map((item) => ({ item, cells: columns.map((column) => column.cell(item)) }));
  if (sorted >= 0) lines.sort((a, b) => compareCells(a.cells[sorted], b.cells[sorted], descending));

  const headings = columns.map((column, place) => {
    const next = (place === sorted ? !descending : column.higher) ? `-${column.key}` : column.key;
    const button = element("button", { onclick: () => navigate({ [`sort-${id}`]: next }) }, column.title.replace(/ (?=[↑↓])/, "\u00a0"));
    const heading = element("th", { scope: "col", title: column.hint ?? "", className: column.className ?? "" }, button);
    heading.dataset.key = column.key;
    if (place === sorted) heading.ariaSort = descending ? "descending" : "ascending";
    return heading;
  });
  const rows = lines.map(({ item, cells }) =>
    element("tr", { className: isReference(item) ? "reference" : "" }, ...cells.map(cellElement)));
  const box = document.getElementById(id);
  const focused = box.contains(document.activeElement) && document.activeElement.closest("th")?.dataset.key;
  one("table", box).replaceChildren(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
  headings.find((heading) => heading.dataset.key === focused)?.firstChild.focus();
  one(".scroll", box).hidden = !lines.length;
  one(".note", box).textContent = note;
  const values = lines.map(({ cells }) => cells.map((cell) => (cell.value === undefined || cell.isWorded ? cell.text : cell.value)));
  const download = lines.length ? [csvLink(id, [columns.map((column) => column.key), ...values])] : [];
  one(".links", box).replaceChildren(...download, ...fileLinks(files));
  return lines.map(({ item }) => item);
}

/** A table that arrives ready made, as {headings, lines, note}. */
function showReadyTable(id, table, absent, files, keeps = () => true) {
  const columns = (table?.headings ?? []).map((title, place) => ({
    key: title,
    title,
    hint: report.meanings[table.keys[place]],
    cell: (line) => {
      const [text, spread, rank, mark] = line[place];
      if (["method", "backbone", "supervision"].includes(table.keys[place])) return { text, className: place < 2 ? "name" : "" };
      // "≤ 1,100" and "1.0 to 3.0" sort by their first number, and are exported as they read.
      const first = parseFloat(text.replace(/[≤,]/g, ""));
      return { text, spread, rank, mark, value: Number.isNaN(first) ? null : first, isWorded: !/^-?[\d,.]+$/.test(text) };
    },
  }));
  showTable(id, columns, table?.lines.filter(keeps) ?? [], { note: table?.note ?? absent, files });
}

function numberCell(value, digits = 3, signed = false) {
  if (value === null || value === undefined) return { text: "–", value: null };
  const size = Math.abs(value).toFixed(digits);
  const sign = Number(size) === 0 ? "" : value < 0 ? "−" : signed ? "+" : "";
  return { text: sign + size, value };
}
