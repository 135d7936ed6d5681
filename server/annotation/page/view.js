// The canvas: the image, zoomed to the label or whole, with the mesh over it.
import { pixelOf } from "./label.js";

// A face's eyes, lips and the ridge of its nose, which are what the eye lines up.
const FEATURES = [
  [33, 160, 158, 133, 153, 144, 33],
  [362, 385, 387, 263, 373, 380, 362],
  [61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 61],
  [168, 197, 5, 4, 1, 2],
  [98, 97, 2, 326, 327],
];

export class View {
  constructor(canvas, mesh) {
    Object.assign(this, { canvas, mesh, picture: null, isWhole: false, showsMesh: true });
    const distance = (vertex) => Math.hypot(...vertex.map((mm, i) => mm - mesh.pivot_mm[i]));
    this.radiusMm = mesh.vertices_mm.reduce((most, vertex) => Math.max(most, distance(vertex)), 0);
  }

  /** Chooses what is shown. It stays put while the label is dragged. */
  aim(label) {
    const reach = 1.5 * this.radiusMm * label.px_per_mm;
    const isWhole = this.isWhole || 2 * reach > Math.max(...this.sizePx);
    this.centre = isWhole ? this.sizePx.map((px) => (px - 1) / 2) : pixelOf(label, this.mesh.pivot_mm);
    this.spanPx = isWhole ? this.sizePx : [2 * reach, 2 * reach];
  }

  get zoom() {
    return Math.min(this.canvas.clientWidth / this.spanPx[0], this.canvas.clientHeight / this.spanPx[1]);
  }

  pixelAt({ offsetX, offsetY }) {
    const { clientWidth, clientHeight } = this.canvas;
    return [offsetX - clientWidth / 2, offsetY - clientHeight / 2].map((px, i) => px / this.zoom + this.centre[i]);
  }

  draw(label) {
    const { canvas, mesh } = this;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    if (!this.picture) return;
    const pen = canvas.getContext("2d");
    const scale = this.zoom * devicePixelRatio;
    const [x, y] = this.centre;
    pen.setTransform(scale, 0, 0, scale, canvas.width / 2 - x * scale, canvas.height / 2 - y * scale);
    pen.drawImage(this.picture, -0.5, -0.5, ...this.sizePx);
    if (!this.showsMesh) return;

    const pixels = mesh.vertices_mm.map((vertex) => pixelOf(label, vertex));
    const facesUs = ([a, b, c]) => (b[0] - a[0]) * (c[1] - a[1]) < (b[1] - a[1]) * (c[0] - a[0]);
    const stroke = (lines, colour, width) => {
      pen.beginPath();
      for (const line of lines) line.forEach((pixel, i) => (i ? pen.lineTo(...pixel) : pen.moveTo(...pixel)));
      Object.assign(pen, { strokeStyle: colour, lineWidth: width / this.zoom, lineJoin: "round" });
      pen.stroke();
    };
    const triangles = mesh.triangles.map(([a, b, c]) => [pixels[a], pixels[b], pixels[c], pixels[a]]);
    stroke(triangles.filter(facesUs), mesh.is_face ? "#8fe3ff66" : "#5dff9ccc", mesh.is_face ? 1 : 1.5);
    if (mesh.is_face) stroke(FEATURES.map((line) => line.map((index) => pixels[index])), "#5dff9c", 2);
  }
}
