// Every node, sortable and searchable. Only the rows in view are in the document.

const ROW_HEIGHT = 28;
const ROWS_IN_DOCUMENT = 40;
const ROWS_ABOVE_VIEW = 10;

// A column with a `format` holds numbers. One that no node has a value for is left out.
const COLUMNS = [
  { key: "position", title: "#", width: 56, format: countText, ascending: true },
  { key: "name", title: "Node", width: 180 },
  { key: "coverCount", title: "Covers", width: 66, format: countText },
  { key: "op", title: "Operator", width: 106 },
  { key: "kernel", title: "Kernel", width: 150 },
  { key: "precision", title: "Precision", width: 80 },
  { key: "outputs", title: "Output", width: 118 },
  { key: "share", title: "Share", width: 72, format: shareText },
  { key: "median", title: "Median", width: 74, format: timeText },
  { key: "spread", title: "Spread", width: 70, format: spreadText },
  { key: "first", title: "First", width: 70, format: timeText },
  { key: "gflops", title: "GFLOP/s", width: 76, format: rateText },
  { key: "gbps", title: "GB/s", width: 56, format: rateText },
  { key: "bound", title: "Bound", width: 80 },
  { key: "efficiency", title: "Of roof", width: 72, format: shareText },
];

const compareNames = new Intl.Collator("en", { numeric: true }).compare;

class NodeTable {
  constructor(nodes) {
    this.nodes = nodes;
    this.columns = COLUMNS.filter(({ key }) => nodes.some((node) => known(node[key])));
    this.searchText = new Map(nodes.map((node) => {
      const texts = this.columns.filter(({ format }) => !format).map(({ key }) => node[key]);
      return [node, texts.concat(node.covers ?? []).join(" ").toLowerCase()];
    }));
    this.count = element("span", { role: "status" });
    this.search = element("input", {
      type: "search",
      placeholder: "Search name, operator, kernel, precision",
      "aria-label": "Search nodes",
      input: () => this.filter(),
    });

    const width = sum(this.columns, (column) => column.width);
    this.headings = new Map(this.columns.map((column) => [column,
      element("th", { class: column.format && "number", style: `width: ${(100 * column.width) / width}%` },
        element("button", { click: () => this.sortBy(column) }, column.title))]));
    this.body = element("tbody", {});
    this.table = element("table", { style: `min-width: ${0.9 * width}px` },
      element("thead", {}, element("tr", {}, [...this.headings.values()])), this.body);
    this.sheet = element("div", {}, this.table);
    this.scroller = element("div", { class: "scroller", scroll: () => this.showRows() }, this.sheet);
    this.covered = element("p", { class: "covered" });

    this.sortBy(this.columns.find(({ key }) => key === "share"));
    selection.listeners.push((node) => this.reveal(node));
  }

  sortBy(column) {
    const { key, format, ascending = !format } = column;
    this.ascending = column === this.sortedBy ? !this.ascending : ascending;
    this.headings.get(this.sortedBy)?.removeAttribute("aria-sort");
    this.headings.get(column).setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    this.sortedBy = column;

    const compare = format ? (a, b) => a - b : compareNames;
    const sign = this.ascending ? 1 : -1;
    const valued = this.nodes.filter((node) => known(node[key])).sort((a, b) => sign * compare(a[key], b[key]));
    this.sorted = valued.concat(this.nodes.filter((node) => !known(node[key])));
    this.filter();
  }

  filter() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    this.rows = this.sorted.filter((node) => words.every((word) => this.searchText.get(node).includes(word)));
    const all = counted(this.nodes.length, "node");
    this.count.textContent = words.length === 0
      ? all
      : `${countText(this.rows.length)} of ${all}, ${shareText(sum(this.rows, (node) => node.share))} of the time`;
    this.sheet.style.height = `${(this.rows.length + 1) * ROW_HEIGHT}px`;
    this.scroller.scrollTop = 0;
    this.firstRow = undefined;
    this.showRows();
  }

  showRows() {
    const firstRow = Math.max(0, Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - ROWS_ABOVE_VIEW);
    if (firstRow === this.firstRow) return;
    this.firstRow = firstRow;
    this.sheet.style.paddingTop = `${firstRow * ROW_HEIGHT}px`;
    this.body.replaceChildren(...this.rows.slice(firstRow, firstRow + ROWS_IN_DOCUMENT).map((node) => this.rowOf(node)));
  }

  rowOf(node) {
    const cell = ({ key, format }) => {
      if (format) return element("td", { class: "number" }, format(node[key]));
      if (key === "name") return element("td", { class: "name" }, element("bdi", { dir: "ltr" }, node.name));
      return element("td", {}, key === "op" && swatch(node.series), node[key]);
    };
    return element("tr", { class: node === selection.node ? "selected" : undefined, ...nodeHandlers(node) }, this.columns.map(cell));
  }

  reveal(node) {
    const names = node?.covers?.map((name) => element("code", {}, name));
    this.covered.replaceChildren(...(names ? [faint(`${node.name} covers`), ...names] : []));
    if (node) {
      if (!this.rows.includes(node)) {
        this.search.value = "";
        this.filter();
      }
      const top = this.rows.indexOf(node) * ROW_HEIGHT;
      const { scrollTop, clientHeight } = this.scroller;
      if (top < scrollTop - ROW_HEIGHT || top > scrollTop + clientHeight - ROW_HEIGHT) this.scroller.scrollTop = top - clientHeight / 2;
      this.showRows();
    }
    [...this.body.rows].forEach((row, index) => row.classList.toggle("selected", this.rows[this.firstRow + index] === node));
  }
}

function nodesCard({ nodes }) {
  if (nodes.length === 0) return undefined;
  const table = new NodeTable(nodes);
  return card({ id: "nodes", title: "All nodes", caption: table.count, controls: [table.search] }, table.scroller, table.covered);
}
