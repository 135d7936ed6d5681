// What is drawn over the picture: faces, the region, and the guided capture's corners.

import { isOtherCamera } from "../state/capture.js";
import { shownFace, shownOptions, shownResult } from "../state/options.js";

const AXIS_COLOURS = ["#ff6b6b", "#5fdc8c", "#58aeff"];
const MARK_COLOUR = "#ffc35c";
const EDGE_SHARE = 0.12;

/** Takes points in the frame's pixels, and widths in the stage's. */
class Pen {
  constructor(context, stageFromFrame) {
    this.context = context;
    this.matrix = stageFromFrame;
    this.scale = Math.hypot(stageFromFrame.a, stageFromFrame.b);
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
  }

  place([x, y]) {
    const { a, b, c, d, e, f } = this.matrix;
    return [a * x + c * y + e, b * x + d * y + f];
  }

  #path(lines) {
    this.context.beginPath();
    for (const [first, ...rest] of lines) {
      this.context.moveTo(...this.place(first));
      for (const point of rest) this.context.lineTo(...this.place(point));
    }
  }

  stroke(colour, width, lines) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    this.#path(lines);
    this.context.stroke();
  }

  dots(colour, width, points) {
    this.stroke(
      colour,
      width,
      points.map((point) => [point, point]),
    );
  }

  /** An outline inside another cuts a hole in it. */
  fill(colour, outlines) {
    this.context.fillStyle = colour;
    this.#path(outlines);
    this.context.fill("evenodd");
  }

  /** An upright label on top of an outline, however the picture is turned or mirrored. */
  label(text, colour, outline) {
    const { context } = this;
    const corners = outline.map((point) => this.place(point));
    const left = Math.min(...corners.map(([x]) => x)) - 1;
    const top = Math.max(0, Math.min(...corners.map(([, y]) => y)) - 20);
    Object.assign(context, { font: "600 13px system-ui, sans-serif", textBaseline: "middle", fillStyle: colour });
    context.fillRect(left, top, context.measureText(text).width + 12, 20);
    context.fillStyle = "#06121f";
    context.fillText(text, left + 6, top + 11);
  }
}

function outlineOf([left, top, right, bottom]) {
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
    [left, top],
  ];
}

export function drawOverlay(context, stageFromFrame, { width, height }, state) {
  const pen = new Pen(context, stageFromFrame);
  if (state.mode === "calibrating") {
    if (!isOtherCamera(state)) drawCapture(pen, width, height, state.capture);
    return;
  }
  const region = state.mode === "photo" ? null : shownOptions(state).region_px;
  if (region) {
    pen.fill("#07090c99", [outlineOf([-0.5, -0.5, width - 0.5, height - 0.5]), outlineOf(region)]);
    pen.stroke("#ffffffcc", 1.5, [outlineOf(region)]);
  }
  const result = shownResult(state);
  if (result) drawFaces(pen, result, shownFace(state), state.triangles);
}

function drawFaces(pen, { faces, is_pinned: isPinned }, shown, triangles) {
  const mark = (face, colour, text) => {
    pen.stroke(colour, 2, [outlineOf(face.box_px)]);
    pen.label(text, colour, outlineOf(face.box_px));
  };
  faces.forEach((face, index) => {
    if (face === shown) return;
    drawAxes(pen, face, 2);
    mark(face, "#c9d2de", `${index + 1}`);
  });
  if (!shown) return;
  drawMesh(pen, shown, triangles);
  pen.dots("#fff", 5, shown.eyes_px);
  drawAxes(pen, shown, 3.5);
  if (faces.length > 1) mark(shown, MARK_COLOUR, `Face ${faces.indexOf(shown) + 1}`);
  else if (isPinned) mark(shown, MARK_COLOUR, "Chosen");
}

function drawAxes(pen, { axes_px: [origin, ...tips] }, width) {
  for (const [axis, tip] of tips.entries()) pen.stroke(AXIS_COLOURS[axis], width, [[origin, tip]]);
}

/** Only the triangles that face the camera, which are those that wind the way that most of the face's area does. */
function drawMesh(pen, { landmarks_px: points, box_px: [left, , right] }, triangles) {
  const fitting = triangles.filter((triangle) => triangle.every((vertex) => vertex < points.length));
  const corners = fitting.map((triangle) => triangle.map((vertex) => points[vertex]));
  const areas = corners.map(([a, b, c]) => (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]));
  const front = Math.sign(areas.reduce((sum, area) => sum + area, 0));
  const edges = corners.filter((_, index) => areas[index] * front > 0).map(([a, b, c]) => [a, b, c, a]);
  const width = Math.min(1, (pen.scale * (right - left)) / 280); // so that a small face is not painted over
  pen.stroke("#04213a30", 2.5 * width, edges); // keeps the mesh visible on bright skin
  pen.stroke("#8fe3ff99", width, edges);
}

function drawCapture(pen, width, height, { views, live, trouble }) {
  const bands = {
    left: [0, 0, EDGE_SHARE * width, height],
    right: [(1 - EDGE_SHARE) * width, 0, width, height],
    top: [0, 0, width, EDGE_SHARE * height],
    bottom: [0, (1 - EDGE_SHARE) * height, width, height],
  };
  if (views.length) {
    for (const edge of live?.empty_edges ?? []) pen.fill(`${MARK_COLOUR}55`, [outlineOf(bands[edge])]);
  }
  pen.dots(
    "#5fdc8c99",
    5,
    views.flatMap(({ cornersPx }) => cornersPx),
  );
  if (live && !trouble) pen.dots(MARK_COLOUR, 8, live.cornersPx);
}
