// Keys and the pointer. The wheel only zooms, so a stray scroll changes no label.
import { clamp, moved, PITCH, placed, resized, ROLL, turned, YAW } from "./label.js";

const ACTION_KEYS = new Map([
  ["enter", "accept"],
  ["x", "skip"],
  ["p", "previous"],
  ["n", "next"],
  ["u", "undo"],
  ["r", "redo"],
  ["m", "add"],
  ["delete", "remove"],
  ["backspace", "remove"],
  ["c", "chooseNext"],
  ["f", "fit"],
  ["v", "flip"],
  ["z", "whole"],
  ["h", "hide"],
]);
const REPEATING = ["previous", "next"];
const DEAD_ZONE_PX = 4; // a click's tremor is no adjustment
const DEGREES_PER_PX = 0.25;

/** Each makes a label from a label and a number of steps. A step is a degree, or a hundredth of the mesh's radius. */
function adjustingKeys(view, pivot) {
  const shift = (x, y) => (label, steps) => {
    const px = (steps * view.radiusPx(label)) / 100;
    return moved(label, x * px, y * px);
  };
  const turn = (axis, sign) => (label, steps) => turned(label, pivot, axis, sign * steps);
  const grow = (sign) => (label, steps) => resized(label, pivot, 1.01 ** (sign * steps));
  return new Map([
    ["arrowleft", shift(-1, 0)],
    ["arrowright", shift(1, 0)],
    ["arrowup", shift(0, -1)],
    ["arrowdown", shift(0, 1)],
    ["w", turn(PITCH, -1)],
    ["s", turn(PITCH, 1)],
    ["a", turn(YAW, 1)],
    ["d", turn(YAW, -1)],
    ["q", turn(ROLL, -1)],
    ["e", turn(ROLL, 1)],
    ["+", grow(1)],
    ["=", grow(1)],
    ["-", grow(-1)],
    ["_", grow(-1)],
  ]);
}

function actionOf(event) {
  const key = event.key.toLowerCase();
  if (!event.ctrlKey && !event.metaKey) return ACTION_KEYS.get(key);
  if (key === "z") return event.shiftKey ? "redo" : "undo";
  return key === "y" ? "redo" : undefined;
}

/** `run` takes an action's name, and `edit` a function that changes the open image. */
export function listenToKeys({ actions, view, pivot, run, edit }) {
  const adjusters = adjustingKeys(view, pivot);
  let gesture = null;
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input[type=search]");
    const isPressingButton = event.key === "Enter" && event.target.matches("button");
    if (event.altKey || isTyping || isPressingButton) return;
    const adjuster = event.ctrlKey || event.metaKey ? undefined : adjusters.get(event.key.toLowerCase());
    const action = actionOf(event);
    if (!adjuster && !action) return;
    event.preventDefault();
    if (!event.repeat) gesture = {};
    if (adjuster) edit(() => actions.adjust((label) => adjuster(label, event.shiftKey ? 5 : 1), gesture));
    else if (!event.repeat || REPEATING.includes(action)) run(action);
  });
}

export function listenToPointer({ canvas, actions, view, pivot, edit }) {
  let drag = null; // { pixel, isOnHandle, hasBegun }

  function dragged(label, event, from, to) {
    const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    if (drag.isOnHandle) {
      const [x, y] = view.middleOf(label);
      const handle = view.handleOf(label);
      const radians = Math.atan2(to[1] - y, to[0] - x) - Math.atan2(handle[1] - y, handle[0] - x);
      const factor = Math.max(Math.hypot(to[0] - x, to[1] - y), 1) / view.radiusPx(label);
      return resized(turned(label, pivot, ROLL, (radians * 180) / Math.PI), pivot, factor);
    }
    const isRightButton = event.buttons & 2;
    if (!event.shiftKey && !isRightButton) return moved(label, dx, dy);
    const degreesPerPx = DEGREES_PER_PX * view.zoom;
    return turned(turned(label, pivot, YAW, -dx * degreesPerPx), pivot, PITCH, dy * degreesPerPx);
  }

  canvas.addEventListener("pointerdown", (event) =>
    edit(() => {
      if (!actions.label) return;
      const pixel = view.pixelAt(event);
      drag = { pixel, isOnHandle: view.isOnHandle(actions.label, pixel), hasBegun: false };
      if (!drag.isOnHandle) actions.chooseAt(pixel);
      canvas.setPointerCapture(event.pointerId);
    }),
  );
  canvas.addEventListener("pointermove", (event) => {
    const to = view.pixelAt(event);
    actions.pointerPx = to;
    if (!drag) return;
    const from = drag.pixel;
    if (!drag.hasBegun && Math.hypot(to[0] - from[0], to[1] - from[1]) * view.zoom < DEAD_ZONE_PX) return;
    Object.assign(drag, { pixel: to, hasBegun: true });
    edit(() => actions.adjust((label) => dragged(label, event, from, to), drag));
  });
  canvas.addEventListener("lostpointercapture", () => (drag = null));
  addEventListener("keydown", (event) => {
    if (actionOf(event)) drag = null; // it must not carry on into another image
  });
  canvas.addEventListener("pointerleave", () => (actions.pointerPx = null));
  canvas.addEventListener("dblclick", (event) => {
    edit(() => actions.adjust((label) => placed(label, pivot, view.pixelAt(event))));
  });
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (actions.label) edit(() => view.zoomAt(view.pixelAt(event), 1.002 ** -clamp(event.deltaY, -120, 120)));
  });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
}
