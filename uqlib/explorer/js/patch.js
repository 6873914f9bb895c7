// The labels of a box of the image, at one point in `step` along each axis.
//
// For each point Python sends the leading class, and the lines Δμ + ΔΓ·z of the few rivals that can
// pass it. So labels are computed here, and a drag never waits for the kernel.

import { clamp, product, REACH } from "./numbers.js";

const TIE = 1e-3; // in the whole numbers of a line: above what many small moves accumulate
const LIGHT_UP = [1, 2, 4]; // the moves of a slider that hovering shows, each fainter

/** A copy, since a buffer from the kernel need not be aligned. @param {ArrayBufferView} view */
function aligned({ buffer, byteOffset, byteLength } = new Uint8Array()) {
  return buffer.slice(byteOffset, byteOffset + byteLength);
}

export class Patch {
  /** @type {Int32Array | undefined} the points of each class that have no rival */ certain;
  /** @type {{key: string, slopes: Float64Array} | undefined} of a region's slider */ turned;
  /** @type {number[][]} the sliders that `labels` are for */ z = [];

  /** @param {PatchData} data @param {Scene} scene */
  constructor({ box, step, shape, radius, arrays }, scene) {
    const bytes = (/** @type {string} */ name) => aligned(arrays[name]);
    this.scene = scene;
    this.box = box;
    this.step = step;
    this.radius = radius; // the labels are exact for ‖z‖ up to here
    this.shape = shape;
    this.size = product(shape);
    this.strides = [shape[1] * shape[2], shape[2], 1];
    this.leaders = new Uint16Array(bytes("leaders"));
    this.counts = new Uint16Array(bytes("counts"));
    this.rivals = new Uint16Array(bytes("rivals"));
    this.lines = new Int16Array(bytes("lines")); // Δμ of all rivals, then each factor's ΔΓ
    this.mean = new Uint16Array(bytes("mean"));
    this.clusters = new Uint16Array(bytes("clusters"));
    this.image = new Uint8Array(bytes("image")); // one band after the other
    this.truth = new Uint16Array(bytes("truth")); // one rater after the other
    this.likeliest = new Uint16Array(bytes("likeliest")); // the first of all points, the second, …
    this.percents = new Uint8Array(bytes("percents"));

    const contested = new Uint32Array(this.counts.length);
    let found = 0;
    for (let point = 0; point < contested.length; point++) {
      if (this.counts[point]) contested[found++] = point;
    }
    this.contested = contested.slice(0, found);
    this.scores = new Float64Array(this.column(0));
    this.labels = this.leaders.slice();
    this.decide(this.labels, this.scores, 0);
  }

  /** @param {number} n */
  column(n) {
    return this.lines.subarray(n * this.rivals.length, (n + 1) * this.rivals.length);
  }

  /** How each rival's score follows a slider. A region's mixes the factors, inside its box.
   * @param {Handle} handle */
  slopes({ set, factor }) {
    if (!set) return this.column(factor + 1);
    const key = `${set} ${factor}`;
    if (this.turned?.key === key) return this.turned.slopes;
    const { box, turn } = this.scene.regions[set - 1];
    const [first, last] = [0, 1].map((end) => box.map((side, a) => this.cell(a, side[end] - end)));
    const { contested, counts, lines, shape, strides } = this;
    const slopes = new Float64Array(this.rivals.length);
    for (let n = 0, start = 0; n < contested.length; start += counts[contested[n++]]) {
      let inside = true;
      for (let axis = 0; axis < 3; axis++) {
        const at = Math.floor(contested[n] / strides[axis]) % shape[axis];
        inside &&= first[axis] <= at && at <= last[axis];
      }
      for (let rival = start; inside && rival < start + counts[contested[n]]; rival++) {
        for (let j = 0; j < turn.length; j++) {
          slopes[rival] += turn[j][factor] * lines[(j + 1) * slopes.length + rival];
        }
      }
    }
    this.turned = { key, slopes };
    return slopes;
  }

  /** One multiply-add a rival for each slider that has moved. @param {number[][]} z */
  moveTo(z) {
    const { scores } = this;
    let moved = false;
    for (const [set, values] of z.entries()) {
      for (const [factor, value] of values.entries()) {
        const change = value - (this.z[set]?.[factor] ?? 0);
        if (!change) continue;
        const slopes = this.slopes({ set, factor });
        for (let rival = 0; rival < scores.length; rival++) scores[rival] += change * slopes[rival];
        moved = true;
      }
    }
    this.z = z.map((values) => [...values]);
    if (moved) this.decide(this.labels, scores, 0);
  }

  /** Write the labels that one more `change` along `slopes` would give. The leader's score is 0.
   * @param {Uint16Array} labels @param {ArrayLike<number>} slopes @param {number} change */
  decide(labels, slopes, change) {
    const { contested, counts, leaders, rivals, scores } = this;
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

  /** Give some points other labels, until the next move. @param {PatchData["arrays"]} arrays */
  overwrite(arrays) {
    const labels = new Uint16Array(aligned(arrays.labels));
    new Uint32Array(aligned(arrays.points)).forEach((point, n) => {
      this.labels[point] = labels[n];
    });
  }

  /** What a slider moves: the class that each point would take, and how soon (0 for never).
   * @param {Handle} handle */
  lightUp(handle) {
    const [labels, tried] = [this.labels.slice(), this.labels.slice()];
    const [slopes, now] = [this.slopes(handle), this.z[handle.set][handle.factor]];
    const strength = new Uint8Array(labels.length);
    LIGHT_UP.forEach((distance, rank) => {
      for (const change of [distance, -distance]) {
        this.decide(tried, slopes, clamp(now + change, -REACH, REACH) - now);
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

  /** The point that stands for a pixel. @param {Pixel} pixel */
  point(pixel) {
    return pixel.reduce((sum, at, axis) => sum + this.cell(axis, at) * this.strides[axis], 0);
  }

  /** All that the patch knows of a pixel. @param {Pixel} pixel @returns {About} */
  about(pixel) {
    const point = this.point(pixel);
    /** @type {(array: Uint16Array | Uint8Array) => number[]} */
    const own = (array) =>
      Array.from({ length: array.length / this.size }, (_, n) => array[n * this.size + point]);
    return {
      label: this.labels[point],
      mean: this.mean[point],
      truth: own(this.truth),
      classes: own(this.likeliest),
      percents: own(this.percents),
    };
  }

  /** How many points each class has. */
  count() {
    const { contested, labels } = this;
    if (!this.certain) {
      this.certain = new Int32Array(this.scene.names.length);
      for (let point = 0; point < labels.length; point++) {
        if (!this.counts[point]) this.certain[labels[point]]++;
      }
    }
    const counts = this.certain.slice();
    for (let n = 0; n < contested.length; n++) counts[labels[contested[n]]]++;
    return counts;
  }
}
