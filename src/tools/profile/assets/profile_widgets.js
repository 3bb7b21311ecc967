// The parts from which the sections are made. Text reaches the page as text nodes and attribute
// values only, never as markup.

const page = document.getElementById("profile");

/** An element. Children that are false, undefined or empty are left out. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (known(value)) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(Boolean));
  return made;
}

const faint = (text) => element("span", { class: "faint" }, text);

function card({ id, title, caption, controls = [] }, ...content) {
  return element("section", { id, class: "card" },
    element("header", {}, element("h2", {}, title), controls),
    element("p", { class: "caption" }, caption),
    ...content);
}

const seriesStyle = (series) => `--series: var(--series-${series})`;
const swatch = (series) => element("span", { class: "swatch", style: seriesStyle(series) });

function legend(groups) {
  return element("div", { class: "legend" },
    groups.map(({ name, series }) => element("span", { class: "clipped" }, swatch(series), name)));
}

const tooltip = {
  box: element("div", { class: "tooltip", role: "tooltip", hidden: "" }),

  /** `facts` are pairs of a label and a text. Those without text are left out. */
  show(event, title, facts) {
    const rows = facts.filter(([, text]) => text)
      .flatMap(([label, text]) => [element("dt", {}, label), element("dd", {}, text)]);
    this.box.replaceChildren(element("strong", {}, title), element("dl", {}, rows));
    Object.assign(this.box.style, { left: 0, top: 0 });
    this.box.hidden = false;
    const place = (at, size, room) => `${Math.max(0, at + size + 24 > room ? at - size - 12 : at + 12)}px`;
    const { width, height } = this.box.getBoundingClientRect();
    this.box.style.left = place(event.clientX, width, innerWidth);
    this.box.style.top = place(event.clientY, height, innerHeight);
  },

  hide() {
    this.box.hidden = true;
  },
};

const NAMES_IN_TOOLTIP = 8;

function firstNames(names) {
  const rest = names.length - NAMES_IN_TOOLTIP;
  return names.slice(0, NAMES_IN_TOOLTIP).concat(rest > 0 ? [`and ${countText(rest)} more`] : []).join("\n");
}

function nodeFacts(node) {
  const atRate = (amount, rate, unit) => (amount && known(rate) ? `${amount} at ${rateText(rate)} ${unit}` : amount);
  return [
    ["Operator", node.op],
    ["Kernel", node.kernel],
    ["Attributes", node.attributes],
    ["Precision", node.precision],
    ["Covers", node.covers && firstNames(node.covers)],
    ["Inputs", node.inputs],
    ["Outputs", node.outputs],
    ["Median", known(node.median) && `${timeText(node.median)} ${spreadText(node.spread)}`],
    ["First run", timeText(node.first)],
    known(node.executed) ? ["Nominal", atRate(flopsText(node.flops), node.nominalGflops, "GFLOP/s")] : [],
    ["Executed", atRate(flopsText(node.executed ?? node.flops), node.gflops, "GFLOP/s")],
    ["Moved", atRate(bytesText(node.bytes), node.gbps, "GB/s")],
    ["Bound by", node.bound],
    ["Of its roof", shareText(node.efficiency)],
  ];
}

/** The node that all sections highlight. */
const selection = {
  node: undefined,
  listeners: [],

  choose(node) {
    this.node = node;
    for (const listener of this.listeners) listener(node);
  },
};

/** The attributes of an element that stands for a node. */
function nodeHandlers(node) {
  return {
    tabindex: 0,
    click: () => selection.choose(node),
    keydown: (event) => event.key === "Enter" && selection.choose(node),
    pointermove: (event) => tooltip.show(event, node.name, nodeFacts(node)),
    pointerleave: () => tooltip.hide(),
  };
}

/** Rows of a `label`, one or two `bars` on a common scale, and `figures` under `headings`. */
function barChart(headings, rows) {
  const longest = largest(rows.flatMap((row) => row.bars), (value) => value) || 1;
  const numbers = (texts) => texts.map((text) => element("span", { class: "number" }, text));
  const bar = (value) => element("div", { class: "bar", style: `width: ${(100 * value) / longest}%` });
  const rowOf = ({ label, series, bars, figures, attributes }) =>
    element("div", { class: "bar-row", style: seriesStyle(series), ...(attributes ?? { title: label }) },
      element("span", { class: bars.length > 0 ? "clipped" : "clipped faint" }, shortened(label, 34)),
      element("div", {}, bars.map(bar)),
      numbers(figures));
  return element("div", { class: "bars", style: `--columns: ${2 + rows[0].figures.length}` },
    headings && element("div", { class: "bar-row heading" }, numbers(["", "", ...headings])),
    rows.map(rowOf));
}
