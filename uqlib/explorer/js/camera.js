// Which part of which slice is on screen. Its x and y are in CSS pixels.

import { clamp } from "./numbers.js";

export const LARGEST_PIXEL = 48; // on screen, at full zoom

export class Camera {
  axis = 0;
  zoom = 1;
  width = 1;
  height = 1;
  centre = [0.5, 0.5, 0.5]; // as shares of the image's sides

  /** @param {Scene} scene */
  constructor({ shape, spacing }) {
    this.shape = shape;
    this.spacing = spacing;
    this.slices = shape.map((side) => Math.floor(side / 2)); // one for each axis
  }

  get index() {
    return this.slices[this.axis];
  }

  set index(index) {
    this.slices[this.axis] = clamp(index, 0, this.shape[this.axis] - 1);
  }

  /** Whether the slice on screen cuts a box. @param {Box} box */
  cuts(box) {
    return box[this.axis][0] <= this.index && this.index < box[this.axis][1];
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

  /** The x and y of a pixel's centre. @param {Pixel} pixel @returns {[number, number]} */
  place(pixel) {
    const [y, x] = this.axes.map((axis) => this.toScreen(axis, pixel[axis] + 0.5));
    return [x, y];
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

  /** Go to a pixel's slice, and close in on it with enough around it to tell what it is.
   * @param {Pixel} pixel */
  visit(pixel) {
    const half = Math.max(...this.axes.map((axis) => this.shape[axis])) / 48;
    this.slices = [...pixel];
    this.fit(pixel.map((at) => [at + 0.5 - half, at + 0.5 + half]));
  }
}
