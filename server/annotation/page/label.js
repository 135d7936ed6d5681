// A label is { rotation, eye_px, px_per_mm }: the point X appears at eye_px + px_per_mm * (rotation X).xy.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

export const pixelOf = (label, point) => label.eye_px.map((px, i) => px + label.px_per_mm * dot(label.rotation[i], point));

/** The label that has `point` at `pixel`. */
export function placed(label, point, pixel) {
  const now = pixelOf(label, point);
  return { ...label, eye_px: label.eye_px.map((px, i) => px + pixel[i] - now[i]) };
}

export const moved = (label, dx, dy) => ({ ...label, eye_px: [label.eye_px[0] + dx, label.eye_px[1] + dy] });

export const resized = (label, point, factor) =>
  placed({ ...label, px_per_mm: label.px_per_mm * factor }, point, pixelOf(label, point));

/** Turned about the picture's x, y or z axis, with `point` staying where it is. */
export function turned(label, point, axis, degrees) {
  const [cos, sin] = [Math.cos((degrees * Math.PI) / 180), Math.sin((degrees * Math.PI) / 180)];
  const [i, j] = [(axis + 1) % 3, (axis + 2) % 3];
  const [a, b] = [label.rotation[i], label.rotation[j]];
  const rotation = [...label.rotation];
  rotation[i] = a.map((value, k) => cos * value - sin * b[k]);
  rotation[j] = a.map((value, k) => sin * value + cos * b[k]);
  return placed({ ...label, rotation }, point, pixelOf(label, point));
}
