// The figures beside the picture.

import { History } from "./drawing.js";

export const $ = (id) => document.getElementById(id);

const LENSES = {
  assumed: (fov) => `Assumed: ${fov}° diagonal. Distances are approximate until the camera is calibrated.`,
  fov: (fov) => `From a field of view of ${fov}° diagonal.`,
  exif: (fov) => `From the photo's EXIF: ${fov}° diagonal.`,
  calibrated: (fov) => `Calibrated: ${fov}° diagonal.`,
};
const history = new History($("history"));
let recent = [];

export function showState(state, text) {
  $("state").dataset.state = state;
  if ($("state").textContent !== text) $("state").textContent = text;
}

export function showProblem(text) {
  Object.assign($("problem"), { textContent: text ?? "", hidden: !text });
}

function showFigure(id, value, digits, unit) {
  $(id).textContent = value === undefined ? "–" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, "") + unit;
}

/** The first face of a result; without a result, blanks. */
export function showPose(result) {
  const face = result?.faces[0];
  const placement = face?.recentred ?? face;
  $("pose-title").textContent = face?.recentred ? "Pose, from your centre" : "Pose";
  for (const angle of ["yaw", "pitch", "roll"]) showFigure(angle, placement?.[`${angle}_deg`], 1, "°");
  ["x", "y", "z"].forEach((axis, index) => showFigure(axis, placement?.translation_mm[index], 0, " mm"));
  showFigure("confidence", face && 100 * face.confidence, 0, "%");
  if (result) $("lens").textContent = LENSES[result.camera.source](result.camera.fov_deg.toFixed(0));
  return placement;
}

export function showFrame(result) {
  const nowMs = performance.now();
  history.add(nowMs, showPose(result));
  recent = [...recent.filter(({ atMs }) => nowMs - atMs < 1500), { atMs: nowMs, lagMs: nowMs - 1000 * result.timestamp_s }];
  if (recent.length > 1) showFigure("rate", (1000 * (recent.length - 1)) / (nowMs - recent[0].atMs), 0, " fps");
  showFigure("latency", recent.reduce((sum, { lagMs }) => sum + lagMs, 0) / recent.length, 0, " ms");
}

export function clearReadout() {
  showPose();
  showFigure("rate");
  showFigure("latency");
  history.clear();
}
