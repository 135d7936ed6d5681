// The options that are in force, worked out from the state.

/** These belong to one camera at one size. The rest belong to the user. */
export const CAMERA_OPTIONS = ["rotate", "region_px"];
const USER_OPTIONS = ["eye_distance_mm", "max_distance_mm", "min_confidence", "smooth"];

export const usesWebcam = ({ mode }) => mode === "camera" || mode === "calibrating";

/** By the device and not its label, which two webcams of one model share. */
export function cameraKey(camera) {
  return camera ? `${camera.deviceId} ${camera.width}x${camera.height}` : "";
}

/** What is set for the open camera, or while it is off, for the last one. */
export function profileOf(state) {
  return state.profiles[cameraKey(state.lastCamera)] ?? {};
}

export function withProfile(state, changes) {
  return { profiles: { ...state.profiles, [cameraKey(state.lastCamera)]: { ...profileOf(state), ...changes } } };
}

/** The profiles, with one for a camera that has just opened. */
export function profilesWith({ profiles, lenses }, camera) {
  // What was set before any camera had been opened is meant for this one.
  const { [cameraKey(null)]: early, ...others } = profiles;
  // A calibration that is saved under a label goes to the first camera with that label.
  const labelId = `${camera.label} ${camera.width}x${camera.height}`;
  const isUnclaimed = lenses[labelId] && !Object.values(others).some(({ lens }) => lens === labelId);
  const key = cameraKey(camera);
  return { ...others, [key]: { ...(isUnclaimed && { lens: labelId }), ...others[key], ...early } };
}

/** "default", "fov", or the id of a calibration. */
export function lensChoice(state) {
  const { lens } = profileOf(state);
  return lens === "fov" || state.lenses[lens] ? lens : "default";
}

function lensOptions(state) {
  const choice = lensChoice(state);
  if (choice === "fov") return { camera: null, fov_deg: profileOf(state).fovDeg ?? null };
  return { camera: state.lenses[choice]?.camera ?? null, fov_deg: null };
}

/** Whether a calibration can be scaled to the open camera's frames. Another shape means another field of view. */
export function fitsCamera({ camera: lens }, camera) {
  if (!camera) return true;
  const scaleX = camera.width / lens.width;
  const scaleY = camera.height / lens.height;
  return Math.abs(scaleX - scaleY) <= Math.max(1, scaleX) / Math.min(lens.width, lens.height); // as in Camera.for_size
}

/** For the webcam's stream. What the user has not set is as the server was started. */
export function streamOptions(state) {
  const given = { ...state.server?.defaults, ...state.options, ...profileOf(state) };
  const options = Object.fromEntries([...CAMERA_OPTIONS, ...USER_OPTIONS].map((name) => [name, given[name] ?? null]));
  return { ...options, ...lensOptions(state) };
}

export function photoOptions(state) {
  return state.isLensForPhotos ? { ...lensOptions(state), eye_distance_mm: state.options.eye_distance_mm } : {};
}

/** Those of whatever the stage shows. */
export function shownOptions(state) {
  if (state.mode === "source") return state.server.source.options;
  if (state.mode === "photo") return { ...streamOptions(state), rotate: state.photo.request.rotate };
  return streamOptions(state);
}

export function shownResult(state) {
  return state.photo?.result ?? state.result;
}

/** The face whose numbers are shown. */
export function shownFace(state) {
  if (state.photo) return state.photo.result.faces[state.photo.faceIndex];
  const faces = state.result?.faces ?? [];
  return faces.find(({ id }) => id === state.result.pinned_id) ?? faces[0];
}
