import { moved, placed, resized, turned } from "./label.js";
import { View } from "./view.js";

const element = (id) => document.getElementById(id);
const canvas = element("canvas");

async function call(path, method = "GET", body = undefined) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), keepalive: method === "PUT" });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const { images, can_fit: canFit, ...mesh } = await call("/images");
const view = new View(canvas, mesh);
const pivot = mesh.pivot_mm;
// `by` says who made the pose on screen: "model", "adjusted", "nobody" for a mere start, or null if it is as saved.
let [index, label, by, opened, isUnsaved] = [0, null, null, null, false];

// Keys may come faster than the server answers, so actions run one after another.
let queue = Promise.resolve();
function act(action) {
  queue = queue.then(action).catch((error) => (element("problem").textContent = error.message));
  queue = queue.then(show);
}

function show() {
  const { file, state, labelled_by: savedBy } = images[index];
  const nDone = images.filter((image) => image.state !== "open").length;
  const open = by === "model" ? "The model's pose, not yet accepted" : "Move the model into place";
  element("file").textContent = file;
  element("state").textContent = { open, skipped: "Skipped", done: `Saved${savedBy ? ` (${savedBy})` : ""}` }[state];
  element("count").textContent = `Image ${index + 1} of ${images.length}; ${images.length - nDone} to do`;
  Object.assign(element("progress"), { max: images.length, value: nDone });
  view.draw(label);
}

async function open(wanted) {
  if (isUnsaved) await save();
  [index, view.picture, element("problem").textContent] = [(wanted + images.length) % images.length, null, ""];
  const picture = Object.assign(new Image(), { src: `/images/${index}/picture` });
  const [image] = await Promise.all([call(`/images/${index}`), picture.decode().catch(() => {})]);
  // Without a fit, the last image's pose is often near, as in the frames of a video.
  const isAsLast = label && String(view.sizePx) === String(image.size_px);
  label = image.label ?? (isAsLast ? label : startIn(image.size_px));
  by = image.is_saved ? null : image.label ? "model" : "nobody";
  opened = { label, by: by ?? (["model", "adjusted"].includes(image.labelled_by) ? image.labelled_by : null) };
  Object.assign(view, { picture, sizePx: image.size_px, isWhole: !image.label });
  view.aim(label);
}

function startIn(sizePx) {
  const rotation = [0, 1, 2].map((i) => [0, 1, 2].map((j) => Number(i === j)));
  const start = { rotation, eye_px: [0, 0], px_per_mm: Math.min(...sizePx) / 4 / view.radiusMm };
  return placed(start, pivot, [sizePx[0] / 2, sizePx[1] / 2]);
}

async function save(change = { label, labelled_by: by }) {
  images[index] = await call(`/images/${index}`, "PUT", change);
  [isUnsaved, element("problem").textContent] = [false, ""];
}

async function saveAndGoOn(change) {
  await save(change);
  const after = images.findIndex((image, i) => i > index && image.state === "open");
  const next = after >= 0 ? after : images.findIndex((image) => image.state === "open");
  if (next >= 0 || index + 1 < images.length) await open(next >= 0 ? next : index + 1);
}

let saveTimer;
function adjust(change) {
  act(() => {
    if (!view.picture) return;
    [label, by, isUnsaved] = [change(label), "adjusted", true];
    clearTimeout(saveTimer);
    saveTimer = setTimeout(() => act(() => isUnsaved && save()), 250);
  });
}

const ACTIONS = {
  accept() {
    if (!view.picture || by === "nobody") throw new Error("Move the model into place first, or skip this image.");
    return saveAndGoOn();
  },
  skip: () => saveAndGoOn({ label: null }),
  previous: () => open(index - 1),
  next: () => open(index + 1),
  async fit() {
    const found = (await call(`/images/${index}/fit`, "POST", label)).label;
    if (!found) throw new Error("The model finds nothing here.");
    [label, by] = [found, "model"];
    await save();
  },
  async undo() {
    ({ label, by } = opened);
    if (isUnsaved || images[index].state === "done") await save(by === "nobody" ? { label: null } : undefined);
  },
  whole() {
    view.isWhole = !view.isWhole;
    view.aim(label);
  },
  hide: () => (view.showsMesh = !view.showsMesh),
};
const ACTION_KEYS = { enter: "accept", x: "skip", p: "previous", n: "next", f: "fit", u: "undo", z: "whole", h: "hide" };

const shift = (x, y) => (now, size) => moved(now, ...[x, y].map((sign) => (sign * size * view.radiusMm * now.px_per_mm) / 100));
const turn = (axis, sign) => (now, size) => turned(now, pivot, axis, sign * size);
const grow = (sign) => (now, size) => resized(now, pivot, 1.01 ** (sign * size));
const ADJUSTING_KEYS = {
  ...{ arrowleft: shift(-1, 0), arrowright: shift(1, 0), arrowup: shift(0, -1), arrowdown: shift(0, 1) },
  ...{ w: turn(0, -1), s: turn(0, 1), a: turn(1, 1), d: turn(1, -1), q: turn(2, -1), e: turn(2, 1) },
  ...{ "+": grow(1), "=": grow(1), "-": grow(-1), _: grow(-1) },
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || (key === "enter" && event.target.matches("button"))) return;
  if (Object.hasOwn(ADJUSTING_KEYS, key)) adjust((now) => ADJUSTING_KEYS[key](now, event.shiftKey ? 5 : 1));
  else if (!Object.hasOwn(ACTION_KEYS, key)) return;
  else if (!event.repeat || key === "p" || key === "n") act(ACTIONS[ACTION_KEYS[key]]);
  event.preventDefault();
});
for (const button of document.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    act(ACTIONS[button.id]);
    canvas.focus();
  });
}
element("fit").hidden = !canFit;

let dragged = null;
canvas.addEventListener("pointerdown", (event) => {
  dragged = event;
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("lostpointercapture", () => (dragged = null));
canvas.addEventListener("pointermove", (event) => {
  const [dx, dy] = dragged ? [event.clientX - dragged.clientX, event.clientY - dragged.clientY] : [0, 0];
  if (Math.hypot(dx, dy) < (dragged?.type === "pointerdown" ? 3 : 0.5)) return; // a click's tremor is no adjustment
  dragged = event;
  if (event.shiftKey || event.buttons & 2) adjust((now) => turned(turned(now, pivot, 1, -dx / 4), pivot, 0, dy / 4));
  else adjust((now) => moved(now, dx / view.zoom, dy / view.zoom));
});
canvas.addEventListener("dblclick", (event) => {
  adjust((now) => placed(now, pivot, view.pixelAt(event)));
});
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const amount = Math.max(-2, Math.min(2, (event.deltaY || event.deltaX) / 50));
  adjust((now) => (event.shiftKey ? turn(2, 1) : grow(-1))(now, amount));
});
canvas.addEventListener("contextmenu", (event) => event.preventDefault());
addEventListener("resize", show);
addEventListener("pagehide", () => isUnsaved && save());

act(() => open(Math.max(0, images.findIndex((image) => image.state === "open"))));
canvas.focus();
