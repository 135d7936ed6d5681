// The overlay on the picture, and the history plot.

const AXIS_COLOURS = ["#ff6b6b", "#5fdc8c", "#58aeff"];
const ANGLE_COLOURS = { yaw_deg: "#5fdc8c", pitch_deg: "#ff6b6b", roll_deg: "#58aeff" };
const OVERLAY_PX = 1280;
const HISTORY_MS = 10_000;

function trace(context, points) {
  points.forEach(([x, y], index) => (index ? context.lineTo(x, y) : context.moveTo(x, y)));
}

export class Overlay {
  triangles = [];

  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  clear() {
    this.context.reset();
  }

  /** Clear, and draw from now on in the pixels of an image of this size. Returns one overlay pixel in those. */
  #begin({ width, height }) {
    const scale = OVERLAY_PX / Math.max(width, height);
    const size = { width: Math.round(width * scale), height: Math.round(height * scale) };
    if (size.width !== this.canvas.width || size.height !== this.canvas.height) Object.assign(this.canvas, size);
    this.clear();
    this.context.setTransform(scale, 0, 0, scale, scale / 2, scale / 2);
    this.context.lineCap = "round";
    return 1 / scale;
  }

  #stroke(colour, width, lines) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    this.context.beginPath();
    for (const line of lines) trace(this.context, line);
    this.context.stroke();
  }

  drawFaces({ faces, camera }) {
    const pixel = this.#begin(camera);
    for (const { landmarks_px: points, axes_px: [origin, ...tips], eyes_px: eyes } of faces) {
      const corners = this.triangles.map((triangle) => triangle.map((vertex) => points[vertex]));
      const areas = corners.map(([a, b, c]) => (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]));
      const front = Math.sign(areas.reduce((sum, area) => sum + area, 0));
      const visible = corners.filter((_, index) => areas[index] * front > 0);
      const edges = visible.map(([a, b, c]) => [a, b, c, a]);
      this.#stroke("#04213a40", 2.5 * pixel, edges); // keeps the mesh visible on bright skin
      this.#stroke("#8fe3ffaa", pixel, edges);
      this.#stroke("#fff", 7 * pixel, eyes.map((eye) => [eye, eye]));
      tips.forEach((tip, axis) => this.#stroke(AXIS_COLOURS[axis], 5 * pixel, [[origin, tip]]));
    }
  }

  drawCorners(size, taken, current) {
    const pixel = this.#begin(size);
    this.#stroke("#5fdc8c88", 7 * pixel, taken.flat().map((corner) => [corner, corner]));
    this.#stroke("#ffc35c", 11 * pixel, current.map((corner) => [corner, corner]));
  }
}

export class History {
  #samples = [];

  constructor(canvas) {
    this.canvas = canvas;
  }

  clear() {
    this.#samples = [];
    this.canvas.getContext("2d").reset();
  }

  /** `angles` is undefined for a frame without a face, which leaves a gap. */
  add(nowMs, angles) {
    this.#samples = [...this.#samples.filter(({ atMs }) => nowMs - atMs < HISTORY_MS), { atMs: nowMs, angles }];
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);

    const names = Object.keys(ANGLE_COLOURS);
    const largest = Math.max(...this.#samples.flatMap((sample) => names.map((name) => Math.abs(sample.angles?.[name] ?? 0))));
    const range = Math.max(30, 30 * Math.ceil(largest / 30));
    const yOf = (degrees) => (height / 2) * (1 - (0.85 * degrees) / range);
    Object.assign(context, { fillStyle: "#9aa6b6", font: "10px system-ui", textBaseline: "middle" });
    for (const degrees of [-range, 0, range]) context.fillText(`${degrees}°`, 5, yOf(degrees));
    context.fillStyle = "#2b333f";
    for (const degrees of [-range, 0, range]) context.fillRect(32, yOf(degrees), width, 1);

    for (const name of names) {
      Object.assign(context, { strokeStyle: ANGLE_COLOURS[name], lineWidth: 1.5 });
      context.beginPath();
      this.#samples.forEach((sample, index) => {
        if (!sample.angles) return;
        const point = [width - ((nowMs - sample.atMs) / HISTORY_MS) * (width - 32), yOf(sample.angles[name])];
        context[this.#samples[index - 1]?.angles ? "lineTo" : "moveTo"](...point);
      });
      context.stroke();
    }
  }
}
