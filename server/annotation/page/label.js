// A label is { rotation, eye_px, px_per_mm }: the point X appears at eye_px + px_per_mm * (rotation X).xy.
// For an object that holds at its middle, the pivot, and perspective.js gives the rest.

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export const pixelOf = (label, point) =>
  label.eye_px.map((px, axis) => px + label.px_per_mm * dot(label.rotation[axis], point));

export const moved = (label, dx, dy) => ({ ...label, eye_px: [label.eye_px[0] + dx, label.eye_px[1] + dy] });

/** The label that has `point` at `pixel`. */
export function placed(label, point, pixel) {
  const now = pixelOf(label, point);
  return moved(label, pixel[0] - now[0], pixel[1] - now[1]);
}

export const resized = (label, point, factor) =>
  placed({ ...label, px_per_mm: label.px_per_mm * factor }, point, pixelOf(label, point));

export const [PITCH, YAW, ROLL] = [0, 1, 2]; // turns about the picture's x, y and z axes

/** With `point` staying where it is. */
export function turned(label, point, axis, degrees) {
  const cos = Math.cos((degrees * Math.PI) / 180);
  const sin = Math.sin((degrees * Math.PI) / 180);
  const [i, j] = [(axis + 1) % 3, (axis + 2) % 3];
  const [a, b] = [label.rotation[i], label.rotation[j]];
  const rotation = [...label.rotation];
  rotation[i] = a.map((value, k) => cos * value - sin * b[k]);
  rotation[j] = a.map((value, k) => sin * value + cos * b[k]);
  return placed({ ...label, rotation }, point, pixelOf(label, point));
}

/** The nearest label that training accepts: its pivot in the picture, and neither a speck nor a giant. */
export function within(label, pivot, picture) {
  const [least, most] = picture.size_limits_px_per_mm;
  const sized = resized(label, pivot, clamp(label.px_per_mm, 1.01 * least, 0.99 * most) / label.px_per_mm);
  const inside = pixelOf(label, pivot).map((px, axis) => clamp(px, 1, picture.size_px[axis] - 1));
  return placed(sized, pivot, inside);
}

/** Whether they differ by no more than the rounding of a saved table. */
export function areAlike(first, second) {
  if (!first || !second) return !first && !second;
  const numbersOf = (label) => [...label.rotation.flat(), ...label.eye_px, label.px_per_mm];
  const others = numbersOf(second);
  return numbersOf(first).every((number, i) => Math.abs(number - others[i]) <= 1e-5 * Math.max(1, Math.abs(number)));
}
