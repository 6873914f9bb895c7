// From a patch's labels to the colours of the screen's pixels.

/** @import { Camera } from "./camera.js" */
/** @import { Patch } from "./patch.js" */

const TINT = 0.4; // of white in what is lit up, since dark colours would not stand out

/** Red, green and blue of each class, and then black for a pixel without a label.
 * @type {(colors: string[]) => Uint8Array} */
const paletteOf = (colors) =>
  Uint8Array.from(
    [...colors, "#000000"].flatMap((hex) =>
      [1, 3, 5].map((n) => Number.parseInt(hex.slice(n, n + 2), 16)),
    ),
  );

/**
 * Colour the visible points of a patch, at most one for each pixel of the display. Where several
 * share one, the rarest class is shown, so that thin things survive.
 * @param {Patch} patch @param {Camera} camera
 * @param {{layer: string, opacity: number, areas: number[],
 *   lit?: {labels: Uint16Array, strength: Uint8Array}}} look
 */
export function colour(patch, camera, { layer, opacity, areas, lit }) {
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
  const { image, mean, size, strides } = patch;
  const palette = paletteOf(patch.scene.colors);
  const layers = { mean, truth: patch.truth };
  const labels = lit?.labels ?? layers[/** @type {"mean"} */ (layer)] ?? patch.labels;
  const raters = labels.length / size; // several are shown by their average colour
  const strength = lit?.strength;
  const [rowStride, columnStride] = [strides[down], strides[across]];
  const origin = patch.cell(camera.axis, camera.index) * strides[camera.axis];
  const solid = layer === "image" ? 0 : image.length ? Math.round(256 * opacity) : 256;
  const onlyChanges = layer === "changes";
  const dim = lit ? 2 : onlyChanges ? 1 : 0; // how often the image's brightness is halved
  const band = image.length > size ? size : 0; // from one band of the image to the next

  for (let row = top, n = 0; row < bottom; row += skip) {
    for (let column = left; column < right; column += skip, n++) {
      let point = origin + row * rowStride + column * columnStride;
      for (let r = row; skip > 1 && solid && r < row + skip && r < bottom; r++) {
        for (let c = column; c < column + skip && c < right; c++) {
          const other = origin + r * rowStride + c * columnStride;
          if (labels[other] !== labels[point] && areas[labels[other]] < areas[labels[point]]) {
            point = other;
          }
        }
      }
      if (strength?.[point]) {
        for (let k = 0; k < 3; k++) {
          const tint = TINT * 255 + (1 - TINT) * palette[3 * labels[point] + k];
          picture.data[4 * n + k] = (tint * strength[point]) / 255;
        }
        picture.data[4 * n + 3] = 255;
        continue;
      }
      let alpha = solid;
      if (strength) alpha = 0;
      else if (onlyChanges) alpha = labels[point] === mean[point] ? 0 : 256;
      const rest = image.length ? (256 - alpha) >> dim : 0;
      let red = rest && image[point] * rest;
      let green = rest && image[point + band] * rest;
      let blue = rest && image[point + 2 * band] * rest;
      for (let rater = 0, share = alpha / raters; alpha && rater < raters; rater++) {
        const from = 3 * labels[rater * size + point];
        red += palette[from] * share;
        green += palette[from + 1] * share;
        blue += palette[from + 2] * share;
      }
      out[n] = 0xff000000 | ((blue >> 8) << 16) | ((green >> 8) << 8) | (red >> 8);
    }
  }
  const box = patch.box.map(([start], axis) => {
    const [first, count] = axis === down ? [top, height] : [left, width];
    return [start + first * patch.step, start + (first + count * skip) * patch.step];
  });
  return { picture, box };
}
