// The pixel under the cursor: what is drawn there, and the model's probabilities.

import { element, swatch } from "./dom.js";

export class Tip {
  el = element("div", { class: "uq-tip", role: "status", hidden: "" });
  /** @type {{key: string, edits: Edits, about: Partial<About>} | undefined} */ answer;

  /** @param {View} view */
  constructor(view) {
    this.view = view;
  }

  /** Python's word on a pixel, which is asked for if it is missing or older than the edits.
   * @param {Pixel} pixel @returns {Partial<About>} */
  exactly(pixel) {
    const { view, answer } = this;
    const [key, { edits }] = [`${view.scene.image} ${pixel}`, view];
    const known = answer?.key === key;
    if (known && answer.edits === edits) return answer.about;
    if (view.link.live && !view.link.asking("pixel") && !view.switching) {
      view.ask("pixel", { pixel }).then((reply) => {
        this.answer = { key, edits, about: reply.about ?? {} };
        this.update();
      });
    }
    return known ? { classes: answer.about.classes, percents: answer.about.percents } : {};
  }

  update() {
    const { view, el } = this;
    const { camera, cursor, scene } = view;
    if (cursor) cursor[camera.axis] = camera.index;
    const patch = cursor && !view.panning && !view.audit ? view.patchAt(cursor) : undefined;
    el.hidden = !patch;
    if (!cursor || !patch) return;
    const [own, { classes, percents, ...labels }] = [patch.about(cursor), this.exactly(cursor)];
    // In a thinned patch the point may be a neighbour, so Python's labels are the ones to name.
    const about = patch.step > 1 && !view.ahead ? { ...own, ...labels } : own;

    /** @type {(label: number, text: string) => HTMLElement} */
    const line = (label, text) => {
      const name = scene.names[label] ?? "no label";
      return element("div", {}, swatch(scene.colors[label]), name, element("span", {}, text));
    };
    const shown = { mean: [about.mean], truth: about.truth, image: [] };
    const drawn = shown[/** @type {"mean"} */ (view.layer)] ?? [about.label];
    const votes = (/** @type {number} */ label) => drawn.filter((one) => one === label).length;
    const names = [...new Set(drawn)].map((label) =>
      line(label, drawn.length > 1 ? `${votes(label)} of ${drawn.length}` : ""),
    );
    const shares = percents ?? own.percents;
    const chances = (classes ?? own.classes).flatMap((label, n) =>
      shares[n] ? [line(label, `${shares[n]}%`)] : [],
    );
    el.replaceChildren(
      element("small", {}, `(${cursor.slice(-scene.ndim).join(", ")})`),
      element("b", {}, ...names),
      ...(chances.length ? [element("small", {}, "the model's probabilities"), ...chances] : []),
    );
    const [x, y] = camera.place(cursor);
    const [right, low] = [x > camera.width / 2, y > camera.height / 2];
    el.style.translate = `calc(${x}px + ${right ? "-100% - 14px" : "14px"})
      calc(${y}px + ${low ? "-100% - 14px" : "14px"})`;
  }
}
