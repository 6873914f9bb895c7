// The rows of controls. Those that need Python are left out of an exported page.

import { button, element, group, labelled, offer, put, range, watcher, write } from "./dom.js";

/** @typedef {Part & {el: HTMLElement}} Bar */

/** A menu that acts on its value.
 * @param {View} view @param {(value: string) => void} action */
function menu(view, action) {
  const made = element("select");
  made.onchange = () => {
    action(made.value);
    view.redraw();
  };
  return made;
}

/** Above the picture: what is shown, and how closely. @param {View} view @returns {Bar} */
export function toolBar(view) {
  /** @type {(text: string, title: string, action: () => void) => HTMLButtonElement} */
  const tool = (text, title, action) =>
    button(text, title, () => {
      action();
      view.redraw();
    });
  const layer = menu(view, (value) => {
    view.layer = value;
  });
  layer.ariaLabel = "show";
  const region = tool("Region", "Drag a box for sliders of its own (Shift+drag, or B)", () => {
    view.armed = !view.armed;
  });
  const doubt = tool("Doubt", "Go to the next place of greatest doubt (U)", () =>
    view.visitDoubt(1),
  );
  const zoom = element("span", { class: "uq-zoom" });
  const el = group(
    "uq-bar uq-tools",
    ...(view.audit ? [] : [layer, region, doubt]),
    zoom,
    tool("−", "Zoom out", () => view.camera.magnify(1 / 2)),
    tool("+", "Zoom in", () => view.camera.magnify(2)),
    tool("Fit", "Show the whole image (F)", () => view.camera.fit()),
    tool("⤢", "Full screen", () =>
      document.fullscreenElement ? document.exitFullscreen() : view.el.requestFullscreen(),
    ),
  );
  const layersChanged = watcher();
  const update = () => {
    const { camera, overview } = view;
    const [truth, image] = [overview.truth.length > 0, overview.image.length > 0];
    if (layersChanged(truth, image)) {
      const layers = [
        ["edited", "segmentation"],
        ["changes", "changes from the mean"],
        ["mean", "mean prediction"],
        ...(truth ? [["truth", "labels"]] : []),
        ...(image ? [["image", "image"]] : []),
      ];
      offer(layer, layers);
      if (!layers.some(([value]) => value === view.layer)) {
        view.layer = "edited";
        view.redraw();
      }
    }
    put(layer, "value", view.layer);
    put(region, "hidden", !view.editable || !view.z[0].length);
    put(region, "ariaPressed", String(view.armed));
    put(doubt, "disabled", view.facts.doubts?.length === 0);
    write(zoom, `${Number(camera.scale(camera.axes[1]).toPrecision(2))}×`);
  };
  return { el, update };
}

/** Below the picture: the opacity, and a volume's slice. @param {View} view @returns {Bar} */
export function sliceBar(view) {
  const [opacity, slice, index] = [range(0, 1, 0.05), range(0, 0, 1), element("output")];
  opacity.oninput = () => {
    view.opacity = opacity.valueAsNumber;
    view.redraw();
  };
  slice.oninput = () => {
    view.camera.index = slice.valueAsNumber;
    view.redraw();
  };
  const axis = menu(view, (value) => {
    view.camera.axis = Number(value);
  });
  offer(
    axis,
    [0, 1, 2].map((n) => [n, n]),
  );
  const fading = labelled("opacity", opacity);
  const volume = [labelled("axis", axis), labelled("slice", slice, index)];
  const update = () => {
    const { camera } = view;
    put(fading, "hidden", Boolean(view.audit) || !view.overview.image.length);
    for (const control of volume) put(control, "hidden", view.scene.ndim < 3);
    put(opacity, "valueAsNumber", view.opacity);
    put(axis, "selectedIndex", camera.axis);
    put(slice, "max", String(camera.shape[camera.axis] - 1));
    put(slice, "valueAsNumber", camera.index);
    write(index, String(camera.index));
  };
  return { el: group("uq-bar", fading, ...volume), update };
}

/** Above the sliders: which they are, and moving all at once. @param {View} view @returns {Bar} */
export function factorBar(view) {
  const rotation = menu(view, (name) => view.ask("rotate", { name }));
  const cluster = menu(view, (id) => view.visitCluster(Number(id)));
  const [heat, degrees] = [range(0.1, 3, 0.1), element("output")];
  heat.oninput = () => write(degrees, heat.valueAsNumber.toFixed(1));
  heat.onchange = () => view.ask("temperature", { value: heat.valueAsNumber });
  const sample = button("Random sample", "Draw all sliders at random", () => view.ask("sample"));
  const drawing = [labelled("rotation", rotation), sample, labelled("temperature", heat, degrees)];
  const [clusters, advice] = [labelled("cluster", cluster), element("p", { class: "uq-advice" })];
  const [editsChanged, guideChanged] = [watcher(), watcher()];
  const update = () => {
    const { edits, guide, link, scene } = view;
    const pending = link.asking("rotate", "temperature");
    if (editsChanged(edits, pending) && !pending) {
      offer(
        rotation,
        edits.rotations.map((name) => [name, name]),
      );
      rotation.value = edits.rotation;
      heat.valueAsNumber = edits.temperature;
      write(degrees, edits.temperature.toFixed(1));
      for (const control of drawing) control.hidden = !view.editable || !edits.z[0].length;
    }
    if (guideChanged(guide)) {
      const cells = scene.ndim === 3 ? "voxels" : "pixels";
      const each = (guide.clusters ?? []).map(({ id, size }) => [id, `${id}: ${size} ${cells}`]);
      offer(cluster, [[0, each.length ? `all ${each.length}` : "none significant"], ...each]);
      clusters.hidden = !guide.clusters;
    }
    put(cluster, "value", String(view.cluster));
    write(advice, guide.clusters?.find(({ id }) => id === view.cluster)?.advice ?? "");
  };
  return { el: group("uq-bar uq-factors", ...drawing, clusters, advice), update };
}

/** A field for a path, on which Enter acts, and a function that shows Python's suggestion in it.
 * @param {string} name @param {() => void} action */
export function pathField(name, action) {
  const field = element("input", { type: "text", spellcheck: "false", "aria-label": name });
  field.onkeydown = ({ key, shiftKey, ctrlKey, isComposing }) => {
    if (key === "Enter" && !shiftKey && !ctrlKey && !isComposing) action();
  };
  const changed = watcher();
  const suggest = (/** @type {string} */ path) => {
    if (changed(path)) field.value = path;
  };
  return { field, suggest };
}

/** At the top, where it is always on screen: editing and saving.
 * @param {View} view @returns {Bar} */
export function editBar(view) {
  if (!view.link.live) {
    const el = element("b", { class: "uq-title" }, view.model.get("title"));
    el.hidden = !el.textContent;
    return { el, update() {} };
  }
  const reset = button("Reset", "Remove the edits and the zoom", () => view.reset());
  const brush = menu(view, (label) => {
    view.brush = Number(label);
  });
  const undo = button("Undo", "Ctrl+Z", () => view.ask("undo"));
  const redo = button("Redo", "Ctrl+Shift+Z", () => view.ask("redo"));
  const keep = () => view.ask("save", { name: field.value });
  const { field, suggest } = pathField("file", keep);
  const formats =
    ".npz for the edits, .png or .nii.gz for the mask, .html for a page, .csv for areas";
  const save = button("Save", view.audit ? "Save the answers" : formats, keep);
  const load = button("Load", "Bring back saved edits", () =>
    view.ask("load", { name: field.value }),
  );
  const unsaved = element("span", { class: "uq-unsaved" });
  const editing = view.audit ? [undo] : [labelled("click to set", brush), undo, redo, reset];
  const files = [unsaved, labelled("file", field), save, ...(view.audit ? [] : [load])];
  const namesChanged = watcher();
  const update = () => {
    const { album, audit, edits, scene } = view;
    if (namesChanged(scene.names.join())) offer(brush, [...scene.names.entries()]);
    put(brush, "selectedIndex", view.brush);
    put(undo, "disabled", !(audit ? audit.answered : edits.undo));
    put(redo, "disabled", !edits.redo);
    write(unsaved, album.unsaved ? "● unsaved" : "");
    suggest(album.file);
  };
  return { el: group("uq-bar", ...editing, group("uq-bar uq-files", ...files)), update };
}

/** At the bottom: Python's last word, or else the keys. @param {View} view @returns {Bar} */
export function messageBar(view) {
  const text = element("span", { class: "uq-message", role: "status" });
  const hint = element("span", { class: "uq-hint" });
  const replace = button("Replace", "Replace what is there", () => {
    const { kind, ...request } = view.model.get("message").replace;
    view.ask(kind, { ...request, replace: true });
  });
  const update = () => {
    /** @type {Message} */
    const message = view.model.get("message");
    write(text, message.text ?? "");
    text.toggleAttribute("data-error", Boolean(message.error));
    put(replace, "hidden", !message.replace);
    const keys = ["Wheel zooms, drag pans", view.scene.ndim === 3 && "Shift+wheel slices"];
    if (!view.audit) keys.push("U next doubt");
    if (view.editable) keys.push("0–9 class");
    if (view.editable && view.album.entries.length > 1) keys.push("N next", "P previous", "D done");
    write(hint, message.text ? "" : keys.filter(Boolean).join(" · "));
  };
  const el = group("uq-bar uq-foot", text, replace, hint);
  if (!view.link.live) el.append(button("Reset", "Back to how it was saved", () => view.reset()));
  return { el, update };
}
