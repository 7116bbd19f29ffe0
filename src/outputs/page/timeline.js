// One lane for each thread: its state, its spans by depth, and its instants.

const GUTTER = 150;
const AXIS = 22;
const ROW = 17;
const STRIP = 9;
const KEYED_SPAN = 3;
const DEEPEST = 24;
const STATE_COLOURS = ['cpu', 'runnable', 'blocked'];

/**
 * Something drawn. Only a span has `values`.
 * @typedef {{begin: number, end: number, colour: string, name: string, text: () => string, values?: string}}
 * Shape
 */
/**
 * Its shapes are in the order of time.
 * @typedef {{y: number, height: number, shapes: Shape[]}} Row
 */

/** @template Thing @param {Thing[]} things @param {(thing: Thing) => number} key */
function groupBy(things, key) {
  /** @type {Thing[][]} */
  const groups = [];
  for (const thing of things) (groups[key(thing)] ??= []).push(thing);
  return groups;
}

/** @param {SpanRow[]} spans @param {string[]} names */
function spanRows(spans, names) {
  /** @type {Shape[][]} */
  const rows = [];
  /** @type {number[]} */
  const openEnds = [];
  // Spans with a key do not nest, so each takes the first of their own rows that is free.
  /** @type {Shape[][]} */
  const keyedRows = [];
  for (const [, kind, id, begin, end, values] of spans.sort(
           (left, right) => left[3] - right[3] || right[4] - left[4])) {
    while (openEnds.length > 0 && openEnds[openEnds.length - 1] <= begin) openEnds.pop();
    const name = names[id];
    const text = () =>
        `${['', 'system call ', 'interrupt ', 'span '][kind]}${name}: ${duration(end - begin)}\n${values}`;
    const hue = [hueOf(name, 150, 80), 265, 25, hueOf(name, 290, 60)][kind];
    const shape = {begin, end, colour: String(hue), name, text, values};
    if (kind === KEYED_SPAN) {
      const free = keyedRows.findIndex((row) => row[row.length - 1].end <= begin);
      (keyedRows[free >= 0 ? free : Math.min(keyedRows.length, DEEPEST)] ??= []).push(shape);
      continue;
    }
    (rows[Math.min(openEnds.length, DEEPEST)] ??= []).push(shape);
    openEnds.push(end);
  }
  return [...rows, ...keyedRows];
}

/** @param {StateRow} row @param {string[]} names @returns {Shape} */
function stateShape([, kind, where, begin, end, waker, wakerTid], names) {
  const state = [
    'running', `waiting for a CPU (${names[where]})`, `blocked (${names[where] || 'no reason known'})`
  ][kind];
  const woken = waker ? `\nwoken by ${names[waker]}${wakerTid ? ` (thread ${wakerTid})` : ''}` : '';
  const text = () => `${state}: ${duration(end - begin)}${woken}`;
  return {begin, end, colour: STATE_COLOURS[kind], name: '', text};
}

/** @param {InstantRow} instant @param {string[]} names @returns {Shape} */
function instantShape([, kind, id, time, values], names) {
  const text = () => `${names[id]} at ${(time / 1e9).toFixed(9)} s\n${values}`;
  return {begin: time, end: time, colour: ['accent', 'syscall', 'warning'][kind], name: names[id], text};
}

class TimelineView {
  /** @param {Timeline} timeline @param {(tid: number, shape: Shape) => void} choose */
  constructor(timeline, choose) {
    this.timeline = timeline;
    this.isSummary = Boolean(timeline.shortest_span || timeline.instant_stride > 1);
    this.lanes = this.layOut();
    this.begin = timeline.begin;
    this.end = timeline.end;
    this.search = '';
    /** @type {{tid: number, begin: number, end: number} | null} */
    this.highlight = null;
    this.range = element('span', 'note');
    this.range.id = 'range';
    this.picture = new Picture('The timeline', (pen) => this.paint(pen));
    this.picture.resize(this.lanes[this.lanes.length - 1].bottom);
    const details = element('p', 'values');
    const scroller = element('div', 'scroll', this.picture.canvas);
    const controls = [
      searchBox('Find on the timeline', (text) => ((this.search = text), this.picture.draw())),
      button('Zoom in', () => this.zoom(0.5, 0.5)),
      button('Zoom out', () => this.zoom(2, 0.5)),
      button('Show all', () => this.showRange(timeline.begin, timeline.end)),
    ];
    this.section = addSection('timeline', 'Timeline', this.range, ...controls);
    this.section.append(scroller, ...this.notes(), details);
    this.listen((tid, shape) => {
      details.textContent = shape.text();
      choose(tid, shape);
    });
  }

  layOut() {
    const {names, has_states} = this.timeline;
    const spans = groupBy(this.timeline.spans, (row) => row[0]);
    const states = groupBy(this.timeline.states, (row) => row[0]);
    const instants = groupBy(this.timeline.instants, (row) => row[0]);
    let y = AXIS;
    return this.timeline.lanes.map((lane, index) => {
      const top = y;
      y += 4 + (this.isSummary ? ROW : 0);
      /** @type {Row[]} */
      const rows = [];
      const addRow = (/** @type {number} */ height, /** @type {Shape[]} */ shapes) => {
        rows.push({y, height: height - 1, shapes: shapes.sort((left, right) => left.begin - right.begin)});
        y += height;
      };
      if (has_states && lane.tid)
        addRow(STRIP, (states[index] ?? []).map((state) => stateShape(state, names)));
      for (const shapes of spanRows(spans[index] ?? [], names)) addRow(ROW, shapes);
      if (instants[index]) addRow(STRIP + 4, instants[index].map((instant) => instantShape(instant, names)));
      y = Math.max(y, top + ROW + 4) + 4;
      return {...lane, top, bottom: y, rows};
    });
  }

  notes() {
    const {shortest_span, shortest_state, instant_stride, events_without_lane, has_states, events} =
        this.timeline;
    const colours = {cpu: 'running', runnable: 'waiting for a CPU', blocked: 'blocked'};
    const keys =
        {...(has_states ? colours : {}), accent: 'probe', syscall: 'kernel or sample', warning: 'mark'};
    const legend = Object.entries(keys).flatMap(([colour, meaning]) => {
      const swatch = element('span', 'swatch');
      swatch.style.background = `var(--${colour})`;
      return [swatch, meaning];
    });
    const cuts = [
      shortest_span && `spans shorter than ${duration(shortest_span)} are not drawn`,
      shortest_state &&
          `states shorter than ${
              duration(shortest_state)} are drawn only as shares of the time, and left blank close up`,
      instant_stride > 1 && `one instant in ${amount(instant_stride)} is drawn`,
      events_without_lane && `${amount(events_without_lane)} events of later threads have no lane`,
    ].filter(Boolean);
    const summary =
        `These ${amount(events)} events are summarised: ${cuts.join('; ')}. The tables count every one.`;
    const density = this.isSummary ? ' The graph on top of each lane is its rate of events.' : '';
    return [
      element(
          'p', 'note', ...legend, element('br'),
          'Ctrl and the wheel zoom, dragging moves, and a double click fits a span.'),
      ...(cuts.length > 0 ? [element('p', 'warning', summary + density)] : []),
    ];
  }

  plotWidth() { return Math.max(this.picture.width - GUTTER, 1); }

  /** @param {number} time */
  x(time) { return GUTTER + ((time - this.begin) / (this.end - this.begin || 1)) * this.plotWidth(); }

  /** @param {number} begin @param {number} end */
  showRange(begin, end) {
    const whole = this.timeline;
    const length = Math.min(Math.max(end - begin, 50), whole.end - whole.begin);
    this.begin = Math.max(whole.begin, Math.min(begin, whole.end - length));
    this.end = this.begin + length;
    this.picture.draw();
  }

  /** @param {number} factor @param {number} anchor The share of the width that stays in place. */
  zoom(factor, anchor) {
    const change = (this.end - this.begin) * (factor - 1);
    this.showRange(this.begin - change * anchor, this.end + change * (1 - anchor));
  }

  /** @param {number} tid @param {number} begin @param {number} end */
  fit(tid, begin, end) {
    this.highlight = {tid, begin, end};
    this.showRange(begin - (end - begin) / 8, end + (end - begin) / 8);
    const top = this.lanes.find((lane) => lane.tid === tid)?.top ?? 0;
    this.picture.canvas.parentElement?.scrollTo(0, top > innerHeight / 2 ? top : 0);
  }

  /** @param {MouseEvent} event */
  shapeAt({offsetX, offsetY}) {
    const lane = this.lanes.find(({top, bottom}) => offsetY >= top && offsetY < bottom);
    const row = lane?.rows.find(({y, height}) => offsetY >= y && offsetY <= y + height);
    const within = (/** @type {number} */ slack) => row?.shapes.find(
        ({begin, end}) => offsetX >= this.x(begin) - slack && offsetX <= this.x(end) + slack);
    const shape = offsetX >= GUTTER ? (within(0) ?? within(3)) : undefined;
    return lane && shape ? {tid: lane.tid, shape} : null;
  }

  /** @param {(tid: number, shape: Shape) => void} choose */
  listen(choose) {
    const canvas = this.picture.canvas;
    let dragged = 0;
    canvas.addEventListener('wheel', (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(1.003 ** event.deltaY, Math.max(0, event.offsetX - GUTTER) / this.plotWidth());
    });
    canvas.addEventListener('mousedown', () => (dragged = 0));
    canvas.addEventListener('mousemove', (event) => {
      showTooltip(event, event.buttons ? '' : (this.shapeAt(event)?.shape.text().trim() ?? ''));
      if (!event.buttons) return;
      const shift = (event.movementX / this.plotWidth()) * (this.end - this.begin);
      dragged += Math.abs(event.movementX);
      this.showRange(this.begin - shift, this.end - shift);
    });
    canvas.addEventListener('click', (event) => {
      const found = dragged < 4 ? this.shapeAt(event) : null;
      if (found) choose(found.tid, found.shape);
    });
    canvas.addEventListener('dblclick', (event) => {
      const found = this.shapeAt(event);
      if (found) this.fit(found.tid, found.shape.begin, found.shape.end);
    });
  }

  /** @param {CanvasRenderingContext2D} pen */
  paint(pen) {
    const length = this.end - this.begin;
    this.range.textContent = `${duration(length)} from ${(this.begin / 1e9).toFixed(6)} s`;
    const names = [
      'ink', 'faint', 'rule', 'card', 'accent', 'cpu', 'syscall', 'blocked', 'runnable', 'warning', 'match'
    ];
    const theme = Object.fromEntries([...names, 'lightness'].map((name) => [name, themeColour(name)]));
    this.paintAxis(pen, theme);
    for (const lane of this.lanes) {
      pen.fillStyle = theme.rule;
      pen.fillRect(0, lane.top, this.picture.width, 1);
      if (this.isSummary) this.paintDensity(pen, theme, lane, lane.top + ROW + 2);
      // Where a pixel holds many states, drawing each would paint it as one of them.
      const byShares =
          this.timeline.has_states && lane.tid !== 0 && this.x(this.timeline.bin_ns) - this.x(0) < 4;
      if (byShares) this.paintShares(pen, theme, lane, lane.rows[0]);
      for (const row of lane.rows.slice(byShares ? 1 : 0)) this.paintRow(pen, theme, row);
      if (this.highlight?.tid === lane.tid) {
        pen.fillStyle = theme.match;
        for (const time of [this.highlight.begin, this.highlight.end])
          this.fill(pen, time, time, lane.top, lane.bottom - lane.top);
      }
      pen.fillStyle = theme.ink;
      label(pen, lane.tid ? `${lane.name || 'thread'} ${lane.tid}` : 'recording', 0, lane.top + 12, GUTTER);
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {Record<string, string>} theme */
  paintAxis(pen, theme) {
    const least = Math.max(1, ((this.end - this.begin) * 120) / this.plotWidth());
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
    const digits = Math.max(0, 9 - Math.floor(Math.log10(step)));
    for (let time = Math.ceil(this.begin / step) * step; time <= this.end; time += step) {
      pen.fillStyle = theme.rule;
      pen.fillRect(this.x(time), 4, 1, this.picture.height);
      pen.fillStyle = theme.faint;
      pen.fillText(`${(time / 1e9).toFixed(digits)} s`, this.x(time) + 4, AXIS / 2);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen @param {Record<string, string>} theme @param {Lane}
   *     lane @param {number} base
   */
  paintDensity(pen, theme, lane, base) {
    const {begin, bin_ns} = this.timeline;
    const most = Math.max(...lane.bins[0]);
    pen.fillStyle = theme.accent;
    lane.bins[0].forEach((count, bin) => {
      const height = Math.ceil((count / most) * (ROW - 2));
      if (count) this.fill(pen, begin + bin * bin_ns, begin + (bin + 1) * bin_ns, base - height, height);
    });
  }

  /**
   * Each column of pixels is split among the states. What rounding leaves over goes to the next.
   * @param {CanvasRenderingContext2D} pen @param {Record<string, string>} theme @param {Lane}
   *     lane @param {Row} row
   */
  paintShares(pen, theme, lane, {y, height}) {
    const {begin, bin_ns} = this.timeline;
    const binsInPixel = (this.end - this.begin) / this.plotWidth() / bin_ns;
    const owed = STATE_COLOURS.map(() => 0);
    for (let pixel = 0; pixel < this.plotWidth(); pixel++) {
      const first = (this.begin - begin) / bin_ns + pixel * binsInPixel;
      let top = 0;
      STATE_COLOURS.forEach((colour, state) => {
        for (let bin = Math.floor(first); bin < first + binsInPixel; bin++) {
          const overlap = Math.min(bin + 1, first + binsInPixel) - Math.max(bin, first);
          owed[state] += ((lane.bins[1 + state][bin] ?? 0) / bin_ns) * (overlap / binsInPixel) * height;
        }
        const rows = Math.max(0, Math.min(Math.round(owed[state]), height - top));
        pen.fillStyle = theme[colour];
        pen.fillRect(GUTTER + pixel, y + top, 1, rows);
        owed[state] -= rows;
        top += rows;
      });
    }
  }

  /**
   * Returns where it drew.
   * @param {CanvasRenderingContext2D} pen @param {number} begin @param {number} end
   * @param {number} y @param {number} height
   */
  fill(pen, begin, end, y, height) {
    if (end < this.begin || begin > this.end) return [0, 0];
    const left = this.x(Math.max(begin, this.begin));
    const width = Math.max(this.x(Math.min(end, this.end)) - left, begin === end ? 1.5 : 1);
    pen.fillRect(left, y, width, height);
    return [left, width];
  }

  /** @param {CanvasRenderingContext2D} pen @param {Record<string, string>} theme @param {Row} row */
  paintRow(pen, theme, {y, height, shapes}) {
    let paintedTo = -Infinity;
    for (const shape of shapes) {
      if (shape.begin > this.end) break;
      const matches = this.search !== '' && shape.name.toLowerCase().includes(this.search);
      const standsOut = matches || shape.colour === 'warning';
      if (shape.end < this.begin || (this.x(shape.end) < paintedTo && !standsOut)) continue;
      pen.fillStyle =
          matches ? theme.match : (theme[shape.colour] ?? `hsl(${shape.colour} 50% ${theme.lightness})`);
      const [left, width] = this.fill(pen, shape.begin, shape.end, y, height);
      paintedTo = left + width;
      if (height < STRIP + 4 || width < 4) continue;
      pen.fillStyle = theme.card;
      pen.fillRect(paintedTo - 0.5, y, 0.5, height);
      pen.fillStyle = matches ? '#fff' : theme.ink;
      label(pen, shape.name, left, y + height / 2, width);
    }
  }
}
