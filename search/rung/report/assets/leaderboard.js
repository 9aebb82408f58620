// The leaderboard. Only one page of rows is ever in the document, however many trials there are.
"use strict";

(() => {
  const data = widgetData("leaderboard");
  if (!data) return;
  const PAGE = matchMedia("(max-width: 680px)").matches ? 5 : data.rows.length <= 20 ? 20 : 15;
  const collator = new Intl.Collator();
  let [rows, page, sortedBy, direction] = [data.rows, 0, null, 1];

  const filter = element("input", { type: "search", placeholder: "Filter by any text", ariaLabel: "Filter", oninput: arrange });
  const position = element("span", { className: "note", role: "status" });
  const previous = element("button", { onclick: () => show(page - 1) }, "Previous");
  const next = element("button", { onclick: () => show(page + 1) }, "Next");
  const body = element("tbody");
  const headings = data.columns.map(({ name, kind }, column) =>
    element("th", { className: kind }, element("button", { onclick: () => sortBy(column) }, name)),
  );

  function sortBy(column) {
    direction = sortedBy === column ? -direction : 1;
    sortedBy = column;
    for (const heading of headings) heading.ariaSort = null;
    headings[column].ariaSort = direction > 0 ? "ascending" : "descending";
    arrange();
  }

  /** Numbers by value, then words; cells with nothing in them come last either way. */
  function sorted(unsorted) {
    const keyed = unsorted.map((row) => {
      const text = row.cells[sortedBy];
      const value = Number(text.split(/ [±(]/)[0].replaceAll(",", ""));
      return { row, text, value, group: text === "" || text === "–" ? 2 : Number(Number.isNaN(value)) };
    });
    const compare = (a, b) => (a.group ? collator.compare(a.text, b.text) : a.value - b.value);
    return keyed.sort((a, b) => a.group - b.group || direction * compare(a, b)).map(({ row }) => row);
  }

  function arrange() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = (row) => (row.text ??= row.cells.join(" ").toLowerCase());
    rows = data.rows.filter((row) => words.every((word) => textOf(row).includes(word)));
    if (sortedBy !== null) rows = sorted(rows);
    show(0);
  }

  function cell(text, column) {
    const { kind, name } = data.columns[column];
    const node = element("td", { className: kind }, kind === "state" ? element("span", {}, text) : text);
    if (kind === "state") node.firstChild.dataset.state = text;
    else if (text) node.dataset.label = name;
    return node;
  }

  function tick({ trial }) {
    if (!curves?.has(trial)) return "";
    const title = `Show the curves of trial ${trial}`;
    return element("input", { type: "checkbox", title, value: trial, checked: curves.isShown(trial), onchange: () => curves.toggle(trial) });
  }

  function show(wanted) {
    page = wanted;
    const [first, last] = [page * PAGE, Math.min((page + 1) * PAGE, rows.length)];
    const line = (row) => element("tr", {}, element("td", {}, tick(row)), ...row.cells.map(cell));
    body.replaceChildren(...rows.slice(first, last).map(line));
    position.textContent = rows.length ? `${first + 1} to ${last} of ${rows.length.toLocaleString("en")}` : "No trial matches";
    [previous.disabled, next.disabled] = [page === 0, last === rows.length];
  }

  const table = element("table", { className: "wide" }, element("thead", {}, element("tr", {}, element("th"), ...headings)), body);
  const paging = data.rows.length > PAGE ? [previous, next] : [];
  const controls = element("div", { className: "controls" }, filter, position, ...paging);
  document.getElementById("leaderboard-widget").append(element("figure", {}, controls, element("div", { className: "scroll" }, table)));
  addEventListener("curveschange", () => {
    for (const box of body.querySelectorAll("input")) box.checked = curves.isShown(box.value);
  });
  show(0);
})();
