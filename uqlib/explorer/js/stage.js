// The picture: paints the patches at hand, and asks Python for sharper ones.

import { colour } from "./colour.js";
import { element, group, put, watcher, write } from "./dom.js";
import { crosshair, drawClicks, drawRegions, frameBox, outline, stroke } from "./marks.js";
import { boxOf, clamp, covers, product, REACH, wholeOf } from "./numbers.js";
import { Patch } from "./patch.js";

const SETTLE = 120; // ms of rest before Python is asked for detail
const SLAB = 200_000; // points; neighbouring slices come along up to so many

export class Stage {
  size = [0, 0]; // asking the element in each frame would force a layout
  cutAt = ""; // a thinned patch shows the rare classes of the moment at which it was cut
  sceneChanged = watcher();
  planeChanged = watcher();
  shapeChanged = watcher();
  outlinesChanged = watcher();
  requestChanged = watcher();
  picture = element("canvas", { class: "uq-segmentation" });
  outlines = element("canvas", { class: "uq-outlines" });
  scratch = element("canvas");
  status = element("div", { class: "uq-status", role: "status" });

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.el = group("uq-stage", this.picture, this.outlines, this.status);
    this.el.tabIndex = 0;
    this.el.role = "application";
    this.el.ariaLabel = "The picture. Arrow keys move a cursor, plus and minus zoom, F fits";
    const resized = new ResizeObserver(() => {
      this.size = [this.el.clientWidth, this.el.clientHeight];
      view.redraw();
    });
    resized.observe(this.el);
    view.life.signal.addEventListener("abort", () => resized.disconnect());
  }

  update() {
    const { view } = this;
    const { camera, detail, overview, scene } = view;
    this.showStatus();
    if (!this.fit()) return;
    const seen = camera.visible();
    const patches = (detail && covers(detail.box, seen) ? [detail] : [overview, detail]).flatMap(
      (patch) => (patch && camera.cuts(patch.box) ? [patch] : []),
    );
    // Until a slice arrives, the last one stays.
    if (this.planeChanged(scene.image, camera.axis) || patches.length) this.paint(patches);
    const finest = patches.at(-1);
    const where = JSON.stringify([finest?.box, finest?.step, camera, devicePixelRatio]);
    if (this.outlinesChanged(scene.image, view.cluster, where)) {
      this.outlines.hidden = !finest?.clusters.length;
      if (finest?.clusters.length) {
        stroke(this.pen(this.outlines), outline(finest, camera, view.cluster));
      }
    }
    if (this.sceneChanged(scene)) this.cutAt = view.edits.areas.join();
    clearTimeout(view.timer);
    view.timer = setTimeout(() => this.sharpen(), finest?.scene === scene ? SETTLE : 0);
  }

  /** Fit the layout to the image and the camera to the layout, if there is any room yet. */
  fit() {
    const { view, el } = this;
    const { camera } = view;
    const aspect = view.scene.ndim === 3 ? 1 : camera.extent[1] / camera.extent[0];
    if (this.shapeChanged(aspect)) {
      el.style.aspectRatio = String(aspect);
      view.el.toggleAttribute("data-wide", aspect > 1.45 && !view.audit);
      this.size = [el.clientWidth, el.clientHeight];
    }
    if (!this.size[0] || !this.size[1]) return false;
    [camera.width, camera.height] = this.size;
    view.aim?.();
    view.aim = undefined;
    camera.pan(0, 0);
    return true;
  }

  showStatus() {
    const { view, el } = this;
    const { busy } = view.link;
    const rough = view.distance > (view.detail ?? view.overview).radius;
    write(this.status, busy || (rough ? "Approximate this far from the mean" : ""));
    put(el, "ariaBusy", String(Boolean(busy)));
    put(el.style, "cursor", view.armed ? "cell" : view.editable ? "crosshair" : "grab");
    el.toggleAttribute("data-switching", view.switching);
  }

  /** A layer's context, cleared, in CSS pixels. @param {HTMLCanvasElement} canvas */
  pen(canvas) {
    const { width, height } = this.view.camera;
    const [wide, tall] = [width, height].map((side) => Math.round(side * devicePixelRatio));
    put(canvas, "width", wide);
    put(canvas, "height", tall);
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.setTransform(wide / width, 0, 0, tall / height, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.imageSmoothingEnabled = false;
    return pen;
  }

  /** @param {Patch[]} patches */
  paint(patches) {
    const { view, scratch } = this;
    const { camera, scene, layer, opacity } = view;
    const pen = this.pen(this.picture);
    pen.save();
    pen.beginPath();
    pen.rect(...camera.rectangle(wholeOf(scene.shape)));
    pen.clip();
    for (const patch of patches) {
      const current = patch.scene === scene; // an old patch stands still until the new one comes
      if (current) patch.moveTo(view.z);
      const lit = current && view.lit ? patch.lightUp(view.lit) : undefined;
      const drawn = colour(patch, camera, { layer, opacity, areas: view.edits.areas, lit });
      if (!drawn) continue;
      put(scratch, "width", drawn.picture.width);
      put(scratch, "height", drawn.picture.height);
      scratch.getContext("2d")?.putImageData(drawn.picture, 0, 0);
      pen.drawImage(scratch, ...camera.rectangle(drawn.box));
    }
    pen.restore();

    drawRegions(pen, view);
    drawClicks(pen, view);
    if (view.drawnBox) frameBox(pen, camera, view.drawnBox);
    const target = view.audit?.pixel ?? view.facts.doubts?.[view.doubt];
    if (target && camera.cuts(boxOf(target))) crosshair(pen, camera, target, 22);
    if (view.cursor && !view.audit && this.el.matches(":focus-visible")) {
      crosshair(pen, camera, view.cursor);
    }
  }

  /** Ask for the pixels in view, if the patches at hand are too coarse or lack them. */
  async sharpen() {
    const { view } = this;
    const { camera, link, scene } = view;
    view.timer = 0;
    if (!link.live || view.holding || view.panning || view.switching) return;
    if (link.asking("view", "move", "click")) return;
    const radius = Math.hypot(view.distance, REACH); // enough for one more move of any slider
    const moment = view.edits.areas.join();
    const enough = (/** @type {Patch | undefined} */ patch) =>
      patch?.scene === scene &&
      covers(patch.box, camera.visible()) &&
      patch.radius >= radius &&
      (patch.step === 1 || (patch.step <= camera.step && this.cutAt === moment));
    if (view.detail && !enough(view.detail) && enough(view.overview)) {
      view.detail = undefined;
      this.requestChanged("");
      view.redraw();
    }
    if (enough(view.detail) || enough(view.overview)) return;
    const request = { box: this.surroundings(), step: camera.step };
    // Asking twice for the same would bring no finer one.
    if (!this.requestChanged(JSON.stringify(request), scene, moment, radius)) return;
    const reply = await view.ask("view", request);
    if (reply.scene === view.scene.id) {
      view.detail = new Patch(reply, view.scene);
      this.cutAt = moment;
    }
  }

  /** What is on screen, and what a small pan or a few slices more would bring there. */
  surroundings() {
    const { camera } = this.view;
    const box = camera.visible(0.15);
    const points = product(box.map(([start, stop]) => stop - start));
    const depth = camera.step > 1 ? 0 : Math.min(Math.floor(SLAB / points / 2), 4);
    const ends = [camera.index - depth, camera.index + depth + 1];
    box[camera.axis] = ends.map((end) => clamp(end, 0, camera.shape[camera.axis]));
    return box;
  }
}
