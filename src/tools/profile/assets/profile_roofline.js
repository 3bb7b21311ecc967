// Each node's speed against its arithmetic per byte, under the limits of the machine.

/** A logarithmic axis from a little below `least` to a little above `most`. */
function logAxis(least, most) {
  const [low, high] = [Math.log10(least / 1.6), Math.log10(most * 1.8)];
  const ticks = [];
  for (let power = Math.floor(low); power <= high; ++power) {
    for (const factor of high - low < 2.5 ? [1, 2, 5] : [1]) ticks.push(Number(`${factor}e${power}`));
  }
  return {
    least: 10 ** low,
    most: 10 ** high,
    ticks: ticks.filter((tick) => tick >= 10 ** low && tick <= 10 ** high),
    place: (value, from, to) => from + ((Math.log10(value) - low) / (high - low)) * (to - from),
  };
}

function rooflineCard({ limits, nodes, groups }) {
  const plotted = nodes.filter((node) => node.gflops > 0 && node.gbps > 0);
  if (!limits || plotted.length === 0) return undefined;

  const intensityOf = (node) => node.gflops / node.gbps;
  const levels = [...limits.levels].sort((a, b) => b.gbps - a.gbps);
  const peaks = Object.entries(limits.peaks).sort(([, a], [, b]) => b - a);
  const [highest, lowest] = [peaks[0][1], peaks.at(-1)[1]];
  const ridgeOf = (level, gflops = highest) => gflops / level.gbps;
  const across = logAxis(Math.min(ridgeOf(levels[0], lowest) / 4, smallest(plotted, intensityOf)),
    Math.max(ridgeOf(levels.at(-1)) * 4, largest(plotted, intensityOf)));
  const up = logAxis(Math.min(lowest / 10, smallest(plotted, (node) => node.gflops)),
    Math.max(highest, largest(plotted, (node) => node.gflops)));
  let dots = [];

  function paintRoofs(plot, area, at) {
    const slopeOf = (level) => {
      const foot = Math.max(across.least, up.least / level.gbps);
      return [at(foot, foot * level.gbps), at(ridgeOf(level), highest)];
    };
    const roof = [...slopeOf(levels[0]), at(across.most, highest)];
    plot.area("text", 0.04, roof, area.bottom);
    plot.line("text", roof, { width: 1.5 });
    let labelled = -Infinity;
    for (const [precision, gflops] of peaks) {
      const flat = [at(ridgeOf(levels[0], gflops), gflops), at(across.most, gflops)];
      if (gflops < highest) plot.line("text", flat);
      // Above its line, unless the one before is in the way.
      labelled = Math.max(flat[1][1] - 7, labelled + 12);
      plot.text(`${precision} ${rateText(gflops)} GFLOP/s`, area.right - 4, labelled, "right", "text");
    }

    // Slopes can lie too close together to be labelled in place.
    for (const level of levels.slice(1)) plot.line("faint", slopeOf(level), { dashes: [3, 4] });
    const key = ["Slopes, from the left", ...levels.map(({ name, gbps }) => `${name} ${rateText(gbps)} GB/s`)];
    key.forEach((line, row) => plot.text(line, area.right - 6, area.bottom + 3 - 14 * (key.length - row), "right"));
  }

  function paint(plot) {
    const area = { left: 48, right: plot.width - 2, top: 20, bottom: plot.height - 36 };
    const xOf = (intensity) => across.place(intensity, area.left, area.right);
    const yOf = (gflops) => up.place(gflops, area.bottom, area.top);
    for (const tick of across.ticks) plot.xTick(area, xOf(tick), String(tick));
    for (const tick of up.ticks) plot.yTick(area, yOf(tick), String(tick));
    plot.text("Executed GFLOP/s", 0, 7, "left");
    plot.text("FLOPs per byte", (area.left + area.right) / 2, plot.height - 7);
    paintRoofs(plot, area, (intensity, gflops) => [xOf(intensity), yOf(gflops)]);

    dots = plotted.map((node) => ({ node, x: xOf(intensityOf(node)), y: yOf(node.gflops), radius: Math.max(2.5, 30 * Math.sqrt(Math.min(node.share, 0.25))) }));
    const trace = (context, { x, y, radius }) => {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      return context;
    };
    // A dot that a larger one of its colour would hide is not worth its time.
    const taken = new Set();
    for (const dot of dots) {
      const place = `${dot.node.series} ${Math.round(dot.x / 3)} ${Math.round(dot.y / 3)}`;
      if (!taken.has(place)) trace(plot.use(`series-${dot.node.series}`, 0.7), dot).fill();
      taken.add(place);
    }
    const chosen = dots.find((dot) => dot.node === selection.node);
    if (chosen) trace(plot.use("text"), { ...chosen, radius: chosen.radius + 2 }).stroke();
  }

  const find = (x, y) => dots.findLast((dot) => Math.hypot(dot.x - x, dot.y - y) <= dot.radius + 2);
  return card(
    { id: "roofline", title: "Roofline", caption: "A dot is a node, and its area is its time. The roofs are measured limits, one for each precision." },
    new Plot({ label: "Roofline plot", height: 310, paint, find }).canvas,
    legend(groups.filter((group) => plotted.some((node) => node.series === group.series))));
}
