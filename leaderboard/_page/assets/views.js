// One function per tab.
const LOG_FROM_RATIO = 9;
const methodColumn = {
  key: "method",
  title: "Method",
  hint: report.meanings.method,
  cell: (row) => ({ text: row.name, hint: row.hint }),
};
const backboneColumn = {
  key: "backbone",
  title: "Backbone",
  hint: report.meanings.backbone,
  cell: (row) => ({ text: row.models || "–", className: "name" }),
};

function metricColumn(view, name, cell) {
  const higher = view.board.metrics[name]?.higher;
  const direction = { true: " Higher is better.", false: " Lower is better." }[higher] ?? "";
  return { key: name, title: view.heading(name), hint: (report.meanings[name] ?? "From a plugin.") + direction, higher, cell };
}

function scoreCell(view, row, name) {
  const entry = view.entry(row, name);
  return { ...entry, hint: [entry.reason, report.marks[entry.mark]].filter(Boolean).join(" ") };
}

function factColumn(fact) {
  const cell = (row) => ({ text: row.facts[fact], value: row.spent[fact] });
  return { key: fact, title: report.factTitles[fact], hint: report.meanings[fact], cell };
}

function showGlossary(view, columns, metrics) {
  const entries = (name) => view.rows.map((row) => view.entry(row, name));
  const marks = new Set([...metrics.flatMap(entries).map((entry) => entry.mark), ...view.rows.flatMap((row) => [...row.name])]);
  const reasons = new Set(metrics.flatMap(entries).map((entry) => entry.reason).filter(Boolean));
  const terms = [
    ["±", report.legend[0]],
    ["Bold", `${report.legend[1]} Grey rows are outside the ranking. Hidden rows still count in it.`],
    ...Object.entries(report.marks).filter(([mark]) => marks.has(mark)).map(([mark, text]) => [mark, text.slice(2)]),
    ...[...reasons].map((reason) => ["–", `No value: ${reason}.`]),
    ...new Map(view.rows.filter((row) => row.hint).map((row) => [row.method.split("/")[0], row.hint])),
    ...columns.map((column) => [column.title, column.hint]),
  ];
  one("#glossary dl").replaceChildren(...terms.flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]));
}

function showScores(view) {
  const layouts = report.layouts.filter((layout) => layout.name === "leaderboard" || layout.metrics.some((name) => name in view.board.metrics));
  const chosen = choose("table", layouts.map((layout) => [layout.name, layout.title]));
  const layout = report.layouts.find((each) => each.name === chosen);
  const asked = address().has("metric") ? [view.metric] : [];
  const metrics = [...new Set([...asked, ...layout.metrics])].filter((name) => name in view.board.metrics);
  const scores = metrics.map((name) => ({
    ...metricColumn(view, name, (row) => scoreCell(view, row, name)),
    className: asked.includes(name) ? "chosen" : "",
  }));
  const hasOneBackbone = new Set(view.rows.filter((row) => row.hasModels).map((row) => row.models)).size <= 1;
  const [before, after] = hasOneBackbone ? [[], [backboneColumn]] : [[backboneColumn], []];
  const columns = [methodColumn, ...before, ...scores, ...view.board.facts.map(factColumn), ...after];
  const note = view.rows.length ? view.board.note : "The filters leave no row.";
  const ofTask = {
    [`figures/confusion_${view.board.stem}.pdf`]: "Confusion matrix",
    [`figures/coverage_${view.board.stem}.pdf`]: "Accuracy against coverage",
  };
  const files = ofReport(view, { ...sheetFiles(chosen), ...(chosen === "task" ? ofTask : {}) });
  const rows = showTable("scores", columns, view.rows, { note, files, isReference: (row) => !row.isRanked });
  showGlossary(view, columns, metrics);
  one("#latex").textContent = viewAsLatex({ ...view, rows }, metrics);
}

function showContests(view) {
  const absent = { models: "Every row chooses its own questions.", rules: "No model has run with two acquisition rules. Add one as METHOD/RULE." };
  for (const [name, tables] of Object.entries(view.at.contests)) {
    const box = one(`#contest-${name}`);
    const ids = tables.map((_, number) => `${name}-${number}`);
    // Kept where they are the same, so that sorting keeps the focus.
    if (String(ids) !== box.dataset.ids) {
      box.replaceChildren(...ids.map((id) => {
        const part = one("#ready-table").content.cloneNode(true);
        one("div", part).id = id;
        return part;
      }));
      if (!ids.length) box.append(element("p", { className: "note" }, absent[name]));
      box.dataset.ids = ids;
    }
    tables.forEach((table, number) => {
      one(`#${ids[number]}`).previousElementSibling.textContent = table.title;
      showReadyTable(ids[number], table, "", ofReport(view, sheetFiles(name)));
    });
  }
}

const curvePoints = (curve) => curve?.x.map((x, n) => ({ x, y: curve.y[n], low: curve.low[n], high: curve.high[n] })) ?? [];

function showBudgetChart(view) {
  const { board, metric } = view;
  const unit = choose("x", Object.entries(report.spendingTitles), board.facts.includes("cost") ? "cost" : "budget");
  const pointsOf = (row) => board.budgets.flatMap((budget) => {
    const { spent, isOffBudget } = atBudget(board, budget).rows[row.index];
    const { value, low, high } = entryOf(atBudget(board, budget), metric, row.index);
    return isOffBudget || value === null || spent[unit] === null ? [] : [{ x: spent[unit], y: value, low, high }];
  });
  const amounts = view.everyRow.filter((row) => row.supervision === "budget").flatMap(pointsOf).map((point) => point.x);
  const ends = amounts.length ? [Math.min(...amounts), Math.max(...amounts)] : [];
  const series = view.rows.map((row) => {
    if (row.supervision === "budget") return { row, points: pointsOf(row) };
    const y = row.unplotted.includes(metric) ? null : view.entry(row, metric).value;
    return { row, points: y === null ? [] : ends.map((x) => ({ x, y })), dash: row.supervision === "full" ? [7, 4] : [2, 3] };
  });
  showChart("budget-chart", view, series, {
    xTitle: report.spendingTitles[unit],
    yTitle: board.metrics[metric].title,
    isLog: ends[0] > 0 && ends[1] > LOG_FROM_RATIO * ends[0],
    absent: "This needs the metric on a budget.",
    files: metric === "f1_concept" ? { "figures/budget.pdf": "PDF", [`figures/budget_${board.stem}.pdf`]: "More rows as PDF" } : {},
  });
}

function showCurves(view) {
  const { board, metric } = view;
  showBudgetChart(view);
  const isChosen = ([[name], [models]]) => view.rows.some((row) => row.name === name && row.models === models);
  const lacking = "This needs one of the leaderboard's metrics, at two budgets or more.";
  showReadyTable("needed", board.needed[metric], lacking, metric === "f1_concept" ? sheetFiles("labels_needed") : {}, isChosen);

  const rows = view.rows.filter((row) => !row.isOffBudget);
  const seriesOf = (curveOf) => rows.map((row) => ({ row, points: curvePoints(curveOf(row)) }));
  const pdf = (kind, ofMetric) => ofReport(view, { [`figures/${kind}_${board.stem}.pdf`]: "PDF" }, ofMetric);
  const policies = same(["random", ...view.everyRow.flatMap((row) => Object.keys(row.interventions))]);
  const policy = choose("policy", policies.map(([name]) => [name, name === "worst_group" ? "random, for the worst group" : name]));
  showChart("intervention-chart", view, seriesOf((row) => row.interventions[policy]), {
    xTitle: "Share of concepts corrected",
    yTitle: policy === "worst_group" ? "Worst group's accuracy" : "F1(Y)",
    absent: "This needs a method that takes corrections in this order. A run makes them at its last budget, unless it has --costly-metrics every.",
    files: { ...pdf("interventions"), "interventions.csv": "All curves as CSV" },
  });

  const kind = choose("calibration", same(["reliability", "cumulative"]));
  const [xTitle, yTitle] = kind === "reliability"
    ? ["Predicted probability", "Observed frequency"]
    : ["Share of predictions, lowest first", "Outcome − probability"];
  const absent = "This needs probabilities. Stores and earlier releases keep the curve at a run's last budget only.";
  const calibration = { xTitle, yTitle, hasDiagonal: kind === "reliability", absent, files: pdf("calibration") };
  showChart("calibration-chart", view, seriesOf((row) => row.calibration[kind]), calibration);

  const timed = rows.filter((row) => !row.unplotted.includes(metric)).map((row) => ({ row, points: [{ x: row.seconds, y: view.entry(row, metric).value }].filter(({ x, y }) => x && y !== null) }));
  showChart("time-chart", view, timed, {
    xTitle: "Seconds for one fit",
    yTitle: board.metrics[metric].title,
    isLog: true,
    absent: "This needs the metric and a time.",
    files: pdf("quality-time", "f1_concept"),
  });
}

/** The first row less the second, from the stored upper triangle, or from each row's difference from the best. */
function difference(view, name, first, second) {
  const pairs = view.at.pairs[name];
  const [a, b] = [first, second].map((row) => pairs?.tested.indexOf(row.index) ?? -1);
  if (a < 0 || b < 0 || a === b) return null;
  const hasAll = pairs.best === null;
  if (!hasAll && ![a, b].includes(pairs.best)) return null;
  const [line, column] = (hasAll ? a < b : b === pairs.best) ? [a, b] : [b, a];
  const place = hasAll ? line * pairs.tested.length - (line * (line + 1)) / 2 + column - line - 1 : line;
  if (pairs.mean[place] === null) return null;
  const [mean, p] = [pairs.mean[place] * (line === a ? 1 : -1), pairs.p[place]];
  const isBetter = mean > 0 === view.board.metrics[name].higher;
  const found = report.verdicts[pairs.verdict[place]];
  const verdict = found !== "different" ? found : isBetter ? "better" : "worse";
  return { mean, margin: pairs.margin[place], p, verdict };
}

function differenceCell(found) {
  const spread = found?.margin ? `± ${(Math.ceil(found.margin * 1000) / 1000).toFixed(3)}` : "";
  return { ...numberCell(found?.mean, 3, true), spread };
}

function chooseRow(view, name, fallback) {
  const id = choose(name, view.everyRow.map((row) => [row.id, view.label(row)]), fallback.id);
  return view.everyRow.find((row) => row.id === id);
}

function verdictSentence(view, first, second) {
  const [a, b, title] = [view.label(first), view.label(second), view.board.metrics[view.metric].title];
  const found = difference(view, view.metric, first, second);
  if (!found && view.board.rows.length > report.mostRowsForAllPairs) {
    return `With over ${report.mostRowsForAllPairs} rows, this page tests each against a metric's best alone. For other pairs, use report --baseline.`;
  }
  if (!found) return `These rows cannot be tested against each other in ${title}.`;
  const { text, spread } = differenceCell(found);
  const claim = {
    "too few to tell": `There are too few seeds or test images to tell ${a} from ${b}`,
    "not significant": `${a} is not significantly different from ${b}`,
  }[found.verdict] ?? `${a} is significantly ${found.verdict} than ${b}`;
  const budgets = [first, second].map((row) => row.facts.supervision);
  const caveat = budgets[0] === budgets[1] ? "" : ` Their supervision differs: ${budgets.join(" against ")}.`;
  return `${claim} in ${title}: ${`${text} ${spread}`.trim()}.${caveat}`;
}

const conceptColumn = (view) => ({ key: "concept", title: "Concept", cell: (n) => ({ text: view.board.concepts[n] }) });
const supervisionOf = (row) => (row.supervision === "budget" ? row.facts.supervision : `supervision ${row.supervision}`);
const conceptsFile = (view) => (view.budget === view.board.budgets.at(-1) ? { "concepts.csv": "Every row and seed as CSV" } : {});

function showComparison(view) {
  const first = chooseRow(view, "a", view.everyRow[0]);
  const second = chooseRow(view, "b", view.everyRow.find((row) => row !== first) ?? first);
  one("#verdict").textContent = verdictSentence(view, first, second);
  const found = (name) => difference(view, name, first, second);
  const side = (key, row, cell) => ({ key, title: view.label(row), cell: (item) => cell(row, item) });
  const score = (row, name) => ({ ...scoreCell(view, row, name), rank: 0, mark: "" });
  const verdictCell = (name) => {
    const verdict = found(name)?.verdict ?? "–";
    return { text: verdict, className: { better: "good", worse: "bad" }[verdict] };
  };
  const metrics = Object.keys(view.board.metrics).filter((name) => [first, second].every((row) => view.entry(row, name).value !== null));
  showTable("overall", [
    { key: "metric", title: "Metric", cell: (name) => ({ text: view.heading(name), hint: report.meanings[name] }) },
    { key: "difference", title: "Difference", higher: true, cell: (name) => differenceCell(found(name)) },
    { key: "verdict", title: "Verdict on the first", cell: verdictCell },
    { key: "adjusted_p", title: "Adjusted p", cell: (name) => numberCell(found(name)?.p, 4) },
    side("a", first, score),
    side("b", second, score),
  ], metrics, {
    note: "A difference is the first row less the second, paired by seed and by resample of the test images, ± half of its 95% interval. "
      + "The verdict and the adjusted p are corrected for the other comparisons in that metric, so an interval can miss 0 without being significant.",
    files: ofReport(view, { "differences.csv": "The pairs as CSV" }),
  });

  const name = report.perConcept.includes(view.metric) ? view.metric : report.perConcept[0];
  const value = (row, n) => row.concepts[name]?.[n] ?? null;
  const gap = (n) => ([first, second].some((row) => value(row, n) === null) ? null : value(first, n) - value(second, n));
  const concepts = [...view.board.concepts.keys()].filter((n) => gap(n) !== null);
  const [higher, lower] = [1, -1].map((sign) => concepts.filter((n) => sign * gap(n) > 0).length);
  showTable("by-concept", [
    conceptColumn(view),
    { key: "difference", title: `Difference in ${view.heading(name)}`, higher: true, cell: (n) => numberCell(gap(n), 3, true) },
    side("a", first, (row, n) => numberCell(value(row, n))),
    side("b", second, (row, n) => numberCell(value(row, n))),
  ], concepts, {
    note: concepts.length
      ? `The first is higher on ${higher} concepts and lower on ${lower}. Means over the seeds, not tested: ${supervisionOf(first)} against ${supervisionOf(second)}.`
      : "These rows have no values by concept in common.",
    files: conceptsFile(view),
    order: "-difference",
  });
}

function showConcepts(view) {
  const row = chooseRow(view, "a", view.everyRow[0]);
  const positives = { key: "positives", title: "Positives seen", cell: (n) => numberCell(row.concepts.positives?.[n], 0) };
  const scores = report.perConcept.map((name) => metricColumn(view, name, (n) => numberCell(row.concepts[name]?.[n])));
  showTable("concepts", [conceptColumn(view), ...scores, positives], [...view.board.concepts.keys()], {
    note: `Means over the seeds, at ${supervisionOf(row)}. Positives seen counts the annotated images that have the concept. A dash is undefined on the test images, or not stored.`,
    files: conceptsFile(view),
  });
}

function showMaps(view) {
  one("#maps").src = view.board.maps;
}

function showRanking(view) {
  const rankings = report.rankings[view.budget];
  const ranked = Object.keys(rankings).map(view.heading).join(", ");
  const absent = ranked ? `Datasets are ranked together by ${ranked}.` : "No two datasets rank two methods at this budget.";
  const sharesBudget = report.boards.every((board) => board.budget === view.budget);
  showReadyTable("ranking", rankings[view.metric], absent, sharesBudget ? ofReport(view, sheetFiles("ranking"), "f1_concept") : {});
}

function showPublished(view) {
  const { published } = view.board;
  const measured = (method) => {
    const rows = view.rows.filter((row) => row.method === method);
    return rows.some((row) => row.head === "paper") ? rows.filter((row) => row.head === "paper") : rows;
  };
  const asPublished = (name) => (report.asPublished[name] in view.board.metrics ? report.asPublished[name] : name);
  const lines = [...new Set(published.map((each) => each.method))].flatMap((method) => [
    ...measured(method),
    ...published.filter((paper) => paper.method === method).map((paper) => ({ name: method, models: paper.backbone, paper })),
  ]);
  const source = { key: "source", title: "Source", cell: (row) => ({ text: row.paper ? "published" : `measured, ${row.facts.supervision}` }) };
  const value = (row, name) => (row.paper ? (row.paper[name] ? Number(row.paper[name]) : null) : view.entry(row, name).value);
  const scores = report.paperMetrics.map(asPublished).map((name) => metricColumn(view, name, (row) => numberCell(value(row, name), 2)));
  showTable("published", [methodColumn, source, backboneColumn, ...scores], lines, { isReference: (row) => row.paper });
}

function showProvenance(view) {
  one("#health").replaceChildren(...view.board.health.map((line) => element("li", {}, line)));
  const facts = (row) => row.provenance.flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]);
  const described = view.rows.filter((row) => row.provenance.length);
  one("#provenance").replaceChildren(...described.map((row) =>
    element("details", {}, element("summary", {}, row.id), element("dl", {}, ...facts(row)))));
}

function showFindings(view) {
  const budget = view.budget ? `, with ${view.budget.toLocaleString("en")} annotated images` : "";
  one("#findings h2").textContent = view.board.title + budget;
  const sentences = [...(view.at.leaders[view.metric] ?? []), ...view.at.findings];
  const ranking = report.rankings[view.budget][view.metric];
  if (ranking) {
    const [[name], [rank], [interval]] = ranking.lines[0];
    sentences.push(`Across the datasets, ${name} has the best mean rank in ${view.board.metrics[view.metric].title}, of the ${ranking.lines.length} rows that are ranked on all of them: ${rank} (95% interval ${interval}).`);
  }
  one("#findings ul").replaceChildren(...sentences.map((sentence) => element("li", {}, sentence)));
}

function showMethods(view) {
  const toggled = (id) => (view.hidden.includes(id) ? view.hidden.filter((each) => each !== id) : [...view.hidden, id]);
  const boxes = view.everyRow.map((row) => {
    const box = element("input", { type: "checkbox", value: row.id, checked: !view.hidden.includes(row.id) });
    box.onchange = () => navigate({ hide: toggled(row.id) });
    return element("label", {}, box, " ", view.label(row));
  });
  const focused = document.activeElement.value;
  one("#methods div").replaceChildren(...boxes);
  all("#methods input").find((box) => box.value === focused && document.activeElement === document.body)?.focus();
  one("#methods summary").textContent = `Methods: ${view.rows.length} of ${view.everyRow.length}`;
  one("#methods [value=all]").onclick = () => navigate({ hide: [] });
  one("#methods [value=none]").onclick = () => navigate({ hide: view.everyRow.map((row) => row.id) });
}

const TABS = {
  scores: showScores,
  one: showContests,
  curves: showCurves,
  compare: showComparison,
  concepts: showConcepts,
  heat: showMaps,
  across: showRanking,
  published: showPublished,
  provenance: showProvenance,
};

function render() {
  const view = currentView();
  const isEmpty = { across: Object.values(report.rankings).every((each) => !Object.keys(each).length), published: !view.board.published.length, heat: !view.board.maps };
  const tab = Object.keys(TABS).find((name) => name === address().get("tab") && !isEmpty[name]) ?? "scores";
  for (const button of all("nav button")) Object.assign(button, { ariaPressed: button.value === tab, hidden: isEmpty[button.value] });
  for (const section of all("[data-tab]")) section.hidden = section.dataset.tab !== tab;
  for (const control of all("[data-tabs]")) control.hidden = control.dataset.tabs && !control.dataset.tabs.split(" ").includes(tab);
  showFindings(view);
  showMethods(view);
  TABS[tab](view);
}

for (const menu of all("select")) menu.onchange = () => navigate({ [menu.name]: menu.value });
one("select[name=metric]").onchange = ({ target: { value } }) => {
  const isHigher = currentView().board.metrics[value].higher;
  navigate({ metric: value, "sort-scores": isHigher ? `-${value}` : value });
};
for (const button of all("nav button")) button.onclick = () => navigate({ tab: button.value });
addEventListener("popstate", render);
render();
