// A series is {row, points: [{x, y, low, high}], dash}. Series come in the table's order.
const MOST_COLOURED = report.rowsPerPanel;
const GREY = "#c4c9cf";
const MARKERS = [["circle", "●"], ["rect", "■"], ["triangle", "▲"], ["rectRot", "◆"], ["cross", "+"], ["crossRot", "×"]];
const MOST_MARKED_POINTS = 25;
const TOOLTIP_CHARACTERS = 44;

/** The ceilings and the best rows get colours: their own, unless a row before them has it. */
function withColours(series) {
  const isCeiling = ({ row }) => row.supervision === "full";
  const free = new Set(report.palette);
  return series.toSorted((a, b) => isCeiling(b) - isCeiling(a)).map((each, place) => {
    if (place >= MOST_COLOURED) return { ...each, colour: GREY };
    const colour = free.has(each.row.colour) ? each.row.colour : [...free].at(-1);
    free.delete(colour);
    return { ...each, colour };
  });
}

function chartDatasets(view, { row, points, dash, colour }) {
  const isColoured = colour !== GREY;
  const hasMarkers = isColoured && !dash && points.length <= MOST_MARKED_POINTS;
  const line = {
    label: view.label(row),
    rowId: row.id,
    data: points,
    borderColor: colour,
    backgroundColor: colour,
    borderWidth: isColoured ? 2 : 1,
    borderDash: dash ?? [],
    pointStyle: MARKERS[row.marker][0],
    pointRadius: points.length === 1 ? 6 : hasMarkers ? 3.5 : 0,
    pointHoverRadius: 7,
    order: isColoured ? 0 : 1,
  };
  if (!isColoured || points.length < 2 || !points.some((point) => point.low < point.high)) return [line];
  const edge = (side) => ({ data: points.map((point) => ({ x: point.x, y: point[side] })), borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, order: 2 });
  return [line, edge("low"), { ...edge("high"), fill: "-1", backgroundColor: `${colour}20` }];
}

/** The nearest point of a line, never of a band's edge. */
Chart.Interaction.modes.nearestLine = (chart, event) => {
  const distance = ({ element }) => Math.hypot(element.x - event.x, element.y - event.y);
  const points = chart.data.datasets.flatMap((dataset, datasetIndex) =>
    dataset.rowId ? chart.getDatasetMeta(datasetIndex).data.map((element, index) => ({ element, datasetIndex, index })) : []);
  return points.sort((a, b) => distance(a) - distance(b)).slice(0, 1);
};

function showChart(id, view, series, { xTitle, yTitle, isLog = false, hasDiagonal = false, absent, files }) {
  const figure = document.getElementById(id);
  const canvas = one("canvas", figure);
  const having = series.filter(({ points }) => points.length);
  // The floor lies so far from the others that it would flatten them.
  const floors = having.every(({ row }) => row.isFloor) ? [] : having.filter(({ row }) => row.isFloor);
  const drawn = withColours(having.filter((each) => !floors.includes(each)));
  const lacking = series.filter(({ row, points }) => row.isRanked && !points.length).map(({ row }) => view.label(row));
  const remarks = [
    !drawn.length ? `No chosen row is drawn. ${absent}` : lacking.length && `Not drawn: ${lacking.join(", ")}. ${absent}`,
    ...floors.map(({ row }) => `${view.label(row)}, the floor, is drawn only if chosen alone.`),
  ].filter(Boolean);
  Chart.getChart(canvas)?.destroy();
  one(".plot", figure).hidden = !drawn.length;
  Object.assign(one(".empty", figure), { hidden: !remarks.length, textContent: remarks.join(" ") });
  const values = having.flatMap(({ row, points }) => points.map(({ x, y, low, high }) => [row.id, x, y, low, high]));
  const download = drawn.length ? [csvLink(id, [["row", xTitle, yTitle, "lowest seed", "highest seed"], ...values])] : [];
  one(".links", figure).replaceChildren(...download, ...fileLinks(files));
  if (!drawn.length) return;

  const key = drawn.slice(0, MOST_COLOURED).map(({ row, dash, colour }) =>
    element("li", {}, element("span", { style: `color: ${colour}` }, dash ? "┅" : MARKERS[row.marker][1]), view.label(row)));
  const others = drawn.length - MOST_COLOURED;
  if (others > 0) key.push(element("li", { className: "note" }, `${others} more in grey: point at one, or choose fewer methods.`));
  one(".key", figure).replaceChildren(...key);

  const datasets = drawn.flatMap((each) => chartDatasets(view, each));
  if (hasDiagonal) datasets.push({ data: [{ x: 0, y: 0 }, { x: 1, y: 1 }], borderColor: "#555", borderWidth: 1, borderDash: [4, 4], pointRadius: 0 });
  const brief = (value) => value.toLocaleString("en", { maximumSignificantDigits: value < 1 ? 3 : 6 });
  const callbacks = {
    title: ([item]) => item.dataset.label.match(new RegExp(`.{1,${TOOLTIP_CHARACTERS}}`, "gsu")),
    label: ({ raw: { x, y, low, high } }) => [
      `${yTitle}: ${y.toFixed(3)}${low < high ? ` (seeds ${low.toFixed(3)} to ${high.toFixed(3)})` : ""}`,
      `${xTitle}: ${brief(x)}`,
    ],
  };
  new Chart(canvas, {
    type: "line",
    data: { datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      locale: "en",
      interaction: { mode: "nearestLine" },
      plugins: { legend: { display: false }, tooltip: { callbacks, displayColors: false } },
      scales: {
        x: { type: isLog ? "logarithmic" : "linear", title: { display: true, text: xTitle }, ticks: { maxRotation: 0 }, grid: { color: "#eef1f4" } },
        y: { title: { display: true, text: yTitle }, grid: { color: "#eef1f4" } },
      },
    },
  });
}
