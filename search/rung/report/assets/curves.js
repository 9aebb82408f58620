// The curves of the chosen trials. `curves.toggle` changes the choice and tells the leaderboard.
"use strict";

const curves = (() => {
  const data = widgetData("curves");
  if (!data) return null;
  const PALETTE = Array.from({ length: 12 }, (_, index) => `var(--series-${index})`);
  const offered = new Set(data.offered);
  const colors = new Map();
  const legend = element("div", { className: "controls" });
  const charts = data.charts.map((chart) => ({ ...chart, node: element("div", { className: "chart" }) }));

  function choose(key) {
    const taken = new Set(colors.values());
    colors.set(key, PALETTE.find((color) => !taken.has(color)) ?? PALETTE[colors.size % PALETTE.length]);
    offered.add(key);
  }

  function line(key, metric, isTraining) {
    const series = data.series[key];
    if (metric === null || !Object.hasOwn(series.metrics, metric)) return [];
    const { y, x = y.map((_, index) => index + 1) } = series.metrics[metric];
    const isCross = (epoch) => series.isCut && epoch === x.at(-1);
    const isMarked = (epoch) => y.length === 1 || (!isTraining && (epoch === series.best || isCross(epoch)));
    return {
      x,
      y,
      mode: "lines+markers",
      line: { color: colors.get(key), width: isTraining ? 1.4 : 2, dash: isTraining ? "dot" : "solid" },
      marker: {
        size: 8,
        opacity: x.map((epoch) => Number(isMarked(epoch))),
        symbol: x.map((epoch) => (isCross(epoch) ? "x" : "circle")),
      },
      hovertext: y.map((value, at) => `${series.label}<br>epoch ${x[at]}${isTraining ? ", training" : ""}: ${value}`),
      hoverinfo: "text",
      meta: { key },
    };
  }

  function figure(chart, height) {
    const traces = [...colors.keys()]
      .reverse()
      .flatMap((key) => [line(key, chart.training, true), line(key, chart.main, false)].flat());
    const values = traces.flatMap((trace) => trace.y).filter((value) => value !== null);
    const least = values.reduce((a, b) => Math.min(a, b), Infinity);
    const isWide = least > 0 && values.some((value) => value > 50 * least);
    const isShort = traces.every((trace) => trace.x.at(-1) <= 10 && trace.x.every(Number.isInteger));
    const xaxis = { title: { text: "epoch" }, dtick: isShort ? 1 : undefined };
    // Without a format, Plotly labels 0.02 and 0.05 on a log axis as 2 and 5.
    const log = { type: "log", title: { text: "log scale" }, nticks: 6, tickformat: ".4~g" };
    const yaxis = isWide ? log : { type: "linear" };
    return { data: traces, layout: { height, showlegend: false, xaxis, yaxis } };
  }

  function emphasise(key) {
    for (const { node } of charts.filter((chart) => chart.node.data?.length)) {
      Plotly.restyle(node, { opacity: node.data.map((trace) => (!colors.has(key) || trace.meta.key === key ? 1 : 0.12)) });
    }
  }

  function chip(key) {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = colors.get(key) ?? "var(--faint)";
    const actions = { onclick: () => toggle(key), onmouseenter: () => emphasise(key), onmouseleave: () => emphasise() };
    return element("button", { ariaPressed: String(colors.has(key)), ...actions }, swatch, data.series[key].name);
  }

  function show() {
    legend.replaceChildren(...[...offered].map(chip));
    for (const chart of charts) {
      const height = chart.minor ? 200 : 360;
      chart.node.style.height = `${height}px`;
      drawWhenSeen(chart.node, () => figure(chart, height));
    }
  }

  function toggle(key) {
    if (!colors.delete(key)) choose(key);
    show();
    dispatchEvent(new Event("curveschange"));
  }

  const figures = charts.map((chart) =>
    element("figure", { className: chart.minor ? "third" : "half" }, element("figcaption", {}, chart.title), chart.node),
  );
  const rows = [false, true].map((minor) =>
    element("div", { className: "blocks" }, ...figures.filter((_, at) => charts[at].minor === minor)),
  );
  document.getElementById("curves-widget").append(legend, ...rows);
  data.shown.forEach(choose);
  show();
  return { toggle, has: (key) => Object.hasOwn(data.series, key), isShown: (key) => colors.has(key) };
})();
