// The sections that are read first: the heading, the headline numbers, the findings and the bars.

const TOP_ROWS = 10;
const NODES_PER_FINDING = 4;

function heading({ title, setup, warnings }) {
  const facts = setup
    ? [["Engine", setup.engine], ...setup.inputs.map(({ name, type, shape }) => ["Input", `${name}: ${type} ${shape}`])]
    : [["Source", "saved trace"]];
  return element("header", {},
    element("div", { class: "brand" }, "Pellucid profile"),
    element("h1", {}, title),
    element("div", { class: "facts" }, facts.map(([label, text]) => element("span", {}, faint(`${label} `), text))),
    warnings.concat(setup?.busy ?? []).map((warning) => element("p", { class: "warning" }, warning)));
}

const tile = (label, figure, ...notes) =>
  element("div", { class: "card tile" }, faint(label), element("strong", {}, figure),
    notes.map((note) => element("div", { class: "faint clipped", title: note }, note)));

function headlineTiles({ runs, load, memory, operators, limits }) {
  const { first, median } = runs;
  const typical = median ?? first;
  const flops = sum(operators, (operator) => operator.flops);
  const [top] = operators;
  const peaks = Object.entries(limits?.peaks ?? {});
  return [
    known(median) && tile("Median run", timeText(median), `${spreadText(runs.spread)} in ${counted(runs.laterCount, "later run")}`),
    tile("First run", timeText(first), median > 0 ? `${(first / median).toFixed(2)}× the median` : "no later runs"),
    top && tile("Top operator", shareText(top.share), top.name),
    flops > 0 && typical > 0 && tile("Nominal GFLOP/s", rateText(flops / typical),
      ...(limits ? peaks.map(([precision, gflops]) => `${precision} peak ${rateText(gflops)}`) : [`${flopsText(flops)} a run`])),
    memory && tile("Peak memory", bytesText(memory.highestPeak), `and ${bytesText(memory.weights)} of weights`),
    load.length > 0 && tile("Loading", timeText(sum(load, (phase) => phase.time)), counted(load.length, "phase")),
  ];
}

/** What stands between backticks becomes code. Not for the model's names, which may hold some. */
const withCode = (text) => text.split("`").map((part, index) => (index % 2 === 1 ? element("code", {}, part) : part));

function findingsCard({ findings, nodes }) {
  if (findings.length === 0) return undefined;
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const chip = (name) => {
    const show = () => {
      if (!byName.has(name)) return; // It lies within a fused step.
      selection.choose(byName.get(name));
      document.getElementById("nodes")?.scrollIntoView({ behavior: "smooth" });
    };
    return element("button", { class: "clipped", title: name, click: show }, shortened(name, 40));
  };
  const article = ({ title, evidence, remedy, nodes: names, stake }) =>
    element("article", { class: "finding" },
      element("span", { class: "stake" }, timeText(stake)),
      element("div", {},
        element("h3", {}, title),
        element("ul", { class: "faint" }, evidence.map((sentence) => element("li", {}, sentence))),
        element("div", { class: "remedy" }, withCode(remedy)),
        names.slice(0, NODES_PER_FINDING).map(chip),
        names.length > NODES_PER_FINDING && faint(`and ${countText(names.length - NODES_PER_FINDING)} more`)));
  return card({ id: "findings", title: "Findings", caption: "Each with the most time that its remedy could save of a run." },
    findings.map(article));
}

/** `items` are operators or nodes, slowest first. */
function timeBars({ id, title, noun, items, attributesOf }, profile) {
  if (items.length === 0) return undefined;
  const hasLater = profile.runs.laterCount > 0;
  const timesOf = (item) => (hasLater ? [item.mean, item.first] : [item.first]);
  const rowOf = (item) => ({
    label: item.covers ? `${item.name} +${item.covers.length - 1}` : item.estimated ? `${item.name} *` : item.name,
    series: item.series,
    bars: timesOf(item),
    figures: [shareText(item.share), ...timesOf(item).map(timeText)],
  });
  // Their bars could dwarf the others.
  const rowWithoutBar = (item) => ({ ...rowOf(item), bars: [] });
  const rows = items.slice(0, TOP_ROWS).map((item) => ({ ...rowOf(item), attributes: attributesOf?.(item) }));
  const rest = items.slice(TOP_ROWS);
  if (rest.length > 0) {
    const totals = ["share", "mean", "first"].map((key) => [key, sum(rest, (item) => item[key])]);
    rows.push(rowWithoutBar({ name: counted(rest.length, `other ${noun}`), ...Object.fromEntries(totals) }));
  }
  rows.push(rowWithoutBar({ name: "Outside the nodes", ...profile.outside }));
  if (profile.planning) rows.push(rowWithoutBar({ name: "Of that, planning", ...profile.planning }));
  const bars = hasLater ? "The thick bar is the mean of the later runs; the thin bar is the first run." : "There were no later runs.";
  const caption = items.slice(0, TOP_ROWS).some((item) => item.estimated) ? `${bars} * An estimated share of fused steps.` : bars;
  return card({ id, title, caption }, barChart(hasLater ? ["Share", "Later", "First"] : ["Share", "First"], rows));
}

function operatorsCard(profile) {
  return timeBars({ id: "operators", title: "Time per operator", noun: "operator", items: profile.operators }, profile);
}

function slowestNodesCard(profile) {
  return timeBars({ id: "slowest", title: "Time per node", noun: "node", items: profile.nodes, attributesOf: nodeHandlers }, profile);
}

function loadCard({ load }) {
  if (load.length === 0) return undefined;
  const total = sum(load, (phase) => phase.time) || 1;
  const rowOf = (name, time) => ({ label: name, series: "other", bars: [time], figures: [shareText(time / total), timeText(time)] });
  const long = load.filter(({ time }) => time >= total / 100);
  const short = load.filter((phase) => !long.includes(phase));
  const rows = long.map(({ name, time }) => rowOf(name, time));
  if (short.length > 0) rows.push(rowOf(counted(short.length, "shorter phase"), sum(short, (phase) => phase.time)));
  return card({ id: "load", title: "Loading", caption: "The phases before the first result, in order." },
    barChart(undefined, rows));
}
