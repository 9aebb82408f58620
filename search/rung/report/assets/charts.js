// Draws each chart when it first comes near the window, so that a long report opens at once.
"use strict";

const IS_TOUCHED = matchMedia("(any-pointer: coarse)").matches;
const AXIS = {
  gridcolor: "var(--line)",
  zeroline: false,
  automargin: true,
  ticks: "",
  exponentformat: "e",
  ticklabelstandoff: 5,
  title: { standoff: 10, font: { size: 12 } },
};
const TEMPLATE = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "var(--muted)" },
    paper_bgcolor: "var(--card)",
    plot_bgcolor: "var(--card)",
    margin: { l: 10, r: 10, t: 10, b: 10 },
    xaxis: AXIS,
    yaxis: AXIS,
    hovermode: "closest",
    dragmode: IS_TOUCHED ? false : "zoom", // A swipe must scroll the page.
    hoverlabel: { bgcolor: "var(--card)", bordercolor: "var(--grey)", align: "left", font: { color: "var(--ink)" } },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  },
};
const CONFIG = {
  displaylogo: false,
  doubleClick: "autosize",
  modeBarButtons: [["toImage", "resetScale2d"]],
  showAxisDragHandles: !IS_TOUCHED,
  responsive: true,
};

/** An element. Strings among the children become text, never markup. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function widgetData(name) {
  const script = document.getElementById(`${name}-data`);
  return script && JSON.parse(script.textContent);
}

/** The figure, with the style sheet's present colour for each `var(--name)` that stands for one. */
function painted(value, isColor = false) {
  if (Array.isArray(value)) return value.map((item) => painted(item, isColor));
  if (value && typeof value === "object") {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, painted(item, key.includes("color"))]));
  }
  const name = isColor && /^var\((.+)\)$/.exec(value)?.[1];
  return name ? getComputedStyle(document.body).getPropertyValue(name) : value;
}

/** Leaves out the last parameters of parallel coordinates, until their names do not overprint. */
function fitDimensions({ data: [trace], layout }, width) {
  if (!trace?.dimensions) return;
  const isNarrow = width < 600;
  const room = Math.max(3, Math.floor(width / (isNarrow ? 75 : 135)));
  trace.dimensions.splice(room - 1, trace.dimensions.length - room);
  if (isNarrow) [trace.labelangle, layout.margin] = [-75, { l: 55, r: 40, t: 140, b: 20 }];
}

const figureMakers = new Map();
const staleCharts = new Set();
const chartWatcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) setTimeout(drawNow, 0, target);
    }
  },
  { rootMargin: "400px" },
);

function drawNow(node) {
  if (!staleCharts.delete(node)) return;
  chartWatcher.unobserve(node);
  const figure = painted(figureMakers.get(node)());
  fitDimensions(figure, node.clientWidth);
  Plotly.react(node, figure.data, { template: painted(TEMPLATE), ...figure.layout }, CONFIG).then(() => {
    node.dataset.drawn = "";
  });
}

function drawWhenSeen(node, makeFigure) {
  delete node.dataset.drawn;
  figureMakers.set(node, makeFigure);
  staleCharts.add(node);
  chartWatcher.observe(node);
}

for (const script of document.querySelectorAll("script.figure")) {
  drawWhenSeen(script.previousElementSibling, () => JSON.parse(script.textContent));
}
const redraw = () => figureMakers.forEach((makeFigure, node) => drawWhenSeen(node, makeFigure));
for (const query of ["(prefers-color-scheme: dark)", "(max-width: 680px)"]) matchMedia(query).addEventListener("change", redraw);
addEventListener("beforeprint", () => [...staleCharts].forEach(drawNow));

// MLflow shows the page in a sandboxed frame, which may not navigate even within itself.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    scrollBy(0, document.getElementById(link.hash.slice(1)).getBoundingClientRect().top - 64);
  });
}
