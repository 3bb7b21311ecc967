// What the timeline, the roofline and the memory plot share. They are canvases, since ten thousand
// elements would be slow.

/** Multiples of 1, 2 or 5 times a power of ten, at most `count` + 1 of them. */
function linearTicks(low, high, count) {
  const rough = Math.max(1, (high - low) / Math.max(1, count));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return { step, ticks: Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step) };
}

class Plot {
  /**
   * `paint(plot)` draws it. `find(x, y)` gives what lies there, if anything: a `node`, and `facts`
   * to show before the node's own.
   */
  constructor({ label, height, paint, find }) {
    Object.assign(this, { height, paint, width: 0, pending: false });
    const found = (event) => find(event.offsetX, event.offsetY);
    this.canvas = element("canvas", {
      role: "img",
      "aria-label": label,
      style: `height: ${height}px`,
      pointermove: (event) => {
        const { node, facts = [] } = (event.buttons === 0 && found(event)) || {};
        if (node) tooltip.show(event, node.name, [...facts, ...nodeFacts(node)]);
        else tooltip.hide();
      },
      pointerleave: () => tooltip.hide(),
      pointerdown: (event) => (this.pressedAt = event.clientX),
      click: (event) => {
        const dragged = Math.abs(event.clientX - this.pressedAt) > 3;
        if (!dragged) selection.choose(found(event)?.node);
      },
    });
    this.context = this.canvas.getContext("2d");
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    selection.listeners.push(() => this.drawSoon());
  }

  drawSoon() {
    if (!this.pending) requestAnimationFrame(() => this.draw());
    this.pending = true;
  }

  draw() {
    this.pending = false;
    this.width = this.canvas.clientWidth;
    this.colours = {};
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
    this.context.textBaseline = "middle";
    this.paint(this);
  }

  /** Draws from now on in the colour of a variable of the style sheet. */
  use(name, alpha = 1) {
    this.colours[name] ??= getComputedStyle(page).getPropertyValue(`--${name}`);
    this.context.fillStyle = this.context.strokeStyle = this.colours[name];
    this.context.globalAlpha = alpha;
    return this.context;
  }

  line(colour, points, { width = 1, dashes = [] } = {}) {
    const context = this.use(colour);
    context.lineWidth = width;
    context.setLineDash(dashes);
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    context.stroke();
    context.setLineDash([]);
  }

  /** Fills what lies between the points and `bottom`. */
  area(colour, alpha, points, bottom) {
    const context = this.use(colour, alpha);
    context.beginPath();
    for (const [x, y] of [[points[0][0], bottom], ...points, [points.at(-1)[0], bottom]]) context.lineTo(x, y);
    context.fill();
  }

  text(text, x, y, align = "center", colour = "faint") {
    this.use(colour).textAlign = align;
    this.context.fillText(text, x, y);
  }

  widthOf(text) {
    return this.context.measureText(text).width;
  }

  /** Drops the end of a text that is wider than `width`. */
  fitted(text, width) {
    if (this.widthOf(text) <= width) return text;
    let start = "";
    for (const letter of text) {
      if (this.widthOf(`${start}${letter}…`) > width) break;
      start += letter;
    }
    return `${start}…`;
  }

  /** The line across `area` for a tick of the horizontal axis, and its label. */
  xTick(area, x, label) {
    const crisp = Math.round(x) + 0.5;
    this.line("grid", [[crisp, area.top], [crisp, area.bottom]]);
    const half = this.widthOf(label) / 2;
    this.text(label, Math.min(x, this.width - half), area.bottom + 12);
  }

  yTick(area, y, label) {
    const crisp = Math.round(y) + 0.5;
    this.line("grid", [[area.left, crisp], [area.right, crisp]]);
    this.text(label, area.left - 8, y, "right");
  }
}
