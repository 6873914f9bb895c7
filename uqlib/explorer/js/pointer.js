// The mouse, a pen or a finger on the picture.

const DRAG = 4; // screen pixels; a shorter drag is a click

/** @param {View} view @param {HTMLElement} stage @param {Part} tip */
export function watchPointer(view, stage, tip) {
  /** @type {{x: number, y: number} | undefined} */
  let drag;
  let clicked = false;
  /** @type {(event: MouseEvent) => [number, number]} */
  const place = ({ clientX, clientY }) => {
    const { left, top } = stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  const end = () => {
    drag = view.corner = undefined;
    view.panning = false;
    view.redraw();
  };
  const leave = () => {
    view.cursor = undefined;
    end();
  };

  stage.onpointerdown = (event) => {
    if (event.button) return;
    const [x, y] = place(event);
    stage.setPointerCapture(event.pointerId);
    drag = { x, y };
    view.cursor = view.camera.pixelAt(x, y);
    view.corner = undefined;
    if (event.shiftKey || view.armed) view.startBox(view.cursor);
  };
  stage.onmousedown = (event) => {
    if (!event.shiftKey) return;
    event.preventDefault(); // or the notebook would select cells
    event.stopPropagation();
  };
  stage.onpointermove = (event) => {
    const [x, y] = place(event);
    if (drag && (view.panning || Math.hypot(x - drag.x, y - drag.y) > DRAG)) {
      if (!view.corner) view.camera.pan(x - drag.x, y - drag.y);
      drag = { x, y };
      view.panning = true;
      view.redraw();
    }
    view.cursor = view.camera.pixelAt(x, y);
    tip.update();
  };
  stage.onpointerup = () => {
    clicked = Boolean(drag) && !view.panning && !view.corner;
    if (view.panning) view.finishBox();
    end();
  };
  stage.onclick = (event) => {
    view.cursor = view.camera.pixelAt(...place(event));
    if (clicked && event.detail < 2) view.click(); // a double click is one click
  };
  stage.onpointerleave = stage.onpointercancel = stage.onblur = leave;

  const wheel = (/** @type {WheelEvent} */ event) => {
    const { camera } = view;
    const turn = (event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1);
    if (!event.shiftKey && turn > 0 && camera.zoom === 1) return; // the page scrolls on
    if (event.shiftKey) camera.index += Math.sign(turn);
    else camera.magnify(Math.exp(-turn / (event.ctrlKey ? 100 : 350)), ...place(event));
    event.preventDefault();
    view.redraw();
  };
  stage.addEventListener("wheel", wheel, { passive: false });
}
