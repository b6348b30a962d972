const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function sortBy(heading) {
  const table = heading.closest("table");
  const ascending = heading.getAttribute("aria-sort") !== "ascending";
  all("th", table).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return "value" in cell.dataset ? parseFloat(cell.dataset.value) : cell.textContent.trim();
  };
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    // Missing values come last in both directions.
    if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(a) - Number.isNaN(b);
    const order = typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true });
    return ascending ? order : -order;
  }));
}

function applyFilters() {
  const chosen = all(".filters select").filter((select) => select.value);
  for (const element of all("[data-dataset], [data-backbone]")) {
    element.hidden = chosen.some(({ name, value }) => name in element.dataset && element.dataset[name] !== value);
  }
}

function showConcepts(panel) {
  const { names, rows } = JSON.parse(panel.querySelector("script").textContent);
  const columns = rows[panel.querySelector("select").selectedIndex];
  const body = panel.querySelector("tbody");
  body.replaceChildren();
  if (!columns) return;
  names.forEach((name, index) => {
    const row = body.insertRow();
    row.insertCell().textContent = name;
    columns.forEach((column, position) => {
      const cell = row.insertCell();
      cell.dataset.value = column[index];
      cell.textContent = column[index]?.toFixed(position ? 3 : 0) ?? "–";
    });
  });
}

for (const button of all("th button")) button.onclick = () => sortBy(button.parentElement);
for (const select of all(".filters select")) select.onchange = applyFilters;
for (const panel of all(".concepts")) {
  panel.querySelector("select").onchange = () => showConcepts(panel);
  showConcepts(panel);
}
for (const section of all("section[data-dataset]")) {
  const [tabs, panels] = [all(".tabs button", section), all(".panel", section)];
  const open = (chosen) => tabs.forEach((tab, index) => {
    tab.setAttribute("aria-pressed", index === chosen);
    panels[index].hidden = index !== chosen;
  });
  tabs.forEach((tab, index) => { tab.onclick = () => open(index); });
  open(0);
}
applyFilters();
