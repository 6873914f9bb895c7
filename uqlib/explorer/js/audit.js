// An audit's question, its answers, and the totals so far. Python sends no prediction here.

import { button, element, group, swatch, watcher, write } from "./dom.js";
import { figure, percent } from "./numbers.js";

export const CLASS_KEYS = "0123456789abcdeghijklmnopqrstuvwxyz"; // F stays the key that fits

/** Only a question that is on screen can be answered.
 * @param {View} view @param {number | null} label */
export function answer(view, label) {
  const { audit } = view;
  if (!audit || view.switching || view.link.asking("undo")) return;
  if (audit !== view.model.get("quiz") || !view.patchAt(audit.pixel)) return;
  view.ask("answer", { label, answered: audit.answered });
}

export class AuditPanel {
  heading = element("p", { class: "uq-question" });
  caption = element("p");
  totals = element("tbody");
  accuracy = element("p", { class: "uq-accuracy" });
  auditChanged = watcher();

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    const { names, colors } = view.scene;
    const choices = [...names, "cannot tell"].map((name, k) => {
      const label = k < names.length ? k : null;
      const choice = button(name, name, () => answer(view, label));
      const key = label === null ? "?" : CLASS_KEYS[k]?.toUpperCase();
      if (label !== null) choice.prepend(swatch(colors[k]));
      if (key) choice.prepend(element("kbd", {}, key));
      return choice;
    });
    const titles = ["mapped", "estimate", "range", ""].map((title) =>
      element("th", { scope: "col" }, title),
    );
    const head = element("thead", {}, element("tr", {}, element("td"), ...titles));
    this.el = group(
      "uq-audit",
      this.heading,
      group("uq-choices", ...choices),
      this.accuracy,
      this.caption,
      element("table", {}, head, this.totals),
    );
  }

  update() {
    const { view } = this;
    const { audit, scene } = view;
    if (!audit || !this.auditChanged(audit)) return;
    view.cursor = undefined;
    view.aim = () => view.camera.visit(audit.pixel);
    const cell = scene.ndim === 3 ? "voxel" : "pixel";
    write(this.heading, `Question ${audit.answered + 1}: what is the marked ${cell}?`);
    write(this.caption, audit.caption);
    const [accuracy, low, high] = (audit.accuracy ?? []).map(percent);
    write(this.accuracy, accuracy ? `Accuracy ${accuracy}, from ${low} to ${high}.` : "");
    const largest = Math.max(...audit.areas.map(({ mapped }) => mapped));
    const decimals = Math.max(3 - Math.floor(Math.log10(largest)), 0);
    this.totals.replaceChildren(...audit.areas.map((total, k) => this.row(total, k, decimals)));
  }

  /** The bar is the range, on an axis up to twice the mapped area. @param {Total} total
   * @param {number} k @param {number} decimals */
  row({ name, mapped, estimate, low, high }, k, decimals) {
    const [bar, known] = [element("td", { class: "uq-interval" }), estimate !== null];
    const top = Math.max(2 * mapped, 1.2 * estimate) || 1;
    for (const [end, value] of Object.entries(known ? { low, high, mapped } : {})) {
      bar.style.setProperty(`--uq-${end}`, `${Math.min((100 * value) / top, 100)}%`);
    }
    const span = known ? [low, high].map((end) => figure(end, decimals)).join("–") : "";
    return element(
      "tr",
      {},
      element("th", { scope: "row", title: name }, swatch(this.view.scene.colors[k]), name),
      element("td", {}, figure(mapped, decimals)),
      element("td", { class: "uq-area" }, known ? figure(estimate, decimals) : ""),
      element("td", { class: "uq-range" }, span),
      bar,
    );
  }
}
