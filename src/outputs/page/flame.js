// The flame graph, with the outermost frames on top.

/** @typedef {{depth: number, of: FlameFunction, name: string, start: number, value: number}} Frame */

const MOST_OTHER_MATCHES = 12;

/** @param {FlameFunction} it */
function labelOf([name, , isInlined]) { return isInlined ? `${name} (inlined)` : name; }

class FlameView {
  /** @param {Flame} flame */
  constructor(flame) {
    const nextStarts = [0];
    /** @type {Frame[]} */
    this.frames = flame.frames.map(([depth, index, value]) => {
      const start = nextStarts[depth];
      [nextStarts[depth], nextStarts[depth + 1]] = [start + value, start];
      return {depth, of: flame.functions[index], name: labelOf(flame.functions[index]), start, value};
    });
    this.focus = this.frames[0];
    this.functions =
        flame.functions.filter(([, , , total]) => total > 0).sort((left, right) => right[3] - left[3]);
    /** @type {Set<FlameFunction>} */
    this.found = new Set();
    this.others = element('p', 'note');
    this.others.id = 'other-matches';
    this.write = (/** @type {number} */ value) => (flame.is_time ? duration(value) : amount(value));
    this.matched = element('span', 'note');
    this.matched.id = 'matched';
    this.picture = new Picture('The flame graph', (pen) => this.paint(pen));
    this.picture.resize(
        ROW * (1 + this.frames.reduce((deepest, frame) => Math.max(deepest, frame.depth), 0)));
    const controls = [
      searchBox('Find a function', (text) => this.find(text)),
      button('Show all', () => this.zoom(this.frames[0]))
    ];
    const note = element(
        'p', 'note',
        `A width is a share of the ${flame.measure}, ${this.write(this.focus.value)} in all. A click zooms.`);
    if (flame.is_estimated)
      note.append(
          ' The recording knows callers, not stacks: below a function that has several, time is split among them by their totals, as an estimate.');
    addSection('flame', 'Flame graph', this.matched, ...controls)
        .append(this.others, element('div', 'scroll', this.picture.canvas), note);

    this.picture.canvas.addEventListener('click', (event) => this.zoom(this.frameAt(event) ?? this.focus));
    this.picture.canvas.addEventListener('mousemove', (event) => {
      const frame = this.frameAt(event);
      showTooltip(
          event,
          frame ? `${frame.name}\n${this.write(frame.value)}, ${percent(frame.value, this.frames[0].value)}` :
                  '');
    });
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.focus = frame;
    this.picture.draw();
  }

  /**
   * The share is that of the one function with this name, as in the report. The others are listed apart.
   * @param {string} text
   */
  find(text) {
    const all = text ? this.functions.filter((it) => labelOf(it).toLowerCase().includes(text)) : [];
    const named = all.find((it) => labelOf(it).toLowerCase() === text);
    const others = all.filter((it) => it !== named);
    const share = (/** @type {FlameFunction} */ it) => percent(it[3], this.frames[0].value);
    const listed =
        others.slice(0, MOST_OTHER_MATCHES)
            .map(
                (it) => `${labelOf(it)}${it[0] === named?.[0] && !it[2] ? ` in ${it[1]}` : ''} ${share(it)}`);
    const more = others.length > listed.length ? `, and ${amount(others.length - listed.length)} more` : '';
    this.found = new Set(named ? [named] : all);
    this.matched.textContent = named ? `${share(named)} matches` : text && 'no function has just this name';
    this.others.textContent = others.length > 0 ? `Other matches: ${listed.join(', ')}${more}` : '';
    this.picture.draw();
  }

  /** @param {MouseEvent} event */
  frameAt({offsetX, offsetY}) {
    const at = this.focus.start + (offsetX / this.picture.width) * this.focus.value;
    return this.frames.find(
        ({depth, start, value}) => depth === Math.floor(offsetY / ROW) && at >= start && at < start + value);
  }

  /** @param {CanvasRenderingContext2D} pen */
  paint(pen) {
    const [ink, match, lightness] = ['ink', 'match', 'lightness'].map(themeColour);
    const scale = this.picture.width / this.focus.value;
    for (const frame of this.frames) {
      const left = Math.max(0, (frame.start - this.focus.start) * scale);
      const width =
          Math.min(this.picture.width, (frame.start + frame.value - this.focus.start) * scale) - left;
      if (width < 0.3) continue;
      pen.fillStyle = this.found.has(frame.of) ? match : `hsl(${hueOf(frame.name, 8, 42)} 75% ${lightness})`;
      pen.fillRect(left, frame.depth * ROW, Math.max(width - 1, 0.5), ROW - 1);
      pen.fillStyle = this.found.has(frame.of) ? '#fff' : ink;
      label(pen, frame.name, left, frame.depth * ROW + ROW / 2, width);
    }
  }
}
