// Everything from the recording reaches the page through `element` or a canvas, and so only as text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
function element(tag, className = '', ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} selector */
function onPage(selector) { return /** @type {HTMLElement} */ (document.querySelector(selector)); }

/** @param {string} label @param {() => void} action */
function button(label, action) {
  const made = element('button', '', label);
  made.addEventListener('click', action);
  return made;
}

/** @param {string} label @param {(lowerCaseText: string) => void} action */
function searchBox(label, action) {
  const box = element('input');
  box.type = 'search';
  box.placeholder = box.ariaLabel = label;
  box.addEventListener('input', () => action(box.value.toLowerCase()));
  return box;
}

/** @param {string} id @param {string} title @param {Node[]} controls */
function addSection(id, title, ...controls) {
  const section = element('section', '', element('div', 'bar', element('h2', '', title), ...controls));
  const link = element('a', '', title);
  section.id = id;
  link.href = `#${id}`;
  onPage('nav').append(link);
  onPage('main').append(section);
  return section;
}

/** @param {number} ns */
function duration(ns) {
  const step = Math.min(3, Math.floor(Math.log10(Math.max(Math.abs(ns), 1)) / 3));
  return `${Number((ns / 1000 ** step).toPrecision(4))} ${['ns', 'µs', 'ms', 's'][step]}`;
}

/** @param {number | bigint} number */
function amount(number) { return number.toLocaleString('en', {maximumFractionDigits: 3}); }

/** @param {number} part @param {number} whole */
function percent(part, whole) { return `${((100 * part) / (whole || 1)).toFixed(1)} %`; }

/** @param {string} name */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * The same name always has the same colour.
 * @param {string} name @param {number} firstHue @param {number} hues
 */
function hueOf(name, firstHue, hues) {
  let hash = 0;
  for (let index = 0; index < name.length; index++) hash = (hash * 31 + name.charCodeAt(index)) % 9973;
  return firstHue + (hash % hues);
}

/** @param {string} colour @param {number} share */
function shareBar(colour, share) {
  const bar = element('i');
  bar.style.background = `var(--${colour})`;
  bar.style.width = `${100 * share}%`;
  if (share === 0) bar.style.visibility = 'hidden';
  return element('span', '', bar);
}

/** @param {MouseEvent} event @param {string} text */
function showTooltip(event, text) {
  const tooltip = onPage('#tooltip');
  tooltip.hidden = !text;
  tooltip.textContent = text;
  tooltip.style.left =
      `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.max(0, Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight))}px`;
}

/** A canvas that is drawn again whenever its width or the theme changes. */
class Picture {
  /** @param {string} label @param {(pen: CanvasRenderingContext2D) => void} paint */
  constructor(label, paint) {
    this.canvas = element('canvas');
    this.canvas.setAttribute('role', 'img');
    this.canvas.ariaLabel = label;
    this.paint = paint;
    this.height = 0;
    this.width = 0;
    new ResizeObserver(() => this.canvas.clientWidth !== this.width && this.draw()).observe(this.canvas);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
    this.canvas.addEventListener('mouseleave', (event) => showTooltip(event, ''));
  }

  /** @param {number} height */
  resize(height) {
    this.height = height;
    this.canvas.style.height = `${height}px`;
  }

  draw() {
    // Browsers refuse a canvas of more rows than this.
    const scale = Math.min(devicePixelRatio, 32000 / this.height);
    this.width = this.canvas.clientWidth;
    if (this.width === 0) return;
    this.canvas.width = this.width * scale;
    this.canvas.height = this.height * scale;
    const pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext('2d'));
    pen.scale(scale, scale);
    pen.font = '11px ui-monospace, monospace';
    pen.textBaseline = 'middle';
    this.paint(pen);
  }
}

/**
 * As much of the text as fits.
 * @param {CanvasRenderingContext2D} pen @param {string} text @param {number} x @param {number}
 *     y @param {number} width
 */
function label(pen, text, x, y, width) {
  const room = Math.floor((width - 6) / 6.7);
  if (room >= 3) pen.fillText(text.length > room ? `${text.slice(0, room - 1)}…` : text, x + 3, y);
}
