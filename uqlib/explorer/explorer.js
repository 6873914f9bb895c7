// The explorer's canvas: an anywidget module that also runs alone, in an exported page.
//
// Python sends patches of the image. A patch has, for each of its points, the leading class and the
// lines Δμ + ΔΓ·z of the few rivals that can pass it, so labels are computed here and a drag never
// waits for the kernel. Every image is a volume: a picture is one slice of it across axis 0.

/**
 * @typedef {number[][]} Box [start, stop] on each of three axes
 * @typedef {{box: Box, step: number, shape: number[], radius: number | null,
 *   arrays: Record<string, ArrayBufferView>}} PatchData
 * @typedef {{id: number, image: number, shape: number[], ndim: number, spacing: number[],
 *   names: string[], colors: string[], unit: {scale: number, decimals: number},
 *   overview: PatchData}} Scene
 * @typedef {{clicks: {pixel: number[], label: number, holds: boolean}[], regions: Box[],
 *   region: number | null, areas: number[]}} Marks
 * @typedef {{label: number, classes: number[], percents: number[]}} About
 * @typedef {{get(name: string): any, set(name: string, value: any): void, save_changes(): void,
 *   on(event: string, listener: (...args: any[]) => void): void,
 *   off(event: string, listener: (...args: any[]) => void): void,
 *   send?(content: object): void}} Model the widget's model, or a page's stand-in, which cannot send
 */

const REACH = 4; // of a slider, either way
const STEP = 0.1; // of a slider
const TIE = 1e-6; // in the whole numbers of a line: above what many small moves accumulate
const LARGEST_PIXEL = 48; // on screen, at full zoom
const DRAG = 4; // screen pixels; a shorter drag is a click
const SETTLE = 120; // ms of rest before Python is asked for detail
const LINGER = 200; // ms on a slider before what it moves lights up
const TINT = 0.4; // of white in what is lit up, since dark colours would not stand out
const LIGHT_UP = [1, 2, 4]; // the moves of a slider that hovering shows, each fainter

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @type {(outer: Box, inner: Box) => boolean} */
const covers = (outer, inner) =>
  outer.every(([start, stop], axis) => start <= inner[axis][0] && inner[axis][1] <= stop);

/** @type {(pixel: number[]) => Box} */
const boxOf = (pixel) => pixel.map((at) => [at, at + 1]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children strings are added as text, never as HTML
 */
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Change a text only if it differs, which spares the page a layout.
 * @type {(node: Element | null | undefined, text: string) => void} */
function write(node, text) {
  if (!node || node.textContent === text) return;
  if (node.firstChild instanceof Text) node.firstChild.data = text;
  else node.textContent = text;
}

/** P(χ² ≥ ‖z‖²), from the series of the lower incomplete gamma function.
 * @param {number[]} z */
export function plausibility(z) {
  const [a, x] = [z.length / 2, z.reduce((sum, value) => sum + value * value, 0) / 2];
  let logTerm = a * Math.log(x) - x - (a % 1 ? Math.log(Math.PI) / 2 : 0);
  for (let k = a; k > 0; k--) logTerm -= Math.log(k);
  let below = 0;
  for (let k = 1; k < 2 * x + 60; k++) {
    below += Math.exp(logTerm);
    logTerm += Math.log(x / (a + k));
  }
  return clamp(1 - below, 0, 1);
}

/** The labels of a box of the image, at one point in `step` along each axis. */
export class Patch {
  /** @type {Int32Array | undefined} the points of each class that have no rival */ certain;

  /** @param {PatchData} data @param {number} scene the id of the scene that it belongs to */
  constructor({ box, step, shape, radius, arrays }, scene) {
    /** A copy, since a buffer from the kernel need not be aligned. @param {string} name */
    const bytes = (name) => {
      const { buffer, byteOffset, byteLength } = arrays[name] ?? new Uint8Array();
      return buffer.slice(byteOffset, byteOffset + byteLength);
    };
    this.scene = scene;
    this.box = box;
    this.step = step;
    this.radius = radius ?? Infinity; // the labels are exact for ‖z‖ up to here
    this.shape = shape;
    this.strides = [shape[1] * shape[2], shape[2], 1];
    this.leaders = new Uint16Array(bytes("leaders"));
    this.counts = new Uint16Array(bytes("counts"));
    this.rivals = new Uint16Array(bytes("rivals"));
    this.lines = new Int16Array(bytes("lines")); // Δμ of all rivals, then each factor's ΔΓ
    this.mean = new Uint16Array(bytes("mean"));
    this.clusters = new Uint16Array(bytes("clusters"));
    this.image = new Uint8Array(bytes("image"));
    this.truth = new Uint8Array(bytes("truth"));
    this.likeliest = new Uint16Array(bytes("likeliest"));
    this.percents = new Uint8Array(bytes("percents"));

    const contested = new Uint32Array(this.counts.length);
    let found = 0;
    for (let point = 0; point < contested.length; point++) {
      if (this.counts[point]) contested[found++] = point;
    }
    this.contested = contested.slice(0, found);
    this.scores = new Float64Array(this.slopes(-1));
    this.labels = this.leaders.slice();
    /** @type {number[]} */
    this.z = [];
  }

  /** @param {number} factor */
  slopes(factor) {
    return this.lines.subarray(
      (factor + 1) * this.rivals.length,
      (factor + 2) * this.rivals.length,
    );
  }

  /** One multiply-add a rival for each slider that has moved. @param {number[]} z */
  moveTo(z) {
    const moved = [...z.keys()].filter((factor) => z[factor] !== (this.z[factor] ?? 0));
    const { scores } = this;
    for (const factor of moved) {
      const [slopes, change] = [this.slopes(factor), z[factor] - (this.z[factor] ?? 0)];
      for (let rival = 0; rival < scores.length; rival++) scores[rival] += change * slopes[rival];
    }
    this.z = [...z];
    if (moved.length) this.decide(this.labels, 0, 0);
  }

  /** Write the labels that one more `change` of a factor would give. The leader's score is 0.
   * @param {Uint16Array} labels @param {number} factor @param {number} change */
  decide(labels, factor, change) {
    const { contested, counts, leaders, rivals, scores } = this;
    const slopes = this.slopes(factor);
    for (let n = 0, rival = 0; n < contested.length; n++) {
      const point = contested[n];
      let best = TIE;
      let label = leaders[point];
      for (const stop = rival + counts[point]; rival < stop; rival++) {
        const score = change ? scores[rival] + change * slopes[rival] : scores[rival];
        if (score > best) {
          best = score + TIE;
          label = rivals[rival];
        }
      }
      labels[point] = label;
    }
  }

  /** What a slider moves: the class that each point would take, and how soon (0 for never).
   * @param {number} factor */
  lightUp(factor) {
    const [labels, tried] = [this.labels.slice(), this.labels.slice()];
    const strength = new Uint8Array(labels.length);
    LIGHT_UP.forEach((distance, rank) => {
      for (const change of [distance, -distance]) {
        this.decide(tried, factor, clamp(this.z[factor] + change, -REACH, REACH) - this.z[factor]);
        for (const point of this.contested) {
          if (strength[point] || tried[point] === labels[point]) continue;
          strength[point] = 255 - 65 * rank;
          labels[point] = tried[point];
        }
      }
    });
    return { labels, strength };
  }

  /** @param {number} axis @param {number} at a pixel's index along it */
  cell(axis, at) {
    return Math.floor((at - this.box[axis][0]) / this.step);
  }

  /** The point that stands for a pixel. @param {number[]} pixel */
  point(pixel) {
    return pixel.reduce((sum, at, axis) => sum + this.cell(axis, at) * this.strides[axis], 0);
  }

  /** How many points each class has. @param {number} classes */
  count(classes) {
    const { contested, labels } = this;
    if (!this.certain) {
      this.certain = new Int32Array(classes);
      for (let point = 0; point < labels.length; point++) {
        if (!this.counts[point]) this.certain[labels[point]]++;
      }
    }
    const counts = this.certain.slice();
    for (let n = 0; n < contested.length; n++) counts[labels[contested[n]]]++;
    return counts;
  }
}

/** Which part of which slice is on screen. Its x and y are in CSS pixels. */
class Camera {
  axis = 0;
  index = 0;
  zoom = 1;
  width = 1;
  height = 1;
  centre = [0.5, 0.5, 0.5]; // as shares of the image's sides

  /** @param {Scene} scene */
  constructor({ shape, spacing }) {
    this.shape = shape;
    this.spacing = spacing;
  }

  /** The axes that run down and across the screen. */
  get axes() {
    return [0, 1, 2].filter((axis) => axis !== this.axis);
  }

  /** The picture's height and width in the units of its spacing. */
  get extent() {
    return this.axes.map((axis) => this.shape[axis] * this.spacing[axis]);
  }

  /** The screen's length of one pixel along an axis. @param {number} axis */
  scale(axis) {
    const [tall, wide] = this.extent;
    return this.zoom * Math.min(this.height / tall, this.width / wide) * this.spacing[axis];
  }

  /** @param {number} axis */
  room(axis) {
    return axis === this.axes[0] ? this.height : this.width;
  }

  /** @param {number} axis @param {number} at */
  toScreen(axis, at) {
    return this.room(axis) / 2 + (at - this.centre[axis] * this.shape[axis]) * this.scale(axis);
  }

  /** @param {number} axis @param {number} at */
  toImage(axis, at) {
    return (at - this.room(axis) / 2) / this.scale(axis) + this.centre[axis] * this.shape[axis];
  }

  /** [x, y, width, height] @param {Box} box @returns {[number, number, number, number]} */
  rectangle(box) {
    const [[top, bottom], [left, right]] = this.axes.map((axis) =>
      box[axis].map((at) => this.toScreen(axis, at)),
    );
    return [left, top, right - left, bottom - top];
  }

  /** The pixel under a point, which may lie outside the image. @param {number} x @param {number} y */
  pixelAt(x, y) {
    const screen = [y, x];
    const pixel = [0, 1, 2].map(() => this.index);
    this.axes.forEach((axis, n) => {
      pixel[axis] = Math.floor(this.toImage(axis, screen[n]));
    });
    return pixel;
  }

  /** The nearest pixel of the image. @param {number[]} pixel */
  nearest(pixel) {
    return pixel.map((at, axis) => clamp(at, 0, this.shape[axis] - 1));
  }

  /** The pixels on screen, and a `margin` of that many screens around them. @returns {Box} */
  visible(margin = 0) {
    const [x, y] = [margin * this.width, margin * this.height];
    const first = this.nearest(this.pixelAt(-x, -y));
    const last = this.nearest(this.pixelAt(this.width + x, this.height + y));
    return first.map((start, axis) => [start, last[axis] + 1]);
  }

  /** The smallest step at which no point is smaller than a pixel of the display. */
  get step() {
    const smallest = Math.min(...this.axes.map((axis) => this.scale(axis))) * devicePixelRatio;
    return Math.max(Math.ceil(1 / smallest - 1e-3), 1);
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    this.axes.forEach((axis, n) => {
      const side = this.shape[axis] * this.scale(axis);
      const half = Math.min(this.room(axis) / side / 2, 0.5);
      this.centre[axis] = clamp(this.centre[axis] - [dy, dx][n] / side, half, 1 - half);
    });
  }

  /** Zoom, and keep what is under (x, y) there. @param {number} factor */
  magnify(factor, x = this.width / 2, y = this.height / 2) {
    const most = (this.zoom * LARGEST_PIXEL) / Math.min(...this.axes.map((a) => this.scale(a)));
    const ratio = clamp(this.zoom * factor, 1, Math.max(most, 1)) / this.zoom;
    this.zoom *= ratio;
    this.pan((x - this.width / 2) * (1 - ratio), (y - this.height / 2) * (1 - ratio));
  }

  /** Show a box with its surroundings, or else everything. @param {Box | null} [box] */
  fit(box) {
    this.zoom = 1;
    this.centre = this.shape.map((side, a) => (box ? (box[a][0] + box[a][1]) / 2 / side : 0.5));
    if (!box) return;
    const shares = this.axes.map(
      (axis) => ((3 * (box[axis][1] - box[axis][0]) + 40) * this.scale(axis)) / this.room(axis),
    );
    this.magnify(1 / Math.max(...shares));
  }
}

/**
 * Colour the visible points of a patch, at most one for each pixel of the display. Where several
 * share one, the rarest class is shown, so that thin things survive.
 * @param {Patch} patch @param {Camera} camera
 * @param {{layer: string, opacity: number, colors: Uint8Array, areas: number[],
 *   lit?: {labels: Uint16Array, strength: Uint8Array}}} look
 */
function colour(patch, camera, { layer, opacity, colors, areas, lit }) {
  const [down, across] = camera.axes;
  const seen = camera.visible();
  const skip = Math.ceil(camera.step / patch.step);
  const [[top, bottom], [left, right]] = [down, across].map((axis) => [
    skip * Math.floor(Math.max(patch.cell(axis, seen[axis][0]), 0) / skip),
    Math.min(patch.cell(axis, seen[axis][1] - 1) + 1, patch.shape[axis]),
  ]);
  const [height, width] = [Math.ceil((bottom - top) / skip), Math.ceil((right - left) / skip)];
  if (height < 1 || width < 1) return null;

  const picture = new ImageData(width, height);
  const out = new Uint32Array(picture.data.buffer);
  const { image, truth, mean, strides } = patch;
  const labels = lit?.labels ?? (layer === "mean" ? mean : patch.labels);
  const strength = lit?.strength;
  const [rowStride, columnStride] = [strides[down], strides[across]];
  const origin = patch.cell(camera.axis, camera.index) * strides[camera.axis];
  const solid = layer === "image" ? 0 : image.length ? Math.round(256 * opacity) : 256;
  const [showTruth, onlyChanges] = [!lit && layer === "truth", layer === "changes"];
  const paint = showTruth ? truth : colors;
  const dim = lit ? 2 : onlyChanges ? 1 : 0; // how often the image's brightness is halved

  for (let row = top, n = 0; row < bottom; row += skip) {
    for (let column = left; column < right; column += skip, n++) {
      let point = origin + row * rowStride + column * columnStride;
      for (let r = row; skip > 1 && r < row + skip && r < bottom; r++) {
        for (let c = column; c < column + skip && c < right; c++) {
          const other = origin + r * rowStride + c * columnStride;
          if (labels[other] !== labels[point] && areas[labels[other]] < areas[labels[point]]) {
            point = other;
          }
        }
      }
      if (strength?.[point]) {
        for (let band = 0; band < 3; band++) {
          const tint = TINT * 255 + (1 - TINT) * colors[3 * labels[point] + band];
          picture.data[4 * n + band] = (tint * strength[point]) / 255;
        }
        picture.data[4 * n + 3] = 255;
        continue;
      }
      let alpha = solid;
      if (strength) alpha = 0;
      else if (onlyChanges) alpha = labels[point] === mean[point] ? 0 : 256;
      const from = 3 * (showTruth ? point : labels[point]);
      const rest = image.length ? (256 - alpha) >> dim : 0;
      const at = rest ? 3 * point : 0;
      const red = (paint[from] * alpha + (rest && image[at] * rest)) >> 8;
      const green = (paint[from + 1] * alpha + (rest && image[at + 1] * rest)) >> 8;
      const blue = (paint[from + 2] * alpha + (rest && image[at + 2] * rest)) >> 8;
      out[n] = 0xff000000 | (blue << 16) | (green << 8) | red;
    }
  }
  const box = patch.box.map(([start], axis) => {
    const [first, count] = axis === down ? [top, height] : [left, width];
    return [start + first * patch.step, start + (first + count * skip) * patch.step];
  });
  return { picture, box };
}

/** The visible borders of one significant cluster, or of all if `cluster` is 0.
 * @param {Patch} patch @param {Camera} camera @param {number} cluster */
function outline(patch, camera, cluster) {
  const [path, seen] = [new Path2D(), camera.visible()];
  const [down, across] = camera.axes;
  const origin = patch.cell(camera.axis, camera.index) * patch.strides[camera.axis];
  /** @type {(row: number, column: number) => boolean} */
  const inside = (row, column) => {
    if (row < 0 || column < 0 || row >= patch.shape[down] || column >= patch.shape[across]) {
      return false;
    }
    const id = patch.clusters[origin + row * patch.strides[down] + column * patch.strides[across]];
    return cluster ? id === cluster : id > 0;
  };
  /** @type {(axis: number, cell: number) => number} */
  const edge = (axis, cell) => camera.toScreen(axis, patch.box[axis][0] + cell * patch.step);
  const [rows, columns] = [down, across].map((a) => seen[a].map((at) => patch.cell(a, at)));
  for (let row = rows[0]; row <= rows[1] + 1; row++) {
    for (let column = columns[0]; column <= columns[1] + 1; column++) {
      const here = inside(row, column);
      if (here !== inside(row - 1, column)) {
        path.moveTo(edge(across, column), edge(down, row));
        path.lineTo(edge(across, column + 1), edge(down, row));
      }
      if (here !== inside(row, column - 1)) {
        path.moveTo(edge(across, column), edge(down, row));
        path.lineTo(edge(across, column), edge(down, row + 1));
      }
    }
  }
  return path;
}

/** White on black, which shows on any colour.
 * @param {CanvasRenderingContext2D} pen @param {Path2D} path */
function stroke(pen, path, width = 1.5) {
  pen.lineCap = "square";
  for (const [color, extra] of /** @type {const} */ ([
    ["#000", 2],
    ["#fff", 0],
  ])) {
    pen.strokeStyle = color;
    pen.lineWidth = width + extra;
    pen.stroke(path);
  }
}

/** One view of an explorer: the picture, its tools, and what links it to the controls around it. */
class View {
  /** @type {Patch | undefined} */ detail;
  /** @type {number[] | undefined} the pixel under the pointer or the keyboard's cursor */ cursor;
  /** @type {number[] | undefined} the first corner of a box that is being drawn */ corner;
  /** @type {{x: number, y: number, far: boolean} | undefined} */ drag;
  /** @type {{pixel: string, about: About} | undefined} */ hovered;
  /** @type {number | undefined} the factor whose slider is hovered */ lit;
  /** @type {Element | undefined} the whole explorer, once this view is part of one */ root;
  /** @type {Map<string, (reply: any) => void>} */ waiting = new Map();
  /** @type {Set<number>} the sliders moved in the current gesture */ moved = new Set();
  /** @type {Record<string, string>} what each costly part was last made for */ keys = {};
  /** @type {Int32Array | undefined} an exported page's first count of points */ baseline;
  /** @type {Element | null} the row of the slider on which a pointer or a key is down */
  holding = null;
  size = [0, 0]; // of the stage; asking for it in each frame would force a layout
  frame = 0;
  timer = 0;
  lingering = 0;
  life = new AbortController();

  /** @param {Model} model @param {HTMLElement} el */
  constructor(model, el) {
    this.model = model;
    this.el = el;
    /** @type {Scene} */
    this.scene = model.get("scene");
    /** @type {number[]} */
    this.z = [...model.get("values").z];
    this.camera = new Camera(this.scene);
    this.overview = new Patch(this.scene.overview, this.scene.id);

    /** @type {(text: string, title: string, action: () => void) => HTMLButtonElement} */
    const button = (text, title, action) => {
      const made = element("button", { type: "button", title }, text);
      if (text.length === 1) made.ariaLabel = title;
      made.onclick = () => {
        action();
        this.redraw();
      };
      return made;
    };
    this.layer = element("select", { "aria-label": "show" });
    this.layer.onchange = () => this.redraw();
    this.boxTool = button("Region", "Drag a box for sliders of its own (Shift+drag, or B)", () =>
      this.arm(this.boxTool.ariaPressed !== "true"),
    );
    this.boxTool.hidden = !model.send;
    this.zoomText = element("span", { class: "uq-zoom" });
    const tools = element(
      "div",
      { class: "uq-tools" },
      this.layer,
      this.boxTool,
      this.zoomText,
      button("−", "Zoom out", () => this.camera.magnify(1 / 2)),
      button("+", "Zoom in", () => this.camera.magnify(2)),
      button("Fit", "Show the whole image (F)", () => this.camera.fit()),
      button("Full screen", "Fill the screen with the explorer", () =>
        document.fullscreenElement ? document.exitFullscreen() : this.root?.requestFullscreen(),
      ),
    );
    this.picture = element("canvas", { class: "uq-segmentation" });
    this.outlines = element("canvas", { class: "uq-outlines" });
    this.scratch = element("canvas");
    this.tip = element("div", { class: "uq-tip", role: "status", hidden: "" });
    this.status = element("div", { class: "uq-status", role: "status" });
    const help =
      "Segmentation. Arrow keys move a cursor, plus and minus zoom, F fits" +
      (model.send ? ", Enter sets the class, B marks each corner of a region" : "");
    this.stage = element(
      "div",
      { class: "uq-stage", tabindex: "0", role: "application", "aria-label": help },
      ...[this.picture, this.outlines, this.tip, this.status],
    );
    el.classList.add("uq-canvas");
    el.append(tools, this.stage);

    this.arm(false);
    this.listLayers();
    this.watchModel();
    this.watchStage();
    this.watchControls();
  }

  /** @returns {Marks} */
  get marks() {
    return this.model.get("marks");
  }

  /** Whether the menu names another image than the one on screen. */
  get switching() {
    return (this.model.get("wanted") ?? 0) !== this.scene.image;
  }

  /** Whether something costly has to be made again. @param {string} part @param {unknown} key */
  stale(part, key) {
    const text = JSON.stringify(key);
    const changed = this.keys[part] !== text;
    this.keys[part] = text;
    return changed;
  }

  /** Ask Python; every request is answered. @param {string} kind @returns {Promise<any>} */
  ask(kind, content = {}) {
    const ticket = `${kind} ${Math.random()}`;
    return new Promise((resolve) => {
      if (!this.model.send) return;
      this.waiting.set(ticket, resolve);
      this.model.send({ kind, ticket, image: this.scene.image, ...content });
      this.showStatus();
    });
  }

  /** @param {string} kind */
  asking(kind) {
    return [...this.waiting.keys()].some((ticket) => ticket.startsWith(kind));
  }

  watchModel() {
    const { model } = this;
    /** @type {(event: string, listener: (...args: any[]) => void) => void} */
    const on = (event, listener) => {
      model.on(event, listener);
      this.life.signal.addEventListener("abort", () => model.off(event, listener));
    };
    let linked = 0;
    const linkSliders = () => {
      for (; linked < this.z.length; linked++) {
        const factor = linked;
        on(`change:z${factor}`, () => this.slide(factor, model.get(`z${factor}`)));
      }
    };
    linkSliders();
    on("change:values", () => {
      if (model.get("scene").id !== this.scene.id) this.enter(model.get("scene"));
      /** @type {number[]} */
      const z = model.get("values").z;
      this.z = z.map((value, factor) => (this.moved.has(factor) ? this.z[factor] : value));
      linkSliders();
      this.redraw();
    });
    const drawn = ["marks", "target", "cluster", "opacity", "axis", "slice0", "slice1", "slice2"];
    for (const name of drawn) on(`change:${name}`, () => this.redraw());
    for (const name of ["busy", "wanted"]) on(`change:${name}`, () => this.showStatus());
    on("msg:custom", (reply, buffers) => {
      const names = /** @type {string[]} */ (reply.buffers);
      const arrays = Object.fromEntries(names.map((name, n) => [name, buffers[n]]));
      this.waiting.get(reply.ticket)?.({ ...reply, arrays });
      this.waiting.delete(reply.ticket);
      this.showStatus();
    });
  }

  /** A new scene: another image, rotation or region, or a click. @param {Scene} scene */
  enter(scene) {
    if (scene.image !== this.scene.image) {
      this.camera = new Camera(scene);
      this.detail = this.corner = this.cursor = undefined;
      this.moved.clear();
    }
    this.scene = scene;
    this.overview = new Patch(scene.overview, scene.id);
    this.listLayers();
  }

  listLayers() {
    const layers = [
      ["edited", "segmentation"],
      ["changes", "changes from the mean"],
      ["mean", "mean prediction"],
      ...(this.overview.truth.length ? [["truth", "labels"]] : []),
      ...(this.overview.image.length ? [["image", "image"]] : []),
    ];
    if (!this.stale("layers", layers)) return;
    this.layer.replaceChildren(
      ...layers.map(([value, text]) => element("option", { value }, text)),
    );
  }

  /** A slider's value has changed, perhaps only to z as the slider rounds it.
   * @param {number} factor @param {number} value */
  slide(factor, value) {
    if (!(Math.abs(value - clamp(this.z[factor], -REACH, REACH)) > STEP / 2 + 1e-9)) return;
    this.z[factor] = Math.round(value * 1e9) / 1e9;
    this.moved.add(factor);
    this.lit = undefined;
    clearTimeout(this.lingering);
    if (["mean", "truth", "image"].includes(this.layer.value)) this.layer.value = "edited";
    if (!this.holding) this.release();
    this.redraw();
  }

  /** A notebook's slider tells its link only of a drag's end, and so spares the kernel and the
   * page a stream of messages. Until then its handle is read. */
  followHandle() {
    const value = this.holding?.querySelector(".noUi-handle")?.ariaValueNow;
    const factor = this.holding?.querySelector(".uq-name")?.getAttribute("data-factor");
    if (value && this.stale("handle", [factor, value])) this.slide(Number(factor), Number(value));
  }

  /** The gesture is over, and Python hears of it as one step. */
  release() {
    this.followHandle();
    this.holding = null;
    const values = this.model.get("values");
    for (const factor of this.moved) {
      const { region } = this.marks;
      this.ask("move", { factor, value: this.z[factor], region, revision: values.revision });
      if (this.model.send) values.z[factor] = this.z[factor]; // for views that are opened later
    }
    if (this.moved.size) this.redraw();
    this.moved.clear();
  }

  /** The controls are not ours, and come and go; their events are caught on the way down. */
  watchControls() {
    /** @type {(type: string, listener: (event: any) => void) => void} */
    const on = (type, listener) =>
      addEventListener(type, listener, { capture: true, signal: this.life.signal });
    /** @type {(event: Event, selector: string) => HTMLElement | null} */
    const within = ({ target }, selector) =>
      target instanceof Element && this.root?.contains(target) ? target.closest(selector) : null;

    for (const type of ["pointerdown", "keydown"]) {
      on(type, (event) => {
        this.holding = within(event, ".uq-row");
        if (!this.holding) return;
        this.followHandle();
        this.redraw();
      });
    }
    on("pointermove", () => this.holding && this.redraw());
    for (const type of ["pointerup", "pointercancel", "keyup"]) on(type, () => this.release());
    on("blur", (event) => event.target === window && this.release());
    for (const type of ["pointerover", "focusin"]) {
      on(type, (event) => {
        const name = within(event, ".uq-row")?.querySelector(".uq-name");
        const factor = name ? Number(name.getAttribute("data-factor")) : undefined;
        const handle = within(event, ".noUi-handle");
        if (handle && name) handle.ariaLabel = `z[${factor}], ${name.textContent}`;
        // On the slider itself a pointer is about to drag, and should see the segmentation.
        const dragging = type === "pointerover" && within(event, ".uq-factor, .uq-native");
        const lit = this.holding || dragging ? undefined : factor;
        clearTimeout(this.lingering);
        if (lit === this.lit) return;
        const light = () => {
          this.lit = this.holding ? undefined : lit;
          this.redraw();
        };
        // A pointer on its way past a slider should not make the picture flash.
        if (lit === undefined || this.lit !== undefined) light();
        else this.lingering = setTimeout(light, LINGER);
      });
    }
    on("click", (event) => {
      const label = within(event, "[data-class]")?.dataset.class;
      const index = within(event, "[data-slice]")?.dataset.slice;
      if (label) this.ask("brush", { label: Number(label) });
      if (index) this.goToSlice(Number(index));
    });
    on("keydown", (/** @type {KeyboardEvent} */ event) => {
      const key = event.key?.toLowerCase();
      const field = /** @type {HTMLInputElement | null} */ (within(event, "input[type=text]"));
      // The field's own report of Enter would reach Python ahead of its text.
      if (field && key === "enter" && !event.isComposing) this.ask("save", { name: field.value });
      const mine = within(event, ".uq-explorer") && !field;
      if (!mine || !(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key)) return;
      event.preventDefault();
      event.stopPropagation();
      this.ask(key === "y" || event.shiftKey ? "redo" : "undo");
    });
  }

  watchStage() {
    const { stage } = this;
    const resized = new ResizeObserver(() => {
      this.size = [stage.clientWidth, stage.clientHeight];
      this.redraw();
    });
    resized.observe(stage);
    this.life.signal.addEventListener("abort", () => resized.disconnect());
    /** @type {(event: MouseEvent) => [number, number]} */
    const place = ({ clientX, clientY }) => {
      const { left, top } = stage.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };

    stage.onpointerdown = (event) => {
      if (event.button) return;
      const [x, y] = place(event);
      stage.setPointerCapture(event.pointerId);
      this.drag = { x, y, far: false };
      this.cursor = this.camera.pixelAt(x, y);
      const boxing = event.shiftKey || this.boxTool.ariaPressed === "true";
      this.corner = boxing && this.model.send ? this.camera.nearest(this.cursor) : undefined;
    };
    stage.onmousedown = (event) => {
      if (!event.shiftKey) return;
      event.preventDefault(); // or the notebook would select cells
      event.stopPropagation();
    };
    stage.onpointermove = (event) => {
      const [[x, y], { drag }] = [place(event), this];
      if (drag && (drag.far || Math.hypot(x - drag.x, y - drag.y) > DRAG)) {
        if (!this.corner) this.camera.pan(x - drag.x, y - drag.y);
        this.drag = { x, y, far: true };
        this.redraw();
      }
      this.cursor = this.camera.pixelAt(x, y);
      this.showTip();
    };
    stage.onpointerup = () => {
      if (this.drag && !this.drag.far && !this.corner) this.click();
      if (this.drag?.far) this.finishBox();
      this.drag = this.corner = undefined;
      this.redraw();
    };
    stage.onpointerleave =
      stage.onpointercancel =
      stage.onblur =
        () => {
          this.cursor = this.drag = this.corner = undefined;
          this.redraw();
        };
    stage.addEventListener("wheel", (event) => this.wheel(event, ...place(event)), {
      passive: false,
    });
    stage.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !this.press(event)) return;
      event.preventDefault();
      event.stopPropagation();
      this.redraw();
    };
  }

  /** @param {WheelEvent} event @param {number} x @param {number} y */
  wheel(event, x, y) {
    const turn = (event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1);
    if (event.shiftKey) this.goToSlice(this.camera.index + Math.sign(turn));
    else if (turn > 0 && this.camera.zoom === 1)
      return; // the page scrolls on
    else this.camera.magnify(Math.exp(-turn / (event.ctrlKey ? 100 : 350)), x, y);
    event.preventDefault();
    this.redraw();
  }

  /** Act on a key, and say whether it is one of ours. @param {KeyboardEvent} event */
  press({ key, shiftKey }) {
    const { camera } = this;
    const start = this.cursor ?? camera.pixelAt(camera.width / 2, camera.height / 2);
    const cursor = camera.nearest(start);
    const [x, y] = camera.rectangle(cursor.map((at) => [at + 0.5, at + 0.5]));
    /** @type {(n: number, sign: number) => void} */
    const walk = (n, sign) => {
      const axis = camera.axes[n];
      const stride = Math.ceil((shiftKey ? 40 : 1) / camera.scale(axis));
      cursor[axis] = clamp(cursor[axis] + sign * stride, 0, camera.shape[axis] - 1);
      const at = camera.toScreen(axis, cursor[axis] + 0.5);
      const back = clamp(at, LARGEST_PIXEL, camera.room(axis) - LARGEST_PIXEL) - at;
      camera.pan(n * back, (1 - n) * back);
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      arrowup: () => walk(0, -1),
      arrowdown: () => walk(0, 1),
      arrowleft: () => walk(1, -1),
      arrowright: () => walk(1, 1),
      pageup: () => this.goToSlice(camera.index - 1),
      pagedown: () => this.goToSlice(camera.index + 1),
      "+": () => camera.magnify(2, x, y),
      "=": () => camera.magnify(2, x, y),
      "-": () => camera.magnify(1 / 2, x, y),
      f: () => camera.fit(),
      enter: () => (this.corner ? this.finishBox() : this.click()),
      b: () => {
        if (this.corner) this.finishBox();
        else if (this.model.send) this.corner = [...cursor];
      },
      escape: () => {
        this.corner = undefined;
        this.arm(false);
      },
    };
    const action = actions[key.toLowerCase()];
    if (!action) return false;
    this.cursor = cursor;
    action();
    return true;
  }

  /** @param {boolean} armed */
  arm(armed) {
    this.boxTool.ariaPressed = String(armed);
    this.stage.style.cursor = armed ? "cell" : this.model.send ? "crosshair" : "grab";
  }

  /** @param {number} index */
  goToSlice(index) {
    const { axis, shape } = this.camera;
    this.model.set(`slice${axis}`, clamp(index, 0, shape[axis] - 1));
    this.model.save_changes();
  }

  /** The finest patch that is up to date and has a pixel. @param {number[]} pixel */
  patchAt(pixel) {
    return [this.detail, this.overview].find(
      (patch) => patch?.scene === this.scene.id && covers(patch.box, boxOf(pixel)),
    );
  }

  /** Only a pixel that can be seen can be clicked. */
  click() {
    const pixel = this.cursor;
    const seen = [this.detail, this.overview].some(
      (p) => p && pixel && covers(p.box, boxOf(pixel)),
    );
    if (!seen || this.switching) return;
    if (this.model.send && this.layer.value !== "changes") this.layer.value = "edited";
    this.ask("click", { pixel, label: this.model.get("brush") });
  }

  /** In a volume it is as deep as it is wide on average. @returns {Box | undefined} */
  get drawnBox() {
    if (!this.corner || !this.cursor) return undefined;
    const { axis, axes, index, shape, spacing } = this.camera;
    const end = this.camera.nearest(this.cursor);
    const box = this.corner.map((at, a) => [Math.min(at, end[a]), Math.max(at, end[a]) + 1]);
    const sides = axes.map((a) => (box[a][1] - box[a][0]) * spacing[a]);
    const half = Math.round((sides[0] + sides[1]) / 4 / spacing[axis]);
    box[axis] = [Math.max(index - half, 0), Math.min(index + half + 1, shape[axis])];
    return box;
  }

  finishBox() {
    if (this.drawnBox && !this.switching) this.ask("box", { box: this.drawnBox });
    this.corner = undefined;
    this.arm(false);
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.followHandle();
      this.frame = 0;
      this.aim();
      if (this.size[0]) this.draw();
    });
  }

  /** Fit the layout and the camera to the scene, the slice and the room that there is. */
  aim() {
    const { camera, model, scene, stage } = this;
    this.root = this.el.closest(".uq-explorer") ?? this.el;
    camera.axis = scene.ndim === 3 ? model.get("axis") : 0;
    camera.index = clamp(model.get(`slice${camera.axis}`), 0, scene.shape[camera.axis] - 1);
    const aspect = scene.ndim === 3 ? 1 : camera.extent[1] / camera.extent[0];
    if (this.stale("aspect", [aspect, this.root === this.el])) {
      stage.style.aspectRatio = String(aspect);
      this.root.querySelector(".uq-body")?.setAttribute("data-wide", String(aspect > 1.2));
      this.root.setAttribute("data-lm-suppress-shortcuts", "true"); // JupyterLab's, such as D D
      this.size = [stage.clientWidth, stage.clientHeight];
    }
    if (!this.size[0]) return;
    [camera.width, camera.height] = this.size;
    if (this.stale("target", model.get("target"))) camera.fit(model.get("target").box);
    camera.pan(0, 0);
  }

  /** A layer's context, cleared, in CSS pixels. @param {HTMLCanvasElement} canvas */
  pen(canvas) {
    const { width, height } = this.camera;
    const [wide, tall] = [width, height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== wide || canvas.height !== tall)
      [canvas.width, canvas.height] = [wide, tall];
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.setTransform(wide / width, 0, 0, tall / height, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.imageSmoothingEnabled = false;
    return pen;
  }

  draw() {
    const { camera, detail, overview, scene } = this;
    const seen = camera.visible();
    const patches = (detail && covers(detail.box, seen) ? [detail] : [overview, detail]).flatMap(
      (patch) => (patch && this.onSlice(patch.box) ? [patch] : []),
    );
    if (patches.length || this.stale("blank", [scene.image, camera.axis])) this.paint(patches);
    const finest = patches.at(-1);
    const cluster = this.model.get("cluster");
    const where = [finest?.box, finest?.step, camera, devicePixelRatio];
    if (this.stale("outlines", [scene.image, cluster, ...where])) {
      const pen = this.pen(this.outlines);
      this.outlines.hidden = !finest?.clusters.length;
      if (finest?.clusters.length) stroke(pen, outline(finest, camera, cluster));
    }
    write(this.zoomText, `${Number(camera.scale(camera.axes[1]).toPrecision(2))}×`);
    this.showNumbers();
    this.showTip();
    this.showStatus();
    clearTimeout(this.timer);
    const urgent = !finest || finest.scene !== scene.id;
    this.timer = setTimeout(() => this.sharpen(), urgent ? 0 : SETTLE);
    this.el.dispatchEvent(new CustomEvent("uq-painted", { bubbles: true, detail: this }));
  }

  /** @param {Box} box */
  onSlice(box) {
    const [start, stop] = box[this.camera.axis];
    return start <= this.camera.index && this.camera.index < stop;
  }

  /** @param {Patch[]} patches */
  paint(patches) {
    const { camera, scene, scratch } = this;
    const pen = this.pen(this.picture);
    const colors = Uint8Array.from(
      scene.colors.flatMap((hex) => [1, 3, 5].map((n) => Number.parseInt(hex.slice(n, n + 2), 16))),
    );
    const { areas } = this.marks;
    const look = { layer: this.layer.value, opacity: this.model.get("opacity"), colors, areas };
    pen.save();
    pen.beginPath();
    pen.rect(...camera.rectangle(scene.shape.map((side) => [0, side])));
    pen.clip();
    for (const patch of patches) {
      const current = patch.scene === scene.id; // an old patch stands still until the new one comes
      if (current) patch.moveTo(this.z);
      const lit = current && this.lit !== undefined ? patch.lightUp(this.lit) : undefined;
      const drawn = colour(patch, camera, { ...look, lit });
      if (!drawn) continue;
      const { width, height } = drawn.picture;
      if (scratch.width !== width || scratch.height !== height) {
        [scratch.width, scratch.height] = [width, height];
      }
      scratch.getContext("2d")?.putImageData(drawn.picture, 0, 0);
      pen.drawImage(scratch, ...camera.rectangle(drawn.box));
    }
    pen.restore();
    this.paintMarks(pen);
  }

  /** @param {CanvasRenderingContext2D} pen */
  paintMarks(pen) {
    const { camera, marks, cursor, drawnBox } = this;
    /** @type {(box: Box, width: number) => void} */
    const frame = (box, width) => {
      const path = new Path2D();
      path.rect(...camera.rectangle(box));
      stroke(pen, path, width);
    };
    pen.font = "bold 12px sans-serif";
    marks.regions.forEach((box, n) => {
      if (!this.onSlice(box)) return;
      const [x, y] = camera.rectangle(box);
      pen.globalAlpha = n === marks.region ? 1 : 0.55;
      frame(box, n === marks.region ? 2 : 1);
      pen.fillStyle = "#fff";
      pen.fillRect(x, y, pen.measureText(String(n + 1)).width + 7, 15);
      pen.fillStyle = "#000";
      pen.fillText(String(n + 1), x + 3, y + 12);
    });
    pen.globalAlpha = 1;
    if (drawnBox) frame(drawnBox, 1);

    for (const { pixel, label, holds } of marks.clicks) {
      if (!this.onSlice(boxOf(pixel))) continue;
      const patch = this.patchAt(pixel);
      const [x, y] = camera.rectangle(pixel.map((at) => [at + 0.5, at + 0.5]));
      const path = new Path2D();
      pen.fillStyle = this.scene.colors[label];
      if (patch?.step === 1 ? patch.labels[patch.point(pixel)] === label : holds) {
        path.arc(x, y, 5, 0, 2 * Math.PI);
        pen.fill(path);
        stroke(pen, path);
      } else {
        path.addPath(new Path2D(`M${x - 5} ${y - 5}l10 10m0 -10l-10 10`));
        stroke(pen, path, 4);
        pen.strokeStyle = pen.fillStyle;
        pen.lineWidth = 2;
        pen.stroke(path);
      }
    }
    if (cursor && this.stage.matches(":focus-visible")) {
      const [x, y] = camera.rectangle(cursor.map((at) => [at + 0.5, at + 0.5]));
      stroke(pen, new Path2D(`M${x - 12} ${y}h6m12 0h6M${x} ${y - 12}v6m0 12v6`));
    }
  }

  /** Ask for the pixels in view, if the patches at hand are too coarse or lack them. */
  async sharpen() {
    const { camera, scene } = this;
    this.timer = 0;
    if (this.holding || this.drag || this.asking("view") || this.switching) return;
    const radius = Math.hypot(...this.z, REACH); // enough for one more move of any slider
    // A thinned patch shows the rare classes of the moment at which it was cut.
    const moment = this.marks.areas.join();
    if (this.stale("overview", scene.id)) this.keys.cut = moment;
    const enough = (/** @type {Patch | undefined} */ patch) =>
      patch?.scene === scene.id &&
      covers(patch.box, camera.visible()) &&
      patch.radius >= radius &&
      (patch.step === 1 || (patch.step <= camera.step && this.keys.cut === moment));
    if (this.detail && !enough(this.detail) && enough(this.overview)) {
      this.detail = undefined;
      this.keys.request = "";
      this.redraw();
    }
    if (enough(this.detail) || enough(this.overview)) return;
    const request = { box: camera.visible(0.15), step: camera.step };
    if (!this.stale("request", [request, scene.id, moment, radius])) return; // no finer one is to be had
    const reply = await this.ask("view", request);
    if (reply.scene === this.scene.id) {
      this.detail = new Patch(reply, reply.scene);
      this.keys.cut = moment;
    }
    this.redraw();
  }

  /** Keep the table live. Python's own count follows each gesture. */
  showNumbers() {
    const { overview, scene, root } = this;
    write(root?.querySelector(".uq-plausibility"), `${(100 * plausibility(this.z)).toFixed(1)}%`);
    const whole = covers(
      overview.box,
      scene.shape.map((side) => [0, side]),
    );
    const exact = Math.hypot(...this.z) <= overview.radius;
    const live = this.model.send ? whole && overview.step === 1 && exact : true;
    root
      ?.querySelector(".uq-readout")
      ?.toggleAttribute("data-behind", !live && this.moved.size > 0);
    if (!live) return;
    overview.moveTo(this.z);
    const counts = overview.count(scene.names.length);
    const weight = scene.shape.reduce((product, side) => product * side) / overview.leaders.length;
    // A page starts from Python's exact areas, which a thinned patch cannot count.
    if (!this.model.send) this.baseline ??= counts;
    const digits = scene.unit.decimals;
    root?.querySelectorAll(".uq-area").forEach((cell, k) => {
      const change = this.baseline ? weight * (counts[k] - this.baseline[k]) : 0;
      const area = weight > 1 ? this.marks.areas[k] + change : counts[k];
      const text = (Math.max(area, 0) * scene.unit.scale).toFixed(digits);
      const sign = (weight > 1 && change) || !exact ? "≈" : "";
      write(cell, sign + text.replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ",")));
    });
  }

  /** The pixel under the cursor: its class now, and the model's probabilities. */
  showTip() {
    const { camera, cursor, scene, tip } = this;
    if (cursor) cursor[camera.axis] = camera.index;
    const patch = cursor && !this.drag?.far ? this.patchAt(cursor) : undefined;
    tip.hidden = !patch;
    if (!cursor || !patch) return;
    const point = patch.point(cursor);
    const name = `${scene.image} ${cursor}`;
    const most = patch.percents.length / patch.leaders.length;
    /** @type {(array: Uint16Array | Uint8Array) => number[]} */
    const own = (array) => [...array.subarray(point * most, (point + 1) * most)];
    let about = this.hovered?.pixel === name ? this.hovered.about : undefined;
    if (most) about = { label: -1, classes: own(patch.likeliest), percents: own(patch.percents) };
    else if (!about && !this.asking("pixel") && !this.switching) {
      this.ask("pixel", { pixel: cursor }).then((reply) => {
        this.hovered = { pixel: name, about: { classes: [], label: -1, ...reply } };
        this.showTip();
      });
    }
    /** @type {(label: number, ...rest: (Node | string)[]) => HTMLElement} */
    const line = (label, ...rest) => {
      const swatch = element("span", { class: "uq-swatch" });
      swatch.style.background = scene.colors[label];
      return element("div", {}, swatch, scene.names[label], ...rest);
    };
    // In a thinned patch the point may be a neighbour, so Python's label is the one to name.
    const label = patch.step > 1 && about && about.label >= 0 ? about.label : patch.labels[point];
    const chances = (about?.classes ?? []).flatMap((k, n) =>
      about?.percents[n] ? [line(k, element("span", {}, `${about.percents[n]}%`))] : [],
    );
    tip.replaceChildren(
      element(
        "b",
        {},
        line(label, element("span", {}, `(${cursor.slice(-scene.ndim).join(", ")})`)),
      ),
      ...(chances.length ? [element("small", {}, "the model's probabilities"), ...chances] : []),
    );
    const [x, y] = camera.rectangle(cursor.map((at) => [at + 0.5, at + 0.5]));
    const [right, low] = [x > camera.width / 2, y > camera.height / 2];
    tip.style.translate = `calc(${x}px + ${right ? "-100% - 14px" : "14px"})
      calc(${y}px + ${low ? "-100% - 14px" : "14px"})`;
  }

  showStatus() {
    const waiting = [...this.waiting.keys()].some((ticket) => !ticket.startsWith("pixel"));
    const idle = this.switching ? "Opening…" : waiting ? "Waiting for Python…" : "";
    const text = this.model.get("busy") || idle;
    const rough = Math.hypot(...this.z) > (this.detail ?? this.overview).radius;
    write(this.status, text || (rough ? "Approximate this far from the mean" : ""));
    this.stage.ariaBusy = String(Boolean(text));
    this.stage.toggleAttribute("data-switching", this.switching);
  }

  close() {
    cancelAnimationFrame(this.frame);
    clearTimeout(this.timer);
    clearTimeout(this.lingering);
    this.life.abort();
  }
}

/** Undo `_packed` of export.py. @param {string} text */
async function unpack(text) {
  const characters = atob(text);
  const packed = new Uint8Array(characters.length);
  for (let n = 0; n < packed.length; n++) packed[n] = characters.charCodeAt(n);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const halves = new Uint8Array(await new Response(stream).arrayBuffer());
  const [bytes, half] = [new Uint8Array(halves.length), Math.ceil(halves.length / 2)];
  for (let n = 0; n < bytes.length; n++) bytes[n] = halves[(n >> 1) + (n & 1) * half];
  return bytes;
}

/** In a frame of the same site, take its height from the content and its theme from the site. */
function fitFrame() {
  const frame = /** @type {HTMLElement | null} */ (frameElement);
  if (!frame) return;
  document.body.classList.add("uq-framed");
  const follow = () => {
    if (!document.fullscreenElement) frame.style.height = `${document.body.offsetHeight + 2}px`;
    const red = Number(/\d+/.exec(parent.getComputedStyle(frame).color));
    document.documentElement.style.colorScheme = red > 127 ? "dark" : "light";
  };
  new ResizeObserver(follow).observe(document.body);
  new MutationObserver(follow).observe(parent.document.body, { attributes: true });
}

/** Run an exported page: its inputs drive a stand-in for the widget's model.
 * @param {Record<string, any>} traits */
export async function standalone(traits) {
  const { arrays } = traits.scene.overview;
  for (const name of Object.keys(arrays)) arrays[name] = await unpack(arrays[name]);
  const events = new EventTarget();
  const inputs = /** @type {NodeListOf<HTMLInputElement>} */ (
    document.querySelectorAll("[data-trait]")
  );
  /** @type {Model} */
  const model = {
    get: (name) => traits[name],
    set(name, value) {
      traits[name] = value;
      events.dispatchEvent(new Event(`change:${name}`));
      for (const input of inputs) {
        const trait = input.dataset.trait ?? "";
        const hidden = trait.startsWith("slice") && trait !== `slice${traits.axis}`;
        input.parentElement?.toggleAttribute("hidden", hidden);
        input.value = traits[trait];
        const digits = input.step?.split(".")[1]?.length ?? 0;
        write(input.nextElementSibling, traits[trait]?.toFixed(digits));
      }
    },
    save_changes() {},
    on: (event, listener) => events.addEventListener(event, listener),
    off: (event, listener) => events.removeEventListener(event, listener),
  };
  const view = new View(model, /** @type {HTMLElement} */ (document.querySelector(".uq-mount")));
  const { values, opacity } = traits;
  const reset = () => {
    for (const [factor, value] of values.z.entries()) traits[`z${factor}`] = value;
    model.set("values", values);
    model.set("opacity", opacity);
  };
  reset();
  document.querySelector(".uq-reset")?.addEventListener("click", () => {
    reset();
    view.camera.fit();
  });
  for (const input of inputs) {
    input.oninput = () => model.set(input.dataset.trait ?? "", Number(input.value));
  }
  fitFrame();
}

export default {
  /** @param {{model: Model, el: HTMLElement}} context */
  render({ model, el }) {
    const view = new View(model, el);
    return () => view.close();
  },
};
