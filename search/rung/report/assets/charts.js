// Draws each chart when it first comes near the window, so that a long report opens at once.
"use strict";

const AXIS = {
  gridcolor: "#edf0f5",
  zeroline: false,
  zerolinecolor: "#a5adba",
  automargin: true,
  ticks: "",
  exponentformat: "e",
  ticklabelstandoff: 5,
  title: { standoff: 10, font: { size: 12 } },
};
const TEMPLATE = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#4a5364" },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    xaxis: AXIS,
    yaxis: AXIS,
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: "#c9d0dc", align: "left", font: { color: "#1b2230" } },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  },
};
const CONFIG = {
  displaylogo: false,
  doubleClick: "autosize",
  modeBarButtons: [["toImage", "resetScale2d"]],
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

const staleCharts = new Map();
const chartWatcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) setTimeout(drawNow, 0, target);
    }
  },
  { rootMargin: "400px" },
);

function drawNow(node) {
  const makeFigure = staleCharts.get(node);
  if (!makeFigure) return;
  staleCharts.delete(node);
  chartWatcher.unobserve(node);
  const { data, layout } = makeFigure();
  Plotly.react(node, data, { template: TEMPLATE, ...layout }, CONFIG).then(() => {
    node.dataset.drawn = "";
  });
}

function drawWhenSeen(node, makeFigure) {
  delete node.dataset.drawn;
  staleCharts.set(node, makeFigure);
  chartWatcher.observe(node);
}

for (const script of document.querySelectorAll("script.figure")) {
  drawWhenSeen(script.previousElementSibling, () => JSON.parse(script.textContent));
}
addEventListener("beforeprint", () => [...staleCharts.keys()].forEach(drawNow));
