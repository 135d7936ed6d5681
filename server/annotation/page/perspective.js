// An object through the folder's camera. This is the twin of `Label.mesh_px`, and a test holds the two together.
import { dot, pixelOf } from "./label.js";

const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const scaled = (vector, factor) => vector.map((value) => value * factor);
const unit = (vector) => scaled(vector, 1 / Math.hypot(...vector));

/** OpenCV's lens models. NaN for a point behind a pinhole camera. */
function project([fx, fy, cx, cy, isFisheye, ...distortion], [x, y, z]) {
  if (isFisheye) {
    const [k1, k2, k3, k4] = distortion;
    const radius = Math.hypot(x, y) + Number.MIN_VALUE;
    const angle = Math.atan2(radius, z);
    const a2 = angle * angle;
    const scale = (angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))) / radius;
    return [fx * x * scale + cx, fy * y * scale + cy];
  }
  if (z <= 0) return [NaN, NaN];
  const [k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tauX, tauY] = distortion;
  const [a, b] = [x / z, y / z];
  const r2 = a * a + b * b;
  const radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)));
  const u = a * radial + 2 * p1 * a * b + p2 * (r2 + 2 * a * a) + r2 * (s1 + r2 * s2);
  const v = b * radial + p1 * (r2 + 2 * b * b) + 2 * p2 * a * b + r2 * (s3 + r2 * s4);
  const [cosX, sinX, cosY, sinY] = [Math.cos(tauX), Math.sin(tauX), Math.cos(tauY), Math.sin(tauY)];
  const depth = sinY * u - cosY * sinX * v + cosY * cosX;
  return [(fx * cosX * u) / depth + cx, (fy * (cosY * v - sinX * sinY * u)) / depth + cy];
}

/** The unit ray through a pixel, by Newton's method in stereographic coordinates, which reach past 90 degrees. */
function rayThrough(lens, xPx, yPx) {
  const ray = (a, b) => [a, b, 1 - (a * a + b * b) / 4];
  const delta = 1e-6;
  const longestStep = 0.4;
  let [a, b] = [0, 0];
  for (let step = 0; step < 30; step++) {
    const [x, y] = project(lens, ray(a, b));
    if (Math.hypot(x - xPx, y - yPx) < 1e-6) return unit(ray(a, b));
    const [xa, ya] = project(lens, ray(a + delta, b));
    const [xb, yb] = project(lens, ray(a, b + delta));
    const scale = delta / ((xa - x) * (yb - y) - (xb - x) * (ya - y));
    const stepA = scale * ((yb - y) * (xPx - x) - (xb - x) * (yPx - y));
    const stepB = scale * ((xa - x) * (yPx - y) - (ya - y) * (xPx - x));
    const damping = longestStep / Math.max(longestStep, Math.hypot(stepA, stepB));
    a += damping * stepA;
    b += damping * stepB;
  }
  return [NaN, NaN, NaN];
}

/** The pixels of an object's points. */
export function perspectivePixels(label, pivot, lens, points) {
  // The pivot lies along its pixel's ray, at the distance where a millimetre spans `px_per_mm`.
  const [x, y] = pixelOf(label, pivot);
  const forward = rayThrough(lens, x, y);
  const beside = cross(rayThrough(lens, x + 1, y), forward);
  const below = cross(rayThrough(lens, x, y + 1), forward);
  const distanceMm = 1 / Math.sqrt(Math.hypot(...beside) * Math.hypot(...below)) / label.px_per_mm;
  const right = unit(below);
  const down = cross(forward, right);
  return points.map((point) => {
    const fromPivot = point.map((mm, axis) => mm - pivot[axis]);
    const [across, lower, deeper] = label.rotation.map((row) => dot(row, fromPivot));
    const inCamera = [0, 1, 2].map((i) => across * right[i] + lower * down[i] + (distanceMm + deeper) * forward[i]);
    return project(lens, inCamera);
  });
}
