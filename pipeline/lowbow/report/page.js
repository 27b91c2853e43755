// Users' text reaches the page only as text nodes.
const { figures, documents, explored } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const KINDS = { shared: "Both", first: "The document", second: "The neighbour" };
const SHOWN_WORDS = 6;

function draw(id, figure) {
  Plotly.react(id, figure.data, figure.layout, { displayModeBar: false, responsive: true });
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const nameOf = (entry) => entry.id + (entry.label ? ` (${entry.label})` : "");
const placeOf = (row) => (row.sigma === "inf" ? "whole" : `${Math.round(100 * row.position)}%`);

function showText(id, entry, kinds) {
  const marked = (piece) => {
    const kind = kinds.get(piece.toLowerCase());
    return kind ? element("mark", kind, piece) : piece;
  };
  const segments = entry.segments.map((text) => element("p", "", ...text.split(/([\p{L}\p{M}\p{N}]+)/u).map(marked)));
  byId(id).replaceChildren(...segments, ...(entry.cut ? [element("p", "note", "The text goes on.")] : []));
}

function showSample(sample) {
  const entry = documents[byId("first").value];
  const neighbor = entry.neighbors[byId("second").value];
  const rows = neighbor ? neighbor.positions : [];
  const kinds = new Map();
  const words = [];
  for (const [kind, title] of rows.length ? Object.entries(KINDS) : []) {
    const some = rows[sample][kind].slice(0, SHOWN_WORDS);
    some.forEach((word) => kinds.has(word) || kinds.set(word, kind));
    if (some.length) words.push(` ${title}: `, ...some.flatMap((word) => [element("mark", kind, word), " "]));
  }
  byId("words").replaceChildren(rows.length ? element("b", "", `At ${placeOf(rows[sample])}.`) : "No neighbour.", ...words);
  showText("first-text", entry, kinds);
  showText("second-text", neighbor ? documents[neighbor.number] : { segments: [] }, kinds);
  const places = rows.map((_, number) => number);
  const colours = places.map((number) => (number === sample ? "#0072b2" : "#b5c0c8"));
  const bars = { type: "bar", x: places, y: rows.map((row) => row.distance), marker: { color: colours }, hoverinfo: "y" };
  const layout = structuredClone(figures.frame.layout);
  Object.assign(layout.xaxis, { tickvals: places, ticktext: rows.map(placeOf) });
  draw("distances", { data: [bars], layout });
}

function showDocument(number) {
  const entry = documents[number];
  byId("first").value = number;
  const options = entry.neighbors.map((x, rank) => new Option(`${x.distance.toFixed(3)}  ${nameOf(documents[x.number])}`, rank));
  byId("second").replaceChildren(...options);
  const layout = structuredClone(figures.curves.layout);
  layout.shapes = entry.starts.map((x) => ({ type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", line: { dash: "dot", width: 1 } }));
  draw("curve", { data: entry.curve, layout });
  showSample(0);
}

for (const [name, figure] of Object.entries(figures)) if (byId(name)) draw(name, figure);
byId("first").append(...documents.slice(0, explored).map((entry, number) => new Option(nameOf(entry), number)));
byId("first").onchange = () => showDocument(byId("first").value);
byId("second").onchange = () => showSample(0);
showDocument(0);
byId("distances").on("plotly_click", ({ points }) => showSample(points[0].pointIndex));
byId("map")?.on("plotly_click", ({ points }) => {
  if (Number.isInteger(points[0].customdata)) {
    showDocument(points[0].customdata);
    byId("explorer").scrollIntoView({ behavior: "smooth" });
  }
});
