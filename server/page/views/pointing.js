// Pointing at the picture, with a mouse, a finger, or the arrow keys and Enter: to choose a face, or to draw a region.

import { faceAt } from "../firstpose.js";
import { $ } from "./dom.js";
import { layoutOf, stageFromFrame } from "./stage.js";

const KEY_STEP_SHARE = 0.04;
const LEAST_REGION_PX = 16; // on the stage; less is a click, which leaves the second corner to come
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, lowest, highest) => Math.max(lowest, Math.min(value, highest));

export function pointingView(store) {
  const overlay = $("overlay");
  let cursor = { x: 0.5, y: 0.5 }; // in shares of the stage
  let corner = null; // the first of a region
  let isPressed = false; // a finger that scrolls the page is cancelled, and never released

  const onStage = ({ x, y }) => ({ x: x * overlay.clientWidth, y: y * overlay.clientHeight });

  function inFrame(point) {
    const { x, y } = stageFromFrame(layoutOf(store.state)).inverse().transformPoint(onStage(point));
    return [x, y];
  }

  function moveTo(x, y) {
    cursor = { x: clamp(x, 0, 1), y: clamp(y, 0, 1) };
    Object.assign($("cursor").style, { left: `${100 * cursor.x}%`, top: `${100 * cursor.y}%` });
    $("marquee").hidden = !corner;
    if (!corner) return;
    Object.assign($("marquee").style, {
      left: `${100 * Math.min(corner.x, cursor.x)}%`,
      top: `${100 * Math.min(corner.y, cursor.y)}%`,
      width: `${100 * Math.abs(corner.x - cursor.x)}%`,
      height: `${100 * Math.abs(corner.y - cursor.y)}%`,
    });
  }

  function moveToPointer({ clientX, clientY }) {
    const { left, top, width, height } = overlay.getBoundingClientRect();
    moveTo((clientX - left) / width, (clientY - top) / height);
  }

  function finishRegion({ width, height }) {
    const span = onStage({ x: Math.abs(corner.x - cursor.x), y: Math.abs(corner.y - cursor.y) });
    if (Math.min(span.x, span.y) < LEAST_REGION_PX) return;
    const corners = [corner, cursor].map(inFrame);
    const xs = corners.map(([x]) => Math.round(clamp(x, 0, width)));
    const ys = corners.map(([, y]) => Math.round(clamp(y, 0, height)));
    corner = null;
    $("marquee").hidden = true;
    if (xs[0] === xs[1] || ys[0] === ys[1]) return; // it lay beside the picture
    store.dispatch("regionDrawn", [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]);
  }

  function choose({ width, height }) {
    const { photo, result } = store.state;
    const [x, y] = inFrame(cursor);
    if (photo) {
      const { faces } = photo.result;
      const face = faceAt(faces, [x, y]);
      if (face) store.dispatch("chooseFace", faces.indexOf(face));
    } else if (result && x >= 0 && x < width && y >= 0 && y < height) {
      store.dispatch("follow", [x, y]);
    }
  }

  function press() {
    const layout = layoutOf(store.state);
    if (!layout) return;
    if (!store.state.isDrawingRegion) choose(layout);
    else if (corner) finishRegion(layout);
    else corner = cursor;
  }

  overlay.addEventListener("pointerdown", (event) => {
    moveToPointer(event);
    isPressed = event.button === 0;
    if (!isPressed || !store.state.isDrawingRegion) return;
    corner ??= cursor;
    overlay.setPointerCapture(event.pointerId);
  });
  overlay.addEventListener("pointermove", (event) => {
    if (corner) moveToPointer(event);
  });
  overlay.addEventListener("mousedown", (event) => {
    if (event.detail > 1) isPressed = false; // the second half of a double click, as on Start camera
  });
  overlay.addEventListener("pointerup", (event) => {
    moveToPointer(event);
    if (isPressed) press();
    isPressed = false;
  });

  overlay.addEventListener("keydown", (event) => {
    if (event.key in ARROWS) {
      const [right, down] = ARROWS[event.key];
      moveTo(cursor.x + KEY_STEP_SHARE * right, cursor.y + KEY_STEP_SHARE * down);
    } else if (event.key === "Enter" || event.key === " ") {
      press();
    } else if (event.key === "Escape") {
      if (store.state.isDrawingRegion) store.dispatch("setDrawingRegion", false);
      else store.dispatch("follow", null);
    } else {
      return;
    }
    event.preventDefault();
  });

  store.watch(
    (state) => [state.mode, state.isDrawingRegion],
    ({ mode, isDrawingRegion }) => {
      corner = null;
      $("marquee").hidden = true;
      overlay.tabIndex = mode === "idle" || mode === "calibrating" ? -1 : 0;
      overlay.classList.toggle("drawing", isDrawingRegion);
      if (isDrawingRegion) overlay.focus(); // which also scrolls it into view
    },
  );
}
