// The canvas: the image at some zoom, with a mesh over it for each face.
import { clamp, pixelOf } from "./label.js";
import { perspectivePixels } from "./perspective.js";

// A face's eyes, lips and the ridge of its nose, which are what the eye lines up.
const FEATURES = [
  [33, 160, 158, 133, 153, 144, 33],
  [362, 385, 387, 263, 373, 380, 362],
  [61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 61],
  [168, 197, 5, 4, 1, 2],
  [98, 97, 2, 326, 327],
];
const COLOURS = { labelled: "#5dff9c", proposed: "#22b8ff", skipped: "#8a93a3", theirs: "#f52bff" };
const MARGIN = 1.5; // round a face that is zoomed to, in its radii
const HANDLE_RADIUS_PX = 8;
const MOST_ZOOM = 40;
const OVERVIEW_SHARE = 0.22; // of the canvas

export class View {
  #canvas;
  #mesh;
  #centre = [0, 0];
  #spanPx = [1, 1];
  #picture = null;
  showsMesh = true;
  isWhole = true;

  constructor(canvas, mesh) {
    this.#canvas = canvas;
    this.#mesh = mesh;
    const distance = (vertex) => Math.hypot(...vertex.map((mm, axis) => mm - mesh.pivot_mm[axis]));
    this.radiusMm = mesh.vertices_mm.reduce((most, vertex) => Math.max(most, distance(vertex)), 0);
  }

  /** Screen pixels for each of the image's. */
  get zoom() {
    return Math.min(this.#canvas.clientWidth / this.#spanPx[0], this.#canvas.clientHeight / this.#spanPx[1]);
  }

  /** Shows these labels, or the whole picture if there are none. The view then stays put while they are dragged. */
  aim(picture, labels) {
    this.#picture = picture;
    this.isWhole = !labels.length;
    for (const axis of [0, 1]) {
      const ends = labels.flatMap((label) =>
        [-MARGIN, MARGIN].map((radii) => this.middleOf(label)[axis] + radii * this.radiusPx(label)),
      );
      const [low, high] = this.isWhole ? [-0.5, picture.size_px[axis] - 0.5] : [Math.min(...ends), Math.max(...ends)];
      this.#centre[axis] = (low + high) / 2;
      this.#spanPx[axis] = high - low;
    }
  }

  /** `pixel` stays under the pointer. */
  zoomAt(pixel, wantedFactor) {
    const [width, height] = this.#picture.size_px;
    const wholeZoom = Math.min(this.#canvas.clientWidth / width, this.#canvas.clientHeight / height);
    const factor = clamp(this.zoom * wantedFactor, wholeZoom / 2, Math.max(MOST_ZOOM, wholeZoom)) / this.zoom;
    const centre = this.#centre.map((px, axis) => pixel[axis] + (px - pixel[axis]) / factor);
    this.#centre = [clamp(centre[0], 0, width), clamp(centre[1], 0, height)];
    this.#spanPx = this.#spanPx.map((px) => px / factor);
    this.isWhole = false;
  }

  pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = this.#canvas.getBoundingClientRect();
    const fromMiddle = [clientX - left - width / 2, clientY - top - height / 2];
    return fromMiddle.map((px, axis) => px / this.zoom + this.#centre[axis]);
  }

  middleOf(label) {
    return pixelOf(label, this.#mesh.pivot_mm);
  }

  radiusPx(label) {
    return this.radiusMm * label.px_per_mm;
  }

  /** The knob that sets the size and the roll. It lies along the mesh's y axis, on the side that is up. */
  handleOf(label) {
    const angle = Math.atan2(label.rotation[1][1], label.rotation[0][1]) + (this.#mesh.is_face ? Math.PI : 0);
    const [x, y] = this.middleOf(label);
    return [x + this.radiusPx(label) * Math.cos(angle), y + this.radiusPx(label) * Math.sin(angle)];
  }

  isOnHandle(label, [x, y]) {
    const handle = this.handleOf(label);
    return this.showsMesh && Math.hypot(x - handle[0], y - handle[1]) * this.zoom < 2 * HANDLE_RADIUS_PX;
  }

  /** Each of `meshes` is { label, kind, isSelected }, where `kind` names its colour. */
  draw(bitmap, meshes) {
    const canvas = this.#canvas;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!bitmap) return;
    const pen = canvas.getContext("2d");
    const scale = this.zoom * devicePixelRatio;
    const [x, y] = this.#centre;
    pen.setTransform(scale, 0, 0, scale, canvas.width / 2 - x * scale, canvas.height / 2 - y * scale);
    pen.drawImage(bitmap, -0.5, -0.5, ...this.#picture.size_px); // a pixel's coordinates are those of its centre
    if (this.showsMesh) for (const mesh of meshes) this.#drawMesh(pen, mesh);
    if (!this.isWhole) this.#drawOverview(pen, bitmap);
  }

  /** The whole picture in a corner, or a face that the model missed could go unseen, and be learned as background. */
  #drawOverview(pen, bitmap) {
    const canvas = this.#canvas;
    const [width, height] = this.#picture.size_px;
    const scale = OVERVIEW_SHARE * Math.min(canvas.width / width, canvas.height / height);
    pen.setTransform(scale, 0, 0, scale, 0, canvas.height - scale * height);
    Object.assign(pen, { globalAlpha: 1, strokeStyle: "#fff", lineWidth: devicePixelRatio / scale });
    pen.drawImage(bitmap, 0, 0, width, height);
    pen.strokeRect(0, 0, width, height);
  }

  #pixelsOf(label, points) {
    if (this.#mesh.is_face) return points.map((point) => pixelOf(label, point));
    return perspectivePixels(label, this.#mesh.pivot_mm, this.#picture.lens, points);
  }

  #drawMesh(pen, { label, kind, isSelected }) {
    const { vertices_mm: vertices, triangles, is_face: isFace } = this.#mesh;
    const pixels = this.#pixelsOf(label, vertices);
    const lineThrough = (indices) => indices.map((index) => pixels[index]);
    const facesUs = ([a, b, c]) => (b[0] - a[0]) * (c[1] - a[1]) < (b[1] - a[1]) * (c[0] - a[0]);
    const outlines = triangles.map(([a, b, c]) => lineThrough([a, b, c, a])).filter(facesUs);

    pen.strokeStyle = pen.fillStyle = COLOURS[kind];
    const strength = isSelected ? 1 : 0.7;
    this.#stroke(pen, outlines, isFace ? 1 : 1.5, (isFace ? 0.4 : 0.9) * strength);
    if (isFace) this.#stroke(pen, FEATURES.map(lineThrough), 2, strength);
    if (!isSelected) return;
    if (!isFace) this.#drawAxes(pen, label);
    pen.beginPath();
    pen.arc(...this.handleOf(label), HANDLE_RADIUS_PX / this.zoom, 0, 2 * Math.PI);
    pen.globalAlpha = 1;
    pen.fill();
  }

  /** They tell apart the poses of a symmetric mesh. */
  #drawAxes(pen, label) {
    const pivot = this.#mesh.pivot_mm;
    ["#ff5252", "#69f0ae", "#448aff"].forEach((colour, axis) => {
      const tip = pivot.map((mm, i) => mm + (i === axis ? this.radiusMm / 3 : 0));
      pen.strokeStyle = colour;
      this.#stroke(pen, [this.#pixelsOf(label, [pivot, tip])], 3, 1);
    });
  }

  #stroke(pen, lines, widthPx, opacity) {
    pen.beginPath();
    for (const [first, ...rest] of lines) {
      pen.moveTo(...first);
      for (const pixel of rest) pen.lineTo(...pixel);
    }
    Object.assign(pen, { lineWidth: widthPx / this.zoom, globalAlpha: opacity, lineJoin: "round" });
    pen.stroke();
  }
}
