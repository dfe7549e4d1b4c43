// Shows a study's views side by side, each with its own window, zoom and position.

import { colourTable, loadImage, paint } from "./images.js";
import { element, onAltKeys } from "./page.js";

const ZOOM_STEP = 1.25;
const ARROWS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

class View {
  #scratch = element("canvas");
  #pointers = new Map();
  #frame = 0;

  constructor(viewer, name) {
    Object.assign(this, { viewer, name });
    this.canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel: name });
    this.caption = element("figcaption", { textContent: `${name} · loading` });
    this.figure = element("figure", {}, this.canvas, this.caption);
    this.sizeWatcher = new ResizeObserver(() => this.draw());
    this.sizeWatcher.observe(this.figure);
    this.#listen();
  }

  async load(fetchImage) {
    try {
      this.image = await fetchImage();
      this.reset();
      this.draw();
    } catch (error) {
      const again = element("button", { type: "button", className: "link" }, "Try again");
      const problem = element("p", { className: "problem" }, `${error.message} `, again);
      again.onclick = () => (problem.remove(), this.load(fetchImage));
      this.caption.textContent = this.name;
      this.figure.append(problem);
    }
  }

  reset() {
    if (!this.image) return;
    const { window, width, height } = this.image;
    [this.low, this.high] = window;
    Object.assign(this, { magnification: 1, x: width / 2, y: height / 2 });
    this.drawSoon();
  }

  /** The page's pixels for each of the image's. A magnification of 1 fits the whole image. */
  get scale() {
    const { clientWidth, clientHeight } = this.figure;
    return this.magnification * Math.min(clientWidth / this.image.width, clientHeight / this.image.height);
  }

  /** The point that is (`dx`, `dy`) from the middle stays where it is. */
  zoom(factor, dx = 0, dy = 0) {
    if (!this.image) return;
    const before = this.scale;
    this.magnification = clamp(this.magnification * factor, 0.1, 100);
    const moved = 1 - this.scale / before;
    this.pan(dx * moved, dy * moved);
  }

  pan(dx, dy) {
    this.x = clamp(this.x - dx / this.scale, 0, this.image.width);
    this.y = clamp(this.y - dy / this.scale, 0, this.image.height);
    this.drawSoon();
  }

  /** Right widens the window, and down darkens the image. */
  window(dx, dy) {
    const width = clamp((this.high - this.low) * Math.exp(dx / 250), 1, 8 * this.image.levelCount);
    const level = (this.high + this.low) / 2 + (dy * width) / 400;
    [this.low, this.high] = [level - width / 2, level + width / 2];
    this.drawSoon();
  }

  drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { canvas, figure, image } = this;
    if (!image || !figure.clientWidth || !figure.clientHeight) return;
    canvas.width = Math.round(figure.clientWidth * devicePixelRatio);
    canvas.height = Math.round(figure.clientHeight * devicePixelRatio);

    // Only what is in sight is painted, from the smallest copy that fills the screen's pixels.
    const zoom = this.scale * devicePixelRatio;
    const halvings = clamp(Math.floor(-Math.log2(zoom)), 0, image.sizes.length - 1);
    const [source, shrunk] = [image.sizes[halvings], 2 ** halvings];
    const scale = zoom * shrunk;
    const inSight = (middle, screen, side) => {
      const edge = Math.round(screen / 2 - middle * zoom);
      const first = clamp(Math.floor(-edge / scale), 0, side - 1);
      const count = clamp(Math.ceil((screen - edge) / scale), first + 1, side) - first;
      return [first, count, edge + first * scale];
    };
    const [left, width, x] = inSight(this.x, canvas.width, source.width);
    const [top, height, y] = inSight(this.y, canvas.height, source.height);
    paint(this.#scratch, source, colourTable(image, this.low, this.high, this.viewer.inverted), left, top, width, height);
    canvas.getContext("2d").drawImage(this.#scratch, x, y, width * scale, height * scale);

    const [range, level] = [this.high - this.low, (this.high + this.low) / 2].map(Math.round);
    this.caption.textContent = `${this.name} · ${image.width} × ${image.height} · ${Math.round(100 * zoom)}% · W ${range} L ${level}`;
  }

  #listen() {
    const { canvas, viewer } = this;
    canvas.onfocus = () => viewer.choose(this);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.ondblclick = () => viewer.enlarge();
    canvas.onpointerdown = (event) => {
      event.preventDefault(); // The cursor stays in the report, so that typing can go on.
      viewer.choose(this);
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
    };
    canvas.onmousedown = (event) => event.preventDefault();
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.onwheel = (event) => {
      event.preventDefault();
      viewer.choose(this);
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-pixels / 500), ...this.#fromMiddle(event));
    };
    canvas.onkeydown = (event) => {
      const [arrow, factor] = [ARROWS[event.key], { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[event.key]];
      if (!this.image || !(arrow || factor) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      if (factor) this.zoom(factor);
      else if (event.shiftKey) this.pan(...arrow);
      else this.window(...arrow);
    };
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last || !this.image) return;
    this.#pointers.set(event.pointerId, event);
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    if (other) {
      const apart = (finger) => Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
      const [own, others] = [event, other].map((finger) => this.#fromMiddle(finger));
      this.pan(dx / 2, dy / 2);
      this.zoom(apart(event) / apart(last), (own[0] + others[0]) / 2, (own[1] + others[1]) / 2);
    } else if (this.viewer.dragging === "pan" || event.shiftKey || event.buttons > 1) {
      this.pan(dx, dy);
    } else {
      this.window(dx, dy);
    }
  }

  #fromMiddle({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }
}

export class Viewer {
  dragging = "window";
  inverted = false;
  #views = [];
  #ahead = new Map();

  constructor(root) {
    this.root = root;
    this.grid = root.querySelector(".views");
    for (const button of root.querySelectorAll("button")) {
      const { tool, drag } = button.dataset;
      button.onmousedown = (event) => event.preventDefault();
      button.onclick = () => (tool ? this[tool]() : this.#setDragging(drag));
    }
    onAltKeys({ W: () => this.invert(), I: () => this.invert(), R: () => this.reset(), O: () => this.enlarge() });
  }

  /** Show the images at `address`/0, /1 and so on. It resolves when each is drawn or has failed. */
  show(address, names) {
    for (const view of this.#views) view.sizeWatcher.disconnect();
    this.#views = names.map((name, place) => new View(this, name || `View ${place + 1}`));
    this.grid.replaceChildren(...this.#views.map((view) => view.figure));
    this.grid.style.setProperty("--columns", Math.ceil(Math.sqrt(names.length)));
    this.grid.classList.remove("one"); // No study opens with a view hidden.
    this.choose(this.#views[0]);
    this.#showModes();
    return Promise.all(this.#views.map((view, place) => view.load(() => this.#take(`${address}/${place}`))));
  }

  get hasEveryImage() {
    return this.#views.every((view) => view.image);
  }

  /** Load a study's images now, so that `show` need not wait for them. */
  loadAhead(address, names) {
    const addresses = names.map((_, place) => `${address}/${place}`);
    this.#ahead = new Map(addresses.map((one) => [one, this.#ahead.get(one) ?? loadImage(one).catch(() => null)]));
  }

  async #take(address) {
    const loaded = this.#ahead.get(address);
    this.#ahead.delete(address);
    return (await loaded) ?? loadImage(address);
  }

  choose(chosen) {
    this.chosen = chosen;
    for (const view of this.#views) view.figure.classList.toggle("chosen", view === chosen);
  }

  zoomIn() {
    this.chosen?.zoom(ZOOM_STEP);
  }

  zoomOut() {
    this.chosen?.zoom(1 / ZOOM_STEP);
  }

  actualSize() {
    if (this.chosen?.image) this.chosen.zoom(1 / (this.chosen.scale * devicePixelRatio));
  }

  enlarge() {
    this.grid.classList.toggle("one");
    this.#showModes();
  }

  invert() {
    this.inverted = !this.inverted;
    for (const view of this.#views) view.drawSoon();
    this.#showModes();
  }

  reset() {
    this.inverted = false;
    for (const view of this.#views) view.reset();
    this.#showModes();
  }

  #setDragging(mode) {
    this.dragging = mode;
    this.#showModes();
  }

  #showModes() {
    const modes = { [this.dragging]: true, invert: this.inverted, enlarge: this.grid.classList.contains("one") };
    for (const button of this.root.querySelectorAll("[aria-pressed]")) {
      button.setAttribute("aria-pressed", Boolean(modes[button.dataset.tool ?? button.dataset.drag]));
    }
  }
}
