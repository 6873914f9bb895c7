// The legend, which is also the table of areas, and the plausibility of the sliders.

import { element, group, put, swatch, watcher, write } from "./dom.js";
import { clamp, covers, figure, percent, plausibility, product, wholeOf } from "./numbers.js";

const CHARACTER = 6.6; // screen pixels, on average
const LONGEST_NAME = 22; // characters that are given room
const LONGEST_TABLE = 15; // rows that fit under the sliders

/** @type {Record<string, string>} the heading of the column for what is drawn */
const HEADINGS = { mean: "mean", truth: "labels" };

export class Areas {
  caption = element("p");
  tables = group("uq-tables");
  share = element("span", { class: "uq-plausibility" });
  broken = element("b", { class: "uq-broken" });
  note = element("p", {}, element("b", {}, "Plausibility "), this.share);
  el = group("uq-readout", this.caption, this.tables, this.note, this.broken);
  /** @type {HTMLElement[]} */ rows = [];
  /** @type {HTMLElement[]} */ cells = [];
  /** @type {Int32Array | undefined} a thinned page's first count of points */ baseline;
  width = 0;
  tableChanged = watcher();

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.note.append(" of random samples lie farther from the mean.");
    const resized = new ResizeObserver(() => {
      this.width = this.el.offsetWidth;
      view.redraw();
    });
    resized.observe(this.el);
    view.life.signal.addEventListener("abort", () => resized.disconnect());
  }

  /** @param {number} pixels */
  format(pixels) {
    const { scale, decimals } = this.view.scene.unit;
    return figure(Math.max(pixels, 0) * scale, decimals);
  }

  update() {
    const { view } = this;
    const { scene, facts, edits } = view;
    const heading = HEADINGS[view.layer] ?? "edited";
    if (this.tableChanged(facts, scene.image, heading, this.width)) this.build(heading);
    const { areas, rough, behind } = this.drawn();
    this.el.toggleAttribute("data-behind", Boolean(behind));
    this.cells.forEach((cell, k) => {
      write(cell, (rough ? "≈" : "") + this.format(areas[k]));
      put(this.rows[k], "ariaCurrent", String(view.editable && k === view.brush));
    });

    const rank = view.z[0].length;
    put(this.note, "hidden", !rank);
    if (rank) write(this.share, percent(plausibility(view.distance, rank)));
    const broken = edits.clicks.filter((click) => !view.holds(click)).length;
    const verb = broken === 1 ? "holds" : "hold";
    const words = `${broken} of ${edits.clicks.length} clicks no longer ${verb} (✕).`;
    write(this.broken, broken ? words : "");
  }

  /** The areas of what is drawn. While the sliders are ahead of Python, they are counted here.
   * @returns {{areas: ArrayLike<number>, rough?: boolean, behind?: boolean}} */
  drawn() {
    const { ahead, distance, edits, facts, layer, link, overview, scene, z } = this.view;
    if (layer === "mean") return { areas: facts.predicted };
    if (layer === "truth" && facts.labelled) return { areas: facts.labelled };
    if (!ahead) return { areas: edits.areas };
    const rough = overview.step > 1 || distance > overview.radius;
    if (link.live && (rough || !covers(overview.box, wholeOf(scene.shape)))) {
      return { areas: edits.areas, behind: true };
    }
    // A thinned page cannot count, so it scales the change from Python's exact areas.
    if (overview.step > 1 && !this.baseline) {
      overview.moveTo(edits.z);
      this.baseline = overview.count();
    }
    overview.moveTo(z);
    const [counts, { baseline }] = [overview.count(), this];
    if (!baseline) return { areas: counts, rough };
    const weight = product(scene.shape) / overview.size;
    const areas = edits.areas.map((area, k) => area + weight * (counts[k] - baseline[k]));
    return { areas, rough };
  }

  /** As many tables side by side as fit. @param {string} heading */
  build(heading) {
    const { view } = this;
    const { scene, facts } = view;
    view.el.toggleAttribute("data-many", scene.names.length > LONGEST_TABLE);
    const what = ["Length", "Area", "Volume"][scene.ndim - 1];
    this.caption.replaceChildren(
      element("b", {}, `${what} in ${scene.unit.name}${scene.ndim === 3 ? ", all slices" : ""}.`),
      ` The range is for the unedited prediction, and ${facts.basis}.`,
    );
    this.cells = scene.names.map(() => element("td", { class: "uq-area" }));
    this.rows = scene.names.map((name, k) => {
      const span = facts.ranges?.[k].map((end) => this.format(end)).join("–") ?? "";
      const row = element(
        "tr",
        {},
        element("th", { scope: "row", title: name }, swatch(scene.colors[k]), name),
        this.cells[k],
        element("td", { class: "uq-predicted" }, this.format(facts.predicted[k])),
        element("td", { class: "uq-range" }, span),
      );
      row.onclick = () => {
        view.brush = k;
        view.redraw();
      };
      return row;
    });

    // The widths do not depend on the ranges, which may come later.
    const digits = this.format(1.5 * Math.max(...facts.predicted)).length;
    const longest = Math.min(Math.max(...scene.names.map((name) => name.length)), LONGEST_NAME);
    const widths = [
      Math.max(digits + 1.5, 6),
      Math.max(digits + 1, 8.5),
      Math.max(1.9 * digits + 1, 9.5),
    ];
    const needed = CHARACTER * widths.reduce((sum, width) => sum + width, longest + 3);
    const count = Math.max(
      Math.min(Math.floor(this.width / needed), Math.ceil(this.rows.length / 4)),
      1,
    );
    const stretch = clamp(this.width / count / needed, 1, 1.3);
    const each = Math.ceil(this.rows.length / count);
    const tables = Array.from({ length: Math.ceil(this.rows.length / each) }, (_, n) => {
      const titles = [heading, "predicted", `${facts.level} range`].map((title, column) => {
        const cell = element("th", { scope: "col" }, title);
        cell.style.width = `${stretch * CHARACTER * widths[column]}px`;
        return cell;
      });
      const head = element("thead", {}, element("tr", {}, element("td"), ...titles));
      const body = element("tbody", {}, ...this.rows.slice(n * each, (n + 1) * each));
      return element("table", {}, head, body);
    });
    this.tables.replaceChildren(...tables);
  }
}
