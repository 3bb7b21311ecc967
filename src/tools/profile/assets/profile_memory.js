// The bytes in live tensors at each step, and the tensors alive at the peak.

const TOP_TENSORS = 4;

function memoryPlot(steps, peak) {
  const area = { left: 58, top: 20 };
  const xOf = (step) => area.left + (step / steps.length) * (area.right - area.left);
  const yOf = (bytes) => area.bottom - (bytes / peak) * (area.bottom - area.top);

  function paint(plot) {
    Object.assign(area, { right: plot.width - 2, bottom: plot.height - 36 });
    for (const bytes of linearTicks(0, peak, 5).ticks) plot.yTick(area, yOf(bytes), bytesText(bytes).replace(/\.0+ /, " "));
    for (const step of linearTicks(0, steps.length, plot.width / 70).ticks) plot.xTick(area, xOf(step), countText(step));
    plot.text("Step", (area.left + area.right) / 2, plot.height - 7);

    // Steps narrower than two pixels are drawn together, at their highest.
    const stride = Math.ceil((2 * steps.length) / Math.max(1, area.right - area.left));
    const outline = [];
    for (let from = 0; from < steps.length; from += stride) {
      const together = steps.slice(from, from + stride);
      const y = yOf(largest(together, ({ bytes }) => bytes));
      outline.push([xOf(from), y], [xOf(from + together.length), y]);
    }
    plot.line("series-0", outline, { width: 1.5 });
    plot.area("series-0", 0.18, outline, area.bottom);

    plot.line("faint", [[area.left, yOf(peak)], [area.right, yOf(peak)]], { dashes: [3, 4] });
    plot.text(`peak ${bytesText(peak)}`, area.right, yOf(peak) - 10, "right", "text");
    const chosen = selection.node ? steps.findIndex(({ node }) => node === selection.node) : -1;
    if (chosen >= 0) plot.line("text", [[xOf(chosen + 0.5), area.top], [xOf(chosen + 0.5), area.bottom]]);
  }

  function find(x) {
    const step = steps[Math.floor(((x - area.left) / (area.right - area.left)) * steps.length)];
    return step && { node: step.node, facts: [["Alive", bytesText(step.bytes)]] };
  }

  return new Plot({ label: "Memory over the run", height: 200, paint, find }).canvas;
}

function memoryCard({ memory, timeline }) {
  if (!memory?.peak || timeline.spans.length === 0) return undefined;
  const rowOf = ({ name, shape, bytes }) => ({ label: name, series: 0, bars: [bytes], figures: [shape, bytesText(bytes)] });
  const { tensors } = memory;
  const rows = tensors.slice(0, TOP_TENSORS).map(rowOf);
  const rest = tensors.slice(TOP_TENSORS);
  if (rest.length > 0) {
    rows.push({ ...rowOf({ name: counted(rest.length, "other tensor"), bytes: sum(rest, ({ bytes }) => bytes) }), bars: [] });
  }
  return card({ id: "memory", title: "Memory over the run", caption: "The inputs, activations and scratch alive during each step of a typical run." },
    memoryPlot(timeline.spans, memory.peak),
    rows.length > 0 && [element("h4", {}, "Alive at the peak"), barChart(undefined, rows)]);
}
