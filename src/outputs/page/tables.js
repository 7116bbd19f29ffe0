// Sortable tables, and histograms.

const ROWS_AT_A_TIME = 200;

/** @param {string} column @param {unknown} value */
function cellText(column, value) {
  if (value === null || value === undefined) return "";
  if (typeof value !== "number") return asText(value);
  if (column.endsWith("_ns")) return duration(value);
  return /^(id|pid|tid|thread|line)$/.test(column) ? String(value) : amount(value);
}

/** @param {unknown} left @param {unknown} right */
function compareCells(left, right) {
  if (typeof left === "number" || typeof right === "number") return Number(left ?? 0) - Number(right ?? 0);
  return asText(left ?? "").localeCompare(asText(right ?? ""));
}

class Table {
  /** Members that are lists or objects get no column.
   * @param {Line[]} rows @param {(row: Line) => void} [choose] */
  constructor(rows, choose) {
    const isPlain = (/** @type {unknown} */ value) => value !== null && typeof value !== "object";
    const keys = rows.flatMap((row) => Object.keys(row).filter((key) => key !== "type" && isPlain(row[key])));
    this.columns = [...new Set(keys)];
    this.numeric = new Set(this.columns.filter((column) => rows.some((row) => typeof row[column] === "number")));
    this.rows = [...rows];
    this.choose = choose;
    this.filter = "";
    this.shown = ROWS_AT_A_TIME;
    this.headings = this.columns.map((column, index) => {
      const title = column.replace(/_ns$/, "").replaceAll("_", " ");
      return element("th", this.alignment(column), button(title, () => this.sort(index)));
    });
    this.body = element("tbody");
    this.more = button("", () => this.show(this.filter, this.shown + ROWS_AT_A_TIME));
    const table = element("table", "", element("thead", "", element("tr", "", ...this.headings)), this.body);
    this.node = element("div", "scroll", table, this.more);
    this.show("", ROWS_AT_A_TIME);
  }

  /** @param {string} column */
  alignment(column) {
    return this.numeric.has(column) ? "number" : "";
  }

  /** @param {number} index */
  sort(index) {
    const column = this.columns[index];
    const before = this.headings[index].ariaSort;
    const descends = before ? before === "ascending" : this.numeric.has(column);
    for (const heading of this.headings) heading.ariaSort = null;
    this.headings[index].ariaSort = descends ? "descending" : "ascending";
    this.rows.sort((left, right) => (descends ? -1 : 1) * compareCells(left[column], right[column]));
    this.show(this.filter, this.shown);
  }

  /** @param {string} filter @param {number} count */
  show(filter, count = ROWS_AT_A_TIME) {
    [this.filter, this.shown] = [filter, count];
    const matches = (/** @type {Line} */ row) =>
      this.columns.some((column) => cellText(column, row[column]).toLowerCase().includes(filter));
    const rows = filter ? this.rows.filter(matches) : this.rows;
    this.body.replaceChildren(...rows.slice(0, count).map((row) => this.line(row)));
    this.more.hidden = rows.length <= count;
    this.more.textContent = `Show more of the ${amount(rows.length)} rows`;
  }

  /** @param {Line} row */
  line(row) {
    const cells = this.columns.map((column) => element("td", this.alignment(column), cellText(column, row[column])));
    const line = element("tr", "", ...cells);
    if (!this.choose) return line;
    line.tabIndex = 0;
    line.addEventListener("keydown", (event) => event.key === "Enter" && line.click());
    line.addEventListener("click", () => {
      for (const other of Array.from(this.body.rows)) other.ariaSelected = String(other === line);
      this.choose?.(row);
    });
    return line;
  }
}

/** @param {string} id @param {string} title @param {Line[]} rows */
function addTable(id, title, rows) {
  if (rows.length === 0) return;
  const table = new Table(rows);
  const controls = rows.length > 10 ? [searchBox("Filter", (text) => table.show(text))] : [];
  addSection(id, title, ...controls).append(table.node);
}

/** @param {string} title @param {Bucket[]} buckets @param {(bound: number) => string} write */
function histogram(title, buckets, write) {
  const most = Math.max(...buckets.map((bucket) => bucket.count));
  const rows = buckets.map(({ low, high, count }) => {
    const range = element("span", "number note", low === high ? write(low) : `${write(low)} – ${write(high)}`);
    return element("div", "share", range, element("span", "number", amount(count)), shareBar("accent", count / most));
  });
  return element("div", "histogram", element("h3", "", title), ...rows);
}
