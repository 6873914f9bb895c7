// Puts the parts together: as an anywidget, and for an exported page.

import { AlbumList } from "./album.js";
import { Areas } from "./areas.js";
import { AuditPanel } from "./audit.js";
import { editBar, factorBar, messageBar, sliceBar, toolBar } from "./bars.js";
import { group } from "./dom.js";
import { watchKeys } from "./keys.js";
import { watchPointer } from "./pointer.js";
import { Sliders } from "./sliders.js";
import { Stage } from "./stage.js";
import { Tip } from "./tip.js";
import { View } from "./view.js";

/** @param {{model: Model, el: HTMLElement}} context */
export function render({ model, el }) {
  if (!model.get("scene").overview) return undefined; // the explorer has been closed
  const view = new View(model, group("uq-explorer"));
  const [stage, tip] = [new Stage(view), new Tip(view)];
  const [top, tools, slices, foot] = [editBar, toolBar, sliceBar, messageBar].map((bar) =>
    bar(view),
  );
  const album = view.editable && view.album.entries.length > 1 ? [new AlbumList(view)] : [];
  const side = view.audit ? [new AuditPanel(view)] : [factorBar(view), new Sliders(view)];
  const areas = view.audit ? [] : [new Areas(view)];
  /** @type {(parts: {el: HTMLElement}[]) => HTMLElement[]} */
  const elements = (parts) => parts.map((part) => part.el);

  stage.el.append(tip.el);
  const body = group(
    "uq-body",
    group("uq-view", tools.el, stage.el, slices.el),
    group("uq-side", ...elements(side)),
    ...elements(areas),
  );
  view.el.append(top.el, group("uq-middle", ...elements(album), body), foot.el);
  view.el.toggleAttribute("data-live", view.link.live);
  el.append(view.el);
  view.parts = [top, ...album, ...side, slices, foot, stage, tools, tip, ...areas];
  watchPointer(view, stage.el, tip);
  watchKeys(view, stage.el);
  // What is slow and can wait starts once there is a picture.
  view.el.addEventListener("uq-painted", () => view.ask("hello"), { once: true });
  view.redraw();
  return () => view.close();
}

export default { render };
