// The lens card: what is in force, the calibrations that the browser keeps, and questions about a camera file.

import { fitsCamera, lensChoice, profileOf, shownOptions, shownResult } from "../state/options.js";
import { $, offerFile, onNumber, onPress, sentence, setText, showNumber } from "./dom.js";

const SOURCES = {
  assumed: (fov) => `Assumed: ${fov} diagonal, so distances are approximate.`,
  fov: (fov) => `From a field of view of ${fov} diagonal.`,
  exif: (fov) => `From the photo's EXIF: ${fov} diagonal.`,
  calibrated: (fov) => `Calibrated: ${fov} diagonal.`,
};
const QUESTIONS = { name: "Camera's name", size: "Image size, such as 640x480", lens: "Kind of lens" };

export function lensView(store) {
  const { dispatch } = store;
  $("lenses").addEventListener("change", ({ target }) => {
    if (target.type === "radio") dispatch("chooseLens", target.value);
  });
  onNumber("fov", (fovDeg) => dispatch("setFieldOfView", fovDeg));
  onNumber("eye-distance", (distanceMm) => dispatch("setOption", ["eye_distance_mm", distanceMm]));
  $("for-photos").addEventListener("change", () => dispatch("setLensForPhotos", $("for-photos").checked));
  onPress($("calibrate"), () => dispatch("calibrate"));
  offerFile("choose-camera", "camera-file", (file) => dispatch("openLensFile", file));

  store.watch(inForce, (state) => setText("lens", inForce(state)));
  store.watch(
    (state) => [state.lenses, state.camera],
    (state) => {
      const rows = Object.entries(state.lenses).map(([id, lens]) => lensRow(id, lens, state.camera, dispatch));
      $("saved-lenses").replaceChildren(...rows);
    },
  );
  store.watch((state) => [state.lenses, state.camera, state.lastCamera, state.profiles], showChoice);
  store.watch(
    (state) => [shownOptions(state).eye_distance_mm, state.isLensForPhotos, state.capture?.views.length],
    (state) => {
      showNumber("eye-distance", shownOptions(state).eye_distance_mm);
      $("eye-distance").placeholder = state.server?.defaults.eye_distance_mm ?? "";
      $("for-photos").checked = state.isLensForPhotos;
      setText("calibrate", state.capture?.views.length ? "Resume calibrating…" : "Calibrate…");
    },
  );
  wireQuestions(store);
}

function described({ source, fov_deg: fovDeg }) {
  return SOURCES[source](`${fovDeg.toFixed(0)}°`);
}

/** What the server says that it used, or while nothing is measured, what it will use. */
function inForce(state) {
  const measured = shownResult(state)?.camera;
  if (measured) return described(measured);
  const chosen = shownOptions(state);
  const { camera, fov_deg: fovDeg } = chosen.camera || chosen.fov_deg ? chosen : (state.server?.defaults ?? {});
  if (camera) return camera.fov_deg ? described(camera) : "Calibrated, by the server's camera file.";
  if (fovDeg) return described({ source: "fov", fov_deg: fovDeg });
  return "Assumed: a typical webcam, so distances are approximate.";
}

function showChoice(state) {
  const camera = state.lastCamera;
  setText(
    "lens-owner",
    camera ? `For ${camera.label || "the camera"} at ${camera.width}×${camera.height}` : "For the camera",
  );
  for (const radio of $("lenses").querySelectorAll("[type=radio]")) radio.checked = radio.value === lensChoice(state);
  showNumber("fov", profileOf(state).fovDeg);
}

function summary({ camera, deviations, rms_px: rmsPx, coverage, advice }) {
  const kind = `${camera.width}×${camera.height}, ${camera.fov_deg.toFixed(0)}°${camera.fisheye ? " fisheye" : ""}`;
  if (!deviations) return `${kind}, focal length ${camera.fx.toFixed(1)} px.`;
  const quality = `RMS ${rmsPx.toFixed(2)} px, ${(100 * coverage).toFixed(0)}% covered`;
  const focal = `focal length ${camera.fx.toFixed(1)} ± ${deviations.fx.toFixed(1)} px`;
  return [`${kind}, ${focal}, ${quality}.`, ...advice.map(sentence)].join(" ");
}

function lensRow(id, lens, camera, dispatch) {
  const row = $("lens-row").content.cloneNode(true);
  const fits = fitsCamera(lens, camera);
  Object.assign(row.querySelector("input"), { value: id, disabled: !fits });
  row.querySelector(".title").textContent = lens.title;
  row.querySelector(".summary").textContent = summary(lens) + (fits ? "" : " This camera's frames have another shape.");

  const download = row.querySelector(".download");
  download.hidden = !lens.camera_yaml; // a loaded file is with the user already
  download.href = `data:application/yaml,${encodeURIComponent(lens.camera_yaml ?? "")}`;
  download.ariaLabel = `Download ${lens.title}`;
  const forget = row.querySelector(".forget");
  forget.ariaLabel = `Forget ${lens.title}`;
  onPress(forget, () => {
    dispatch("forgetLens", id);
    $("undo").focus();
  });
  return row;
}

/** A camera file may leave open which camera is meant, its image size, or whether it is a fisheye. */
function wireQuestions(store) {
  const field = () => (store.state.lensFile.question.choices.length ? $("file-choice") : $("file-size"));
  $("file-question").addEventListener("submit", (event) => {
    event.preventDefault();
    if (field().reportValidity()) store.dispatch("answerLensFile", field().value.trim().replace("×", "x"));
  });
  onPress($("file-cancel"), () => store.dispatch("closeLensFile"));
  store.watch(
    (state) => state.lensFile,
    ({ lensFile }) => {
      $("file-question").hidden = !lensFile?.question;
      if (!lensFile?.question) return;
      const { detail, needs, choices } = lensFile.question;
      setText("file-detail", `${lensFile.file.name}: ${detail}`);
      setText("file-label", QUESTIONS[needs]);
      $("file-label").htmlFor = field().id;
      $("file-choice").replaceChildren(
        new Option("Choose…", ""),
        ...choices.map((choice) => new Option(choice, choice)),
      );
      $("file-size").value = "";
      for (const id of ["file-choice", "file-size"]) $(id).hidden = $(id) !== field();
      field().focus();
    },
  );
}
