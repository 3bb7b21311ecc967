// One run, with a lane for each of the top operators. It zooms and pans.

const LANE_HEIGHT = 26;
const OVERVIEW_HEIGHT = 14;
const LEAST_LABEL_WIDTH = 132;
const LABEL_GAP = 10;
const SHORTEST_VIEW = 100; // nanoseconds

/** A time on an axis, with the digits that tell it from the ticks `step` away. */
function tickText(time, step, end) {
  const [scale, unit] = end >= 1e9 ? [1e9, "s"] : end >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  return `${(time / scale).toFixed(Math.max(0, Math.ceil(Math.log10(scale / step) - 1e-9)))} ${unit}`;
}

class Timeline {
  constructor({ timeline, groups }) {
    this.length = Math.max(timeline.length, 1);
    // A step comes before those of its subgraph, which are so drawn over it.
    this.spans = timeline.spans;
    this.lanes = groups
      .map((group) => ({ ...group, spans: this.spans.filter((span) => span.node.series === group.series) }))
      .filter((lane) => lane.spans.length > 0);
    const top = OVERVIEW_HEIGHT + 10;
    this.area = { left: LEAST_LABEL_WIDTH, top, bottom: top + this.lanes.length * LANE_HEIGHT };
    this.range = element("output", {});
    this.plot = new Plot({
      label: "Timeline of one run",
      height: this.area.bottom + 20,
      paint: () => this.paint(),
      find: (x, y) => this.find(x, y),
    });
    this.listen(this.plot.canvas);
    this.show(0, this.length);
    selection.listeners.push((node) => this.reveal(node));
  }

  get pixels() { return Math.max(1, this.plot.width - this.area.left); }
  xOf(time) { return this.area.left + ((time - this.start) / this.shown) * this.pixels; }
  timeAt(x) { return this.start + ((x - this.area.left) / this.pixels) * this.shown; }
  limited(shown) { return Math.min(Math.max(shown, SHORTEST_VIEW), this.length); }

  show(start, shown) {
    this.shown = this.limited(shown);
    this.start = clamp(start, 0, this.length - this.shown);
    this.range.textContent = this.shown === this.length
      ? `all ${timeText(this.length)}`
      : `${timeText(this.shown)} from ${timeText(this.start)}`;
    this.plot.drawSoon();
  }

  /** The time `fixed` stays where it is. */
  zoom(factor, fixed = this.start + this.shown / 2) {
    const shown = this.limited(this.shown / factor);
    this.show(fixed - ((fixed - this.start) * shown) / this.shown, shown);
  }

  pan(pixels) { this.show(this.start + (pixels / this.pixels) * this.shown, this.shown); }

  reveal(node) {
    const own = this.spans.filter((span) => span.node === node);
    const inView = (span) => span.end >= this.start && span.start <= this.start + this.shown;
    if (own.length > 0 && !own.some(inView)) this.show(own[0].start - this.shown / 4, this.shown);
  }

  listen(canvas) {
    canvas.tabIndex = 0;
    // The plain wheel is left to scroll the page. A pinch arrives as the wheel with Ctrl.
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** (-clamp(event.deltaY, -50, 50) / 100), this.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else return;
      event.preventDefault();
    }, { passive: false });

    let lastX = 0;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      lastX = event.clientX;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) this.pan(lastX - event.clientX);
      lastX = event.clientX;
    });
    canvas.addEventListener("dblclick", (event) => this.zoom(4, this.timeAt(event.offsetX)));

    const keys = {
      "+": () => this.zoom(2),
      "=": () => this.zoom(2),
      "-": () => this.zoom(0.5),
      0: () => this.show(0, this.length),
      ArrowLeft: () => this.pan(-this.pixels / 8),
      ArrowRight: () => this.pan(this.pixels / 8),
    };
    canvas.addEventListener("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      keys[event.key]();
      event.preventDefault();
    });
  }

  find(x, y) {
    const lane = this.lanes[Math.floor((y - this.area.top) / LANE_HEIGHT)];
    if (!lane || x < this.area.left) return undefined;
    const within = (slack) => lane.spans.findLast((span) => this.xOf(span.start) - slack <= x && x <= this.xOf(span.end) + slack);
    const span = within(0) ?? within(3);
    return span && { node: span.node, facts: [["This call", `${timeText(span.end - span.start)} at ${timeText(span.start)}`]] };
  }

  paint() {
    const { plot, area } = this;
    const widest = largest(this.lanes, (lane) => plot.widthOf(lane.name));
    area.left = Math.max(LEAST_LABEL_WIDTH, Math.min(Math.ceil(widest) + LABEL_GAP, plot.width / 3));
    const end = this.start + this.shown;
    const { step, ticks } = linearTicks(this.start, end, this.pixels / 100);
    for (const time of ticks) plot.xTick(area, this.xOf(time), tickText(time, step, end));
    this.paintOverview();
    this.lanes.forEach((lane, index) => this.paintLane(lane, area.top + index * LANE_HEIGHT));
  }

  /** The whole run, with the part in view framed. */
  paintOverview() {
    const { plot, area } = this;
    const scale = this.pixels / this.length;
    plot.text("Whole run", 0, OVERVIEW_HEIGHT / 2, "left");
    for (const lane of this.lanes) {
      const context = plot.use(`series-${lane.series}`, 0.6);
      for (const span of lane.spans) context.fillRect(area.left + span.start * scale, 4, (span.end - span.start) * scale, OVERVIEW_HEIGHT - 8);
    }
    plot.use("faint").strokeRect(area.left + this.start * scale + 0.5, 0.5, Math.max(1, this.shown * scale - 1), OVERVIEW_HEIGHT - 1);
  }

  paintLane({ name, series, spans }, top) {
    const { plot, area } = this;
    const middle = top + LANE_HEIGHT / 2;
    plot.text(plot.fitted(name, area.left - LABEL_GAP), 0, middle, "left", "text");
    const boxes = spans
      .filter((span) => span.end >= this.start && span.start <= this.start + this.shown)
      .map(({ node, start, end }) => {
        const left = Math.max(this.xOf(start), area.left);
        return { node, left, width: Math.max(Math.min(this.xOf(end), plot.width) - left - 1, 0.75) };
      });
    const rectangle = ({ left, width }) => [left, top + 3, width, LANE_HEIGHT - 6];

    let context = plot.use(`series-${series}`);
    for (const box of boxes) {
      context.fillRect(...rectangle(box));
      if (box.width < 64) continue;
      plot.text(shortened(box.node.name, Math.floor((box.width - 10) / 6.6)), box.left + 5, middle, "left", "card");
      plot.use(`series-${series}`);
    }
    context = plot.use("text");
    context.lineWidth = 2;
    for (const box of boxes) if (box.node === selection.node) context.strokeRect(...rectangle(box));
  }
}

function timelineCard(profile) {
  if (profile.timeline.spans.length === 0) return undefined;
  const timeline = new Timeline(profile);
  const button = (text, label, click) => element("button", { "aria-label": label, click }, text);
  return card({
    id: "timeline",
    title: "Timeline of a typical run",
    caption: "Double-click, pinch or Ctrl + wheel to zoom. Drag to pan.",
    controls: [
      timeline.range,
      button("−", "Zoom out", () => timeline.zoom(0.5)),
      button("+", "Zoom in", () => timeline.zoom(2)),
      button("Reset", "Reset zoom", () => timeline.show(0, timeline.length)),
    ],
  }, timeline.plot.canvas);
}
