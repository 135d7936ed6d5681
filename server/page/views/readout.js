// The figures beside the picture, and the plot of the last seconds.

import { shownFace, shownResult } from "../state/options.js";
import { $, beforeRepaint, freshContext, onPress, setText, showText } from "./dom.js";

const ANGLES = ["yaw", "pitch", "roll"];
const ANGLE_COLOURS = ["#5fdc8c", "#ff6b6b", "#58aeff"];
const HISTORY_MS = 10_000;
const RATE_MS = 1500;

export function readoutView(store) {
  let samples = []; // { atMs, anglesDeg, latencyMs }; the angles are missing where no face was seen
  const redraw = beforeRepaint(() => {
    showPose(store.state);
    showTiming(store.state, samples);
    plot(samples);
  });

  store.onChange(
    (state) => state.result,
    (state) => {
      samples = state.result ? withSample(samples, state) : [];
    },
  );
  store.watch((state) => [state.result, state.photo], redraw);
  store.watch((state) => state.photo, showFaceChoice);
  store.watch((state) => [state.mode, state.result, state.centre], showCentreButtons);

  $("faces").addEventListener("change", () => store.dispatch("chooseFace", $("faces").selectedIndex));
  onPress($("recentre"), () => store.dispatch("recentre"));
  onPress($("clear-centre"), () => {
    store.dispatch("clearCentre");
    $("recentre").focus();
  });
}

const anglesOf = (placement) => ANGLES.map((angle) => placement[`${angle}_deg`]);

/** The angles that lead, and those for the line below. */
function readings(state) {
  const face = shownFace(state);
  if (!face) return [{ title: "" }];
  const toCamera = { title: "To the camera's axes", name: "Camera's axes", anglesDeg: anglesOf(face) };
  const toSight = { title: "To the line of sight", name: "Line of sight", anglesDeg: face.line_of_sight_angles_deg };
  if (face.recentred) return [{ title: "From your centre", anglesDeg: anglesOf(face.recentred) }, toCamera];
  // With an assumed camera, an off-centre face's angles to the axes are a guess. Those to the line of sight are not.
  const isGuess = state.mode === "photo" && shownResult(state).camera.source === "assumed";
  return isGuess ? [toSight, toCamera] : [toCamera, toSight];
}

function figure(value, digits, unit) {
  if (value === undefined) return "–";
  return value.toFixed(digits).replace(/^-(?=[0.]+$)/, "") + unit;
}

function showPose(state) {
  const face = shownFace(state);
  const [leading, other] = readings(state);
  setText("pose-title", leading.title);
  for (const [index, angle] of ANGLES.entries()) setText(angle, figure(leading.anglesDeg?.[index], 1, "°"));
  const otherAngles = other?.anglesDeg.map((degrees, index) => `${ANGLES[index]} ${figure(degrees, 0, "°")}`);
  setText("other-angles", other ? `${other.name}: ${otherAngles.join(", ")}` : "");
  const translationMm = (face?.recentred ?? face)?.translation_mm;
  for (const [index, axis] of ["x", "y", "z"].entries()) setText(axis, figure(translationMm?.[index], 0, " mm"));
  setText("confidence", figure(face && 100 * face.confidence, 0, "%"));
}

function showFaceChoice({ photo }) {
  const faces = photo?.result.faces ?? [];
  $("faces").hidden = faces.length < 2;
  if ($("faces").length !== faces.length) {
    $("faces").replaceChildren(...faces.map((_, index) => new Option(`Face ${index + 1} of ${faces.length}`)));
  }
  $("faces").selectedIndex = photo?.faceIndex ?? -1;
}

function showCentreButtons({ mode, result, centre }) {
  // Not `disabled`, which would take the keyboard's focus away at every lost frame.
  $("recentre").ariaDisabled = String(!result);
  const hasCentre = mode === "source" ? result?.faces[0]?.recentred : centre;
  showText("clear-centre", hasCentre ? "Clear the zero" : "");
}

function withSample(samples, state) {
  const atMs = performance.now();
  const latencyMs = atMs - 1000 * state.result.timestamp_s; // the stream stamps frames by this page's clock
  const sample = { atMs, latencyMs, anglesDeg: readings(state)[0].anglesDeg };
  return [...samples.filter((older) => atMs - older.atMs < HISTORY_MS), sample];
}

/** The source's results are thinned for the preview and stamped by the server, so it has neither figure. */
function showTiming({ mode }, samples) {
  const newest = samples.at(-1);
  const recent = samples.filter(({ atMs }) => newest.atMs - atMs < RATE_MS);
  const isKnown = mode === "camera" && recent.length > 1;
  const framesPerS = isKnown ? (1000 * (recent.length - 1)) / (newest.atMs - recent[0].atMs) : undefined;
  const latencyMs = isKnown ? recent.reduce((sum, sample) => sum + sample.latencyMs, 0) / recent.length : undefined;
  setText("rate", figure(framesPerS, 0, " fps"));
  setText("latency", figure(latencyMs, 0, " ms"));
}

function plot(samples) {
  const context = freshContext($("history"));
  const { clientWidth: width, clientHeight: height } = $("history");
  const margin = 36;
  const largestDeg = Math.max(0, ...samples.flatMap(({ anglesDeg }) => anglesDeg ?? []).map(Math.abs));
  const rangeDeg = Math.max(30, 30 * Math.ceil(largestDeg / 30));
  const yOf = (degrees) => (height / 2) * (1 - (0.8 * degrees) / rangeDeg);
  const xOf = (atMs) => width - ((samples.at(-1).atMs - atMs) / HISTORY_MS) * (width - margin);

  Object.assign(context, { font: "10px system-ui, sans-serif", textBaseline: "middle", textAlign: "right" });
  for (const degrees of [-rangeDeg, 0, rangeDeg]) {
    context.fillStyle = "#9aa6b6";
    context.fillText(`${degrees}°`, margin - 5, yOf(degrees));
    context.fillStyle = "#2b333f";
    context.fillRect(margin, yOf(degrees), width, 1);
  }
  ANGLE_COLOURS.forEach((colour, angle) => {
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
    context.beginPath();
    samples.forEach(({ atMs, anglesDeg }, index) => {
      if (!anglesDeg) return;
      if (samples[index - 1]?.anglesDeg) context.lineTo(xOf(atMs), yOf(anglesDeg[angle]));
      else context.moveTo(xOf(atMs), yOf(anglesDeg[angle]));
    });
    context.stroke();
  });
}
