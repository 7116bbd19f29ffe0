// The flame graph, with the outermost frames on top.

/** @typedef {{depth: number, name: string, start: number, value: number}} Frame */

class FlameView {
  /** @param {Flame} flame */
  constructor(flame) {
    const nextStarts = [0];
    /** @type {Frame[]} */
    this.frames = flame.frames.map(([depth, name, value]) => {
      const start = nextStarts[depth];
      [nextStarts[depth], nextStarts[depth + 1]] = [start + value, start];
      return { depth, name, start, value };
    });
    this.focus = this.frames[0];
    this.search = "";
    this.write = (/** @type {number} */ value) => (flame.is_time ? duration(value) : amount(value));
    this.matched = element("span", "note");
    this.matched.id = "matched";
    this.picture = new Picture("The flame graph", (pen) => this.paint(pen));
    this.picture.resize(ROW * (1 + this.frames.reduce((deepest, frame) => Math.max(deepest, frame.depth), 0)));
    const controls = [searchBox("Find a function", (text) => this.find(text)), button("Show all", () => this.zoom(this.frames[0]))];
    const note = element("p", "note", `A width is a share of the ${flame.measure}, ${this.write(this.focus.value)} in all. A click zooms.`);
    addSection("flame", "Flame graph", this.matched, ...controls).append(element("div", "scroll", this.picture.canvas), note);

    this.picture.canvas.addEventListener("click", (event) => this.zoom(this.frameAt(event) ?? this.focus));
    this.picture.canvas.addEventListener("mousemove", (event) => {
      const frame = this.frameAt(event);
      showTooltip(event, frame ? `${frame.name}\n${this.write(frame.value)}, ${percent(frame.value, this.frames[0].value)}` : "");
    });
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.focus = frame;
    this.picture.draw();
  }

  /** @param {Frame} frame */
  matches(frame) {
    return this.search !== "" && frame.depth > 0 && frame.name.toLowerCase().includes(this.search);
  }

  /** A match inside another counts once.
   * @param {string} text */
  find(text) {
    this.search = text;
    let [total, countedTo] = [0, 0];
    for (const frame of this.frames) {
      if (frame.start < countedTo || !this.matches(frame)) continue;
      total += frame.value;
      countedTo = frame.start + frame.value;
    }
    this.matched.textContent = text ? `${percent(total, this.frames[0].value)} matches` : "";
    this.picture.draw();
  }

  /** @param {MouseEvent} event */
  frameAt({ offsetX, offsetY }) {
    const at = this.focus.start + (offsetX / this.picture.width) * this.focus.value;
    return this.frames.find(({ depth, start, value }) => depth === Math.floor(offsetY / ROW) && at >= start && at < start + value);
  }

  /** @param {CanvasRenderingContext2D} pen */
  paint(pen) {
    const [ink, match, lightness] = ["ink", "match", "lightness"].map(themeColour);
    const scale = this.picture.width / this.focus.value;
    for (const frame of this.frames) {
      const left = Math.max(0, (frame.start - this.focus.start) * scale);
      const width = Math.min(this.picture.width, (frame.start + frame.value - this.focus.start) * scale) - left;
      if (width < 0.3) continue;
      pen.fillStyle = this.matches(frame) ? match : `hsl(${hueOf(frame.name, 8, 42)} 75% ${lightness})`;
      pen.fillRect(left, frame.depth * ROW, Math.max(width - 1, 0.5), ROW - 1);
      pen.fillStyle = this.matches(frame) ? "#fff" : ink;
      label(pen, frame.name, left, frame.depth * ROW + ROW / 2, width);
    }
  }
}
