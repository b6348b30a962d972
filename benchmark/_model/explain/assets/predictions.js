// A card for each picture. The page has no model: it holds the outcome of every single correction.
const data = JSON.parse(element("data").textContent);
const FIRST_CONCEPTS = 6;
const BAR_EM = 5;
const [COLD, HOT] = [[0, 60, 255], [255, 110, 0]];
const source = (picture) => `data:image/jpeg;base64,${picture}`;
const chance = (share) => (share > 0.995 ? "over 99%" : share < 0.005 ? "under 1%" : percent(share));

// `outcomes` has a row for the prediction itself, and then one for each value of each concept.
let outcomesSoFar = 1;
for (const concept of data.concepts) {
  concept.firstOutcome = outcomesSoFar;
  outcomesSoFar += concept.values.length;
}

// [class, probability], best first. One correction is exact. Several add their changes of logit.
function ranking(image, corrections) {
  const [base] = image.outcomes;
  const logits = [...base];
  for (const [column, value] of corrections) {
    image.outcomes[data.concepts[column].firstOutcome + value].forEach((log, place) => {
      logits[place] += log - base[place];
    });
  }
  const odds = logits.map((logit) => Math.exp(logit - Math.max(...logits)));
  const total = odds.reduce((sum, each) => sum + each);
  const [only] = corrections;
  const exact = corrections.size > 1 ? null : image.leaders[only ? data.concepts[only[0]].firstOutcome + only[1] : 0];
  const weighed = (place) => odds[place] * data.classWeights[image.rivals[place]];
  const places = exact ?? [...image.rivals.keys()].sort((a, b) => weighed(b) - weighed(a));
  return places.map((place) => [data.classes[image.rivals[place]], odds[place] / total]);
}

function verdict(image, corrections) {
  const [[label, probability], [runnerUp, second]] = ranking(image, corrections);
  const count = corrections.size + image.known.filter(Boolean).length;
  const before = `Before your correction${count > 1 ? "s" : ""}: ${data.classes[image.before]}.`;
  return [
    make("h2", {}, label),
    make("p", {}, `Probability ${chance(probability)}. Runner-up: ${runnerUp}, ${chance(second)}. ${count ? before : ""}`),
    second > probability && make("p", { className: "note" }, "The label is the less probable of the two, because rare classes are favoured."),
    corrections.size > 1 && make("p", { className: "note" }, "With several corrections this is an estimate; predict --set gives the exact figure."),
    image.unfamiliar && make("p", { className: "problem" }, "Less like the training pictures than most: check this prediction."),
  ].filter(Boolean);
}

function effect(image, column) {
  const own = image.contributions[column];
  if (own === null) return make("td");
  const share = Math.abs(own) / Math.max(...image.contributions.map(Math.abs), 1e-9);
  const bar = make("span", { className: own < 0 ? "against" : "" });
  bar.style.width = `${BAR_EM * share}em`;
  const { shares, values } = data.concepts[column];
  const value = image.values[column];
  const usual = shares && make("div", { className: "note" }, `${chance(shares[value])} of training pictures have “${values[value]}”`);
  return make("td", { className: "effect", title: own.toFixed(2) }, bar, share < 0.05 ? "hardly any" : own < 0 ? "against" : "for", usual);
}

// In colour, since on a grey scan any change of brightness looks like tissue.
function drawHeat(canvas, image, column) {
  const [rows, columns] = data.heatShape;
  const weights = atob(image.heat).slice(column * rows * columns);
  const pixels = new ImageData(columns, rows);
  for (let cell = 0; cell < rows * columns; cell += 1) {
    const weight = weights.charCodeAt(cell) / 255;
    pixels.data.set([...COLD.map((cold, channel) => cold + weight * (HOT[channel] - cold)), 255 * (0.3 + 0.3 * weight)], 4 * cell);
  }
  const [left, top, right, bottom] = image.seen.map((share) => 100 * share);
  Object.assign(canvas, { width: columns, height: rows, hidden: false }).getContext("2d").putImageData(pixels, 0, 0);
  Object.assign(canvas.style, { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` });
}

function similar(image) {
  const figures = image.similar.map((place) => {
    const { name, label, picture } = data.examples[place];
    const shown = picture && make("img", { src: source(picture), alt: name });
    return make("figure", {}, shown, make("figcaption", {}, make("strong", {}, label), make("br"), name));
  });
  return figures.length ? [make("p", { className: "note" }, "Most similar annotated pictures:"), make("div", { className: "similar" }, ...figures)] : [];
}

function card(image) {
  const corrections = new Map();
  const [heading, body, canvas] = [make("div", { ariaLive: "polite" }), make("tbody"), make("canvas", { hidden: true })];
  const hint = image.heat ? "Point at a concept to see what speaks for it." : "";
  const caption = make("p", { className: "note" }, hint);

  function locate(column) {
    if (column === null) canvas.hidden = true;
    else drawHeat(canvas, image, column);
    caption.textContent = column === null ? hint : `Orange: what speaks for ${data.concepts[column].name}.`;
  }

  function row(column) {
    const { name, values } = data.concepts[column];
    const [certainty, node] = [make("td"), make("tr")];
    const buttons = values.map((value) => make("button", { disabled: !data.correctable }, value));
    function draw() {
      const isCorrected = corrections.has(column) || image.known[column];
      buttons.forEach((button, value) => (button.ariaPressed = value === (corrections.get(column) ?? image.values[column])));
      node.classList.toggle("corrected", isCorrected);
      const own = image.certainties[column];
      certainty.textContent = isCorrected ? "set by you" : image.values[column] < 0 ? "no answers to learn from" : own === null ? "" : chance(own);
      node.lastChild.style.visibility = corrections.has(column) ? "hidden" : "";
    }
    buttons.forEach((button, value) => {
      button.onclick = () => {
        // A click on the model's own value makes it certain, as --set does.
        if (value === corrections.get(column) || (image.known[column] && value === image.values[column])) corrections.delete(column);
        else corrections.set(column, value);
        draw();
        heading.replaceChildren(...verdict(image, corrections));
      };
    });
    if (image.heat) Object.assign(node, { onpointerenter: () => locate(column), onpointerleave: (event) => event.pointerType === "mouse" && locate(null) });
    node.append(make("td", {}, name), make("td", {}, make("div", { className: "values" }, ...buttons)), certainty, effect(image, column));
    draw();
    return node;
  }

  const weight = (column) => (image.known[column] ? Infinity : Math.abs(image.contributions[column]));
  const order = [...data.concepts.keys()].sort((a, b) => weight(b) - weight(a) || a - b);
  const rest = order.slice(FIRST_CONCEPTS);
  const more = make("button", { hidden: !rest.length }, counted(rest.length, "more concept"));
  more.onclick = () => {
    body.append(...rest.map(row));
    more.remove();
  };
  body.append(...order.slice(0, FIRST_CONCEPTS).map(row));
  heading.append(...verdict(image, corrections));
  const header = ["Concept", "Value", "How likely", `Evidence for ${ranking(image, corrections)[0][0]}, beside a typical training picture`];
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...header.map((text) => make("th", {}, text)))), body);
  const photo = image.picture && make("div", { className: "photo" }, make("img", { src: source(image.picture), alt: "" }), canvas);
  return make(
    "article",
    { className: "card" },
    make("div", {}, photo, make("p", { className: "note" }, image.name), caption, ...similar(image)),
    make("div", {}, heading, make("div", { className: "scroll" }, table), more),
  );
}

element("cards").append(...data.images.map(card));
