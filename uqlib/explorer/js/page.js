// An exported page, in which the explorer runs without Python.

import { render } from "./main.js";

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

/** @param {Record<string, any>} traits */
export async function standalone(traits) {
  const { arrays } = traits.scene.overview;
  for (const name of Object.keys(arrays)) arrays[name] = await unpack(arrays[name]);
  fitFrame();
  const el = /** @type {HTMLElement} */ (document.querySelector("main"));
  el.replaceChildren();
  render({ model: { get: (name) => traits[name] }, el });
}
