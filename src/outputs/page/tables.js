// Sortable tables, and histograms.

const ROWS_AT_A_TIME = 200;

/** @param {string} cell */
function isInteger(cell) { return /^-?\d+$/.test(cell); }

/** @param {string} unit @param {string} cell */
function cellText(unit, cell) {
  if (!unit || !isInteger(cell)) return cell;
  return unit === 'duration' ? duration(Number(cell)) : amount(BigInt(cell));
}

/** @param {string} left @param {string} right */
function compareNumbers(left, right) {
  return isInteger(left) && isInteger(right) ? Number(BigInt(left) - BigInt(right)) :
                                               (parseFloat(left) || 0) - (parseFloat(right) || 0);
}

class Table {
  /** @param {Column[]} columns @param {(row: number) => void} [choose] */
  constructor(columns, choose) {
    this.columns = columns;
    this.numeric = columns.map(
        ({cells}) => cells.every((cell) => /^(-?[\d.]+(e[+-]\d+)?%?|-?inf|nan|<.*>)?$/.test(cell)));
    this.order = columns[0].cells.map((_, row) => row);
    this.choose = choose;
    this.filter = '';
    this.shown = ROWS_AT_A_TIME;
    this.headings = columns.map(({name}, index) => {
      const title = /^[a-z_]+$/.test(name) ? name.replace(/_ns$/, '').replaceAll('_', ' ') : name;
      return element('th', this.alignment(index), button(title, () => this.sort(index)));
    });
    this.body = element('tbody');
    this.more = button('', () => this.show(this.filter, this.shown + ROWS_AT_A_TIME));
    const table = element('table', '', element('thead', '', element('tr', '', ...this.headings)), this.body);
    this.node = element('div', 'scroll', table, this.more);
    this.show('', ROWS_AT_A_TIME);
  }

  /** @param {number} index */
  alignment(index) { return this.numeric[index] ? 'number' : ''; }

  /** @param {number} row */
  texts(row) { return this.columns.map(({unit, cells}) => cellText(unit, cells[row])); }

  /** @param {number} index */
  sort(index) {
    const {cells} = this.columns[index];
    const before = this.headings[index].ariaSort;
    const descends = before ? before === 'ascending' : this.numeric[index];
    for (const heading of this.headings) heading.ariaSort = null;
    this.headings[index].ariaSort = descends ? 'descending' : 'ascending';
    const compare = this.numeric[index] ? compareNumbers : new Intl.Collator().compare;
    this.order.sort((left, right) => (descends ? -1 : 1) * compare(cells[left], cells[right]));
    this.show(this.filter, this.shown);
  }

  /** @param {string} filter @param {number} count */
  show(filter, count = ROWS_AT_A_TIME) {
    [this.filter, this.shown] = [filter, count];
    const rows = filter ?
        this.order.filter((row) => this.texts(row).some((text) => text.toLowerCase().includes(filter))) :
        this.order;
    this.body.replaceChildren(...rows.slice(0, count).map((row) => this.line(row)));
    this.more.hidden = rows.length <= count;
    this.more.textContent = `Show more of the ${amount(rows.length)} rows`;
  }

  /** @param {number} row */
  line(row) {
    const line = element(
        'tr', '', ...this.texts(row).map((text, index) => element('td', this.alignment(index), text)));
    if (!this.choose) return line;
    line.tabIndex = 0;
    line.addEventListener('keydown', (event) => event.key === 'Enter' && line.click());
    line.addEventListener('click', () => {
      for (const other of Array.from(this.body.rows)) other.ariaSelected = String(other === line);
      this.choose?.(row);
    });
    return line;
  }
}

/**
 * For tables that the page makes itself.
 * @template Thing @param {Thing[]} things @param {[name: string, unit: string, cell: (thing: Thing) =>
 *     unknown][]} columns
 */
function columnsOf(things, columns) {
  return columns.map(
      ([name, unit, cell]) => ({name, unit, cells: things.map((thing) => String(cell(thing)))}));
}

/** @param {TableData} data */
function addTable({id, title, warning, left_out, columns}) {
  if (!columns[0]?.cells.length) return;
  const table = new Table(columns);
  const controls = table.order.length > 10 ? [searchBox('Filter', (text) => table.show(text))] : [];
  const notes = [warning, left_out && `The ${amount(left_out)} smallest rows are left out.`].flatMap(
      (text) => (text ? [element('p', 'warning', text)] : []));
  addSection(document.getElementById(id) ? `${id}-more` : id, title, ...controls)
      .append(table.node, ...notes);
}

/** @param {Histogram} data */
function histogram({title, unit, buckets}) {
  const most = Math.max(...buckets);
  const write = (/** @type {bigint} */ bound) => cellText(unit, String(bound));
  const rows = buckets.flatMap((count, index) => {
    if (!buckets.slice(0, index + 1).some(Boolean) || !buckets.slice(index).some(Boolean)) return [];
    const low = index < 2 ? BigInt(0) : BigInt(1) << BigInt(index - 2);
    const range = index === 0 ? '< 0' :
        index < 3             ? write(low) :
                                `${write(low)} – ${write(low + low - BigInt(1))}`;
    return [element(
        'div', 'share', element('span', 'number note', range), element('span', 'number', amount(count)),
        shareBar('accent', count / most))];
  });
  return element('div', 'histogram', element('h3', 'values', title), ...rows);
}
