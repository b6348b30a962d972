// The table on screen as LaTeX. Users' text arrives escaped, and the figures need only their signs.
const METRICS_PER_TABLE = 3;
const NAME_COLUMN = "p{140pt}";

function latexCell({ text, spread, rank, mark }) {
  const signed = (part) => [...part].map((sign) => report.latex[sign] ?? sign).join("");
  const figure = signed(text).replace(/^-/, () => "$-$");
  const ranked = [figure, `\\textbf{${figure}}`, `\\underline{${figure}}`][rank];
  return ranked + (spread ? `{\\scriptsize\\,${signed(spread)}}` : "") + signed(mark);
}

/** As many floats as keep the type at 7 points or more on a page of 5.5 inches. */
function viewAsLatex(view, metrics) {
  const { board, rows } = view;
  const hasOneBackbone = new Set(rows.filter((row) => row.hasModels).map((row) => row.models)).size <= 1;
  const name = (row) => (hasOneBackbone ? row.latex[0] : row.latex.join(", "));
  const backbone = hasOneBackbone && rows.find((row) => row.hasModels)?.latex[1];
  const caption = [board.latex, backbone, view.budget && `budget ${view.budget}`].filter(Boolean).join(", ");
  const line = (cells) => `${cells.join(" & ")} \\\\`;
  const lines = ["% Needs \\usepackage{booktabs}", report.latex.preamble];
  for (let start = 0; start < metrics.length; start += METRICS_PER_TABLE) {
    const part = metrics.slice(start, start + METRICS_PER_TABLE);
    lines.push(
      "\\begin{table}[htbp]",
      `\\caption{${caption}.}`,
      "\\medskip\\centering\\footnotesize\\setlength{\\tabcolsep}{3pt}",
      `\\begin{tabular}{${NAME_COLUMN}${"l".repeat(part.length + 1)}}`,
      "\\toprule",
      line(["Method", "Images", ...part.map((metric) => board.metrics[metric].latex)]),
      "\\midrule",
      ...rows.map((row) => line([
        `${name(row)}\\raggedright`,
        report.latex[row.facts.images] ?? row.facts.images,
        ...part.map((metric) => latexCell(view.entry(row, metric))),
      ])),
      "\\bottomrule",
      "\\end{tabular}",
      "\\end{table}",
    );
  }
  return `${lines.join("\n")}\n`;
}
