// What one view of an explorer shows, and what can be done to it. The parts draw from it.
//
// Python owns the edits. The view owns how they are looked at, and the sliders during a gesture.

import { Camera } from "./camera.js";
import { watcher } from "./dom.js";
import { Link } from "./link.js";
import { boxOf, clamp, covers, farthest, product } from "./numbers.js";
import { Patch } from "./patch.js";

export class View {
  /** @type {Part[]} */ parts = [];
  /** @type {Patch | undefined} sharper than the overview, for what is on screen */ detail;
  /** @type {Pixel | undefined} under the pointer, or the keyboard's cursor */ cursor;
  /** @type {Pixel | undefined} the first corner of a box that is being drawn */ corner;
  /** @type {Handle | undefined} the slider that is hovered */ lit;
  /** @type {Map<string, Handle>} the sliders moved in the current gesture */ moved = new Map();
  /** @type {Map<number, Camera>} of the images that have been left */ cameras = new Map();
  /** @type {(() => void) | undefined} a move of the camera that waits for the stage's size */ aim;
  holding = false; // a slider
  panning = false;
  armed = false; // a drag draws a region
  ahead = false; // the sliders have moved since Python last said where they are
  layer = "edited";
  brush = 0;
  activeSet = 0;
  doubt = -1; // the place of doubt that was visited last
  frame = 0;
  timer = 0;
  life = new AbortController();
  lookChanged = watcher();

  /** @param {Model} model @param {HTMLElement} el */
  constructor(model, el) {
    this.model = model;
    this.el = el;
    this.link = new Link(model, () => this.redraw(), this.life.signal);
    /** @type {Scene} */
    this.scene = model.get("scene");
    /** @type {Edits} */
    this.edits = model.get("edits");
    /** @type {Guide} */
    this.guide = model.get("guide");
    /** @type {Facts} */
    this.facts = model.get("facts");
    /** @type {Audit | null} */
    this.audit = model.get("quiz");
    /** @type {Look} */
    const look = model.get("look");
    this.z = this.edits.z.map((values) => [...values]);
    this.overview = new Patch(this.scene.overview, this.scene);
    this.camera = new Camera(this.scene);
    this.wanted = this.scene.image;
    this.opacity = look.opacity;
    this.cluster = 0;
    if (look.image === this.scene.image) {
      Object.assign(this.camera, { axis: look.axis, slices: [...look.slices] });
      if (look.cluster) this.visitCluster(look.cluster);
    }
    if (this.audit) this.layer = "image";
    this.chooseBrush();
  }

  /** @returns {Album} */
  get album() {
    return this.model.get("album");
  }

  /** Whether another image than the one on screen is on its way. */
  get switching() {
    return this.link.asking("select", "answer");
  }

  get editable() {
    return this.link.live && !this.audit;
  }

  /** The largest ‖z‖ in the image. */
  get distance() {
    return farthest(this.scene, this.z);
  }

  /** @param {string} kind */
  ask(kind, content = {}) {
    if (kind !== "pixel") this.redraw();
    return this.link.ask(kind, { image: this.scene.image, ...content });
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      if (!this.model.get("scene").overview) return; // the explorer has been closed
      this.follow();
      for (const part of this.parts) part.update();
      this.tell();
      this.el.dispatchEvent(new CustomEvent("uq-painted", { bubbles: true, detail: this }));
    });
  }

  /** Take what Python has sent. A gesture ends, and is answered, in the scene where it began. */
  follow() {
    if (this.holding || this.link.asking("move")) return;
    const { model } = this;
    const fresh = model.get("edits") !== this.edits || model.get("scene") !== this.scene;
    this.edits = model.get("edits");
    this.guide = model.get("guide");
    this.facts = model.get("facts");
    this.audit = model.get("quiz");
    if (fresh || (this.ahead && this.link.live)) this.putBack();
    if (model.get("scene") !== this.scene) this.enter(model.get("scene"));
    if (!this.switching) this.wanted = this.scene.image;
  }

  putBack() {
    this.z = this.edits.z.map((values) => [...values]);
    this.ahead = false;
  }

  /** A new scene: another image, rotation or region, or a click. @param {Scene} scene */
  enter(scene) {
    const old = this.scene;
    this.scene = scene;
    this.overview = new Patch(scene.overview, scene);
    this.lit = undefined;
    if (scene.regions.length !== old.regions.length) this.activeSet = scene.regions.length;
    if (scene.image === old.image) return;
    const { axis } = this.camera;
    this.cameras.set(old.image, this.camera);
    this.camera = this.cameras.get(scene.image) ?? new Camera(scene);
    this.camera.axis = scene.ndim === 3 ? axis : 0;
    this.detail = this.corner = this.cursor = undefined;
    this.cluster = this.activeSet = 0;
    this.doubt = -1;
    if (scene.names.join() !== old.names.join()) this.chooseBrush();
  }

  /** Tell Python how the image is looked at, for the slice that it sends and for `export`. */
  tell() {
    const { opacity, cluster } = this;
    const { axis, slices } = this.camera;
    const look = { image: this.scene.image, axis, slices: [...slices], opacity, cluster };
    if (!this.lookChanged(JSON.stringify(look))) return;
    this.model.set?.("look", look);
    this.model.save_changes?.();
  }

  /** The second largest class is the likeliest to be wanted. */
  chooseBrush() {
    const { areas } = this.edits;
    this.brush = [...areas.keys()].sort((a, b) => areas[b] - areas[a])[1] ?? 0;
  }

  /** The finest patch that is up to date and has a pixel. @param {Pixel} pixel */
  patchAt(pixel) {
    return [this.detail, this.overview].find(
      (patch) => patch?.scene === this.scene && covers(patch.box, boxOf(pixel)),
    );
  }

  /** Whether a click's pixel still has its class. @param {Edits["clicks"][0]} click */
  holds({ pixel, label, holds }) {
    const patch = this.patchAt(pixel);
    if (!this.ahead || patch?.step !== 1) return holds;
    patch.moveTo(this.z);
    return patch.labels[patch.point(pixel)] === label;
  }

  showEdits() {
    if (this.layer !== "changes") this.layer = "edited";
  }

  /** @param {Handle} handle @param {number} value */
  slide(handle, value) {
    this.z[handle.set][handle.factor] = value;
    this.moved.set(`${handle.set} ${handle.factor}`, handle);
    this.activeSet = handle.set;
    this.ahead = true;
    this.lit = undefined;
    this.showEdits();
    if (!this.holding) this.release();
    this.redraw();
  }

  /** The gesture is over, and Python hears of it as one step. */
  release() {
    if (!this.holding && !this.moved.size) return;
    this.holding = false;
    for (const { set, factor } of this.moved.values()) {
      this.ask("move", { set, factor, value: this.z[set][factor], rotation: this.edits.rotation });
    }
    this.moved.clear();
    this.redraw();
  }

  /** Only a pixel that can be seen can be clicked. */
  async click() {
    const [pixel, label] = [this.cursor, this.brush];
    const patches = [this.detail, this.overview];
    const seen = pixel && patches.some((patch) => patch && covers(patch.box, boxOf(pixel)));
    if (!seen || !this.editable || this.switching) return;
    this.showEdits();
    if (product(this.scene.shape) > this.overview.size) this.sketch(pixel, label);
    await this.ask("click", { pixel, label });
    this.ahead = true; // a sketch ends with its click, even if that changed nothing
  }

  /** In a large image, show a click at the points on screen before Python makes the whole edit.
   * @param {Pixel} pixel @param {number} label */
  async sketch(pixel, label) {
    const patch = this.patchAt(pixel);
    if (!patch) return;
    const reply = await this.ask("sketch", { pixel, label, box: patch.box, step: patch.step });
    if (!reply.z || this.ahead || patch.scene !== this.model.get("scene")) return;
    this.z[0] = reply.z;
    patch.moveTo(this.z);
    patch.overwrite(reply.arrays);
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

  /** @param {Pixel} pixel */
  startBox(pixel) {
    if (this.editable && this.z[0].length) this.corner = this.camera.nearest(pixel);
  }

  finishBox() {
    if (this.drawnBox && !this.switching) this.ask("box", { box: this.drawnBox });
    this.corner = undefined;
    this.armed = false;
  }

  reset() {
    this.cluster = 0;
    this.camera.fit();
    this.putBack();
    this.ask("reset");
  }

  /** Zoom onto a cluster, or with 0 out again. @param {number} id */
  visitCluster(id) {
    const cluster = this.guide.clusters?.find((one) => one.id === id);
    if (cluster) this.camera.slices = [...cluster.peak];
    this.cluster = id;
    this.activeSet = 0;
    this.aim = () => this.camera.fit(cluster?.box);
    this.redraw();
  }

  /** Go to the next place of greatest doubt, or with −1 back. @param {number} way */
  async visitDoubt(way) {
    const { image } = this.scene;
    /** @type {Pixel[] | undefined} */
    const places = this.facts.doubts ?? (await this.ask("doubts")).doubts;
    if (!places?.length || image !== this.scene.image) return;
    this.doubt = (Math.max(this.doubt + way, -1) + places.length) % places.length;
    this.cursor = [...places[this.doubt]];
    this.camera.visit(this.cursor);
    this.redraw();
  }

  /** @param {number} index */
  select(index) {
    const wanted = clamp(index, 0, this.album.entries.length - 1);
    if (wanted === this.wanted) return;
    this.wanted = wanted;
    this.ask("select", { index: wanted });
  }

  /** Mark the image on screen as done, and go on to the next that is not. */
  finish() {
    if (this.switching) return;
    const [{ entries }, { image }] = [this.album, this.scene];
    this.ask("done", { index: image, done: true });
    const later = entries.map((_, n) => (image + n) % entries.length).slice(1);
    this.select(later.find((index) => !entries[index].done) ?? image);
  }

  close() {
    cancelAnimationFrame(this.frame);
    clearTimeout(this.timer);
    this.life.abort();
  }
}
