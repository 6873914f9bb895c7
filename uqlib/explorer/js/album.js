// The list of images: how wrong each is expected to be, and which are edited, saved or done.

import { pathField } from "./bars.js";
import { button, element, group, put, watcher, write } from "./dom.js";

export class AlbumList {
  progress = element("b");
  list = element("ol", { "aria-label": "images" });
  albumChanged = watcher();
  wantedChanged = watcher();

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    const saveAll = () => view.ask("save_all", { name: this.folder.field.value });
    this.folder = pathField("folder", saveAll);
    this.rows = view.album.entries.map((entry, index) => this.row(entry, index));
    const done = button("Done", "Mark this image as done, and open the next (D)", () =>
      view.finish(),
    );
    const save = button("Save all", "Write all masks, edits and areas to this folder", saveAll);
    this.el = group(
      "uq-album",
      group("uq-bar", this.progress, done),
      element("small", {}, "expected error"),
      this.list,
      group("uq-bar", this.folder.field, save),
    );
  }

  /** @param {Entry} entry @param {number} index */
  row({ name }, index) {
    const { view } = this;
    const done = element("input", { type: "checkbox", "aria-label": `${name} is done` });
    done.onchange = () => view.ask("done", { index, done: done.checked });
    const open = button(name, name, () => view.select(index));
    open.ariaLabel = name;
    done.tabIndex = open.tabIndex = -1; // N, P and D reach them without a thousand tabs
    const mark = element("span", { class: "uq-mark" });
    const error = element("span", { class: "uq-error" });
    const item = element("li", {}, done, open, mark, error);
    this.list.append(item);
    return { item, done, open, mark, error };
  }

  update() {
    const { view, list, rows } = this;
    const { entries, folder } = view.album;
    this.folder.suggest(folder);
    if (this.albumChanged(entries)) {
      write(
        this.progress,
        `${entries.filter(({ done }) => done).length} of ${entries.length} done`,
      );
      entries.forEach(({ done, edited, unsaved, error }, index) => {
        const row = rows[index];
        put(row.done, "checked", done);
        write(row.mark, unsaved ? "●" : edited ? "✎" : "");
        put(row.mark, "title", unsaved ? "unsaved" : edited ? "edited and saved" : "");
        write(row.error, error?.toFixed(2) ?? "");
        row.error.style.setProperty("--uq-share", `${100 * (error ?? 0)}%`);
      });
    }
    if (this.wantedChanged(view.wanted)) {
      rows.forEach(({ item, done, open }, index) => {
        put(item, "ariaCurrent", String(index === view.wanted));
        for (const control of [done, open])
          put(control, "tabIndex", index === view.wanted ? 0 : -1);
      });
      const { offsetTop: top, offsetHeight: height } = rows[view.wanted].item;
      list.scrollTop = Math.min(Math.max(list.scrollTop, top + height - list.clientHeight), top);
    }
  }
}
