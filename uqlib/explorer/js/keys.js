// The keyboard, and which keys are left to Jupyter.

import { answer, CLASS_KEYS } from "./audit.js";
import { LARGEST_PIXEL } from "./camera.js";
import { clamp } from "./numbers.js";

/** @typedef {Record<string, (() => void) | undefined>} Actions */

/** Keys that need the picture to have the focus.
 * @param {View} view @param {boolean} shift @returns {Actions} */
function pictureKeys(view, shift) {
  const { camera } = view;
  const middle = view.audit?.pixel ?? camera.pixelAt(camera.width / 2, camera.height / 2);
  const cursor = camera.nearest(view.cursor ?? middle);
  /** @type {(n: number, sign: number) => void} */
  const walk = (n, sign) => {
    const axis = camera.axes[n];
    const stride = Math.ceil((shift ? 40 : 1) / camera.scale(axis));
    cursor[axis] = clamp(cursor[axis] + sign * stride, 0, camera.shape[axis] - 1);
    const at = camera.toScreen(axis, cursor[axis] + 0.5);
    const back = clamp(at, LARGEST_PIXEL, camera.room(axis) - LARGEST_PIXEL) - at;
    camera.pan(n * back, (1 - n) * back);
    view.cursor = cursor;
  };
  const mark = (/** @type {() => void} */ otherwise) => {
    view.cursor = cursor;
    if (view.corner) view.finishBox();
    else otherwise();
  };
  return {
    arrowup: () => walk(0, -1),
    arrowdown: () => walk(0, 1),
    arrowleft: () => walk(1, -1),
    arrowright: () => walk(1, 1),
    pageup: () => camera.index--,
    pagedown: () => camera.index++,
    "+": () => camera.magnify(2, ...camera.place(cursor)),
    "=": () => camera.magnify(2, ...camera.place(cursor)),
    "-": () => camera.magnify(1 / 2, ...camera.place(cursor)),
    f: () => camera.fit(),
    enter: () => mark(() => view.click()),
    b: () => mark(() => view.startBox(cursor)),
    escape: () => {
      view.corner = undefined;
      view.armed = false;
    },
  };
}

/** Keys that work anywhere in the explorer, but for its text fields and menus.
 * @param {View} view @param {KeyboardEvent} event @returns {Actions} */
function explorerKeys(view, { shiftKey, repeat }) {
  const classes = view.scene.names.slice(0, view.audit ? CLASS_KEYS.length : 10);
  /** @type {(act: (label: number) => void) => Actions} */
  const byClass = (act) => Object.fromEntries(classes.map((_, k) => [CLASS_KEYS[k], () => act(k)]));
  if (view.audit) {
    // A key that is held down would answer questions unseen.
    const give = (/** @type {number | null} */ label) => repeat || answer(view, label);
    return { ...byClass(give), "?": () => give(null), backspace: () => repeat || view.ask("undo") };
  }
  const looking = { u: () => view.visitDoubt(shiftKey ? -1 : 1) };
  if (!view.editable) return looking;
  const editing = byClass((label) => {
    view.brush = label;
  });
  const reviewing = {
    n: () => view.select(view.wanted + 1),
    p: () => view.select(view.wanted - 1),
    d: () => repeat || view.finish(),
  };
  return { ...looking, ...editing, ...(view.album.entries.length > 1 ? reviewing : {}) };
}

/** @param {View} view @param {HTMLElement} stage */
export function watchKeys(view, stage) {
  /** @type {(event: KeyboardEvent) => (() => void) | undefined} */
  const actionOf = (event) => {
    const [key, target] = [event.key?.toLowerCase(), /** @type {Element} */ (event.target)];
    if (target.matches("input[type=text]") || event.altKey) return undefined;
    if (event.ctrlKey || event.metaKey) {
      const kind = key === "y" || event.shiftKey ? "redo" : "undo";
      return ["z", "y"].includes(key) ? () => view.ask(kind) : undefined;
    }
    if (target.matches("select") || (key === "enter" && event.shiftKey)) return undefined;
    const own = target === stage ? pictureKeys(view, event.shiftKey) : {};
    return explorerKeys(view, event)[key] ?? own[key];
  };

  const listener = (/** @type {KeyboardEvent} */ event) => {
    if (!(event.target instanceof Element && view.el.contains(event.target))) return;
    const action = actionOf(event);
    // Jupyter keeps Shift+Enter, Ctrl+S and their like, but not its bare keys, such as D D.
    const running = event.key === "Enter" && (event.shiftKey || event.altKey);
    const typing = event.target.matches("input[type=text]") && !["s", "Enter"].includes(event.key);
    const jupyters = running || ((event.ctrlKey || event.metaKey) && !typing);
    // Its shortcuts match `:focus`, so the mark is heeded only on the focused element itself.
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !jupyters);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
    view.redraw();
  };
  // On the way down from the window, so as to come before Jupyter.
  addEventListener("keydown", listener, { capture: true, signal: view.life.signal });
}
