// The page's state machine. Each transition takes the state and an event's detail, and returns what changes.
//
// `mode` says what the stage shows:
//
//   idle ──start──> camera <──calibrate / closeCapture──> calibrating
//   any  ──photoMeasured──> photo      any ──showSource──> source      any ──stop──> idle
//
// In the modes `camera` and `source`, `feed.phase` says how results are coming. Only a live feed has a `result`,
// so a pose that has gone stale cannot be shown.

import { captureTransitions, newCapture } from "./capture.js";
import { lensTransitions } from "./lenses.js";
import { CAMERA_OPTIONS, photoOptions, profilesWith, usesWebcam, withProfile } from "./options.js";

const CLICK_RESULTS = 10; // by then the frames that were under way have been answered, and the place searched
const NO_FEED = { feed: { phase: "connecting" }, result: null, preview: null, nResultsToCheck: 0 };

export const initialState = {
  mode: "idle",
  ...NO_FEED,
  notice: null, // { text, isGood, undo }
  command: null, // the latest order for the feed's connection: { method, value }

  link: "unknown", // to the server: "up", "down" or "signedOut"
  server: null, // its description of itself
  triangles: [],

  devices: [],
  wanted: { deviceId: "", label: "", resolution: "" },
  camera: null, // the open webcam: { deviceId, label, width, height }
  lastCamera: null,
  isUnplugged: false,
  nCameraTries: 0,
  nStreamTries: 0,

  name: "",
  centre: null, // the zero, as the server gave it, for lastCamera
  options: {}, // those that the user has set, under the protocol's names
  profiles: {}, // by camera: its lens, and its CAMERA_OPTIONS
  isMirrorPreview: true,
  isDrawingRegion: false,

  lenses: {}, // calibrations by id
  lensFile: null, // a camera file being read: { file, answers, question }
  isLensForPhotos: false,
  capture: null,

  photoRequest: null, // { file, rotate }; no file means the sample
  photo: null, // { request, result, faceIndex }
};

/** Leave whatever was going on. A capture keeps its views, so that it can be taken up again. */
function enter(mode) {
  return { mode, ...NO_FEED, notice: null, photoRequest: null, photo: null, isDrawingRegion: false };
}

const modeTransitions = {
  start: (state) => (usesWebcam(state) ? {} : enter("camera")),
  stop: () => enter("idle"),
  showSource: (state) => (state.mode === "source" ? {} : enter("source")),
  calibrate: (state) => ({ ...enter("calibrating"), capture: state.capture ?? newCapture() }),
  closeCapture: (state) => (state.mode === "calibrating" ? { ...enter("camera"), capture: null } : {}),
  notify: (_, notice) => ({ notice }),
  withdrawNotice: (state, notice) => (state.notice === notice ? { notice: null } : {}),
};

const serverTransitions = {
  serverAnswered(state, server) {
    const isFirstSight = state.server === null && state.mode === "idle" && !state.photoRequest;
    const changes = { link: "up", server };
    if (server.source?.can_control) return isFirstSight ? { ...changes, ...enter("source") } : changes;
    return state.mode === "source" ? { ...changes, ...enter("idle") } : changes;
  },
  serverLost: (_, link) => ({ link }),
  meshLoaded: (_, triangles) => ({ triangles }),
};

const cameraTransitions = {
  chooseCamera: (state, choice) => ({
    wanted: { ...state.wanted, ...choice },
    nCameraTries: state.nCameraTries + 1,
    notice: null,
  }),
  devicesListed(state, devices) {
    const isWanted = ({ deviceId }) => deviceId === state.lastCamera?.deviceId;
    const isBack = state.isUnplugged && devices.some(isWanted) && !state.devices.some(isWanted);
    return { devices, nCameraTries: state.nCameraTries + (isBack ? 1 : 0) };
  },
  cameraOpened(state, camera) {
    const { deviceId, label } = camera;
    const profiles = profilesWith(state, camera);
    const centre = deviceId === state.lastCamera?.deviceId ? state.centre : null;
    return { ...NO_FEED, camera, lastCamera: camera, wanted: { ...state.wanted, deviceId, label }, profiles, centre };
  },
  cameraClosed: (state) => ({ ...(usesWebcam(state) && NO_FEED), camera: null, isUnplugged: false }),
  cameraUnplugged: () => ({ ...NO_FEED, camera: null, isUnplugged: true }),
  cameraFailed: (_, text) => ({ ...enter("idle"), notice: { text } }),
};

/** A stray click on the wall would leave the stream waiting there for good, so it is undone. */
function checkedClick({ nResultsToCheck }, result) {
  if (nResultsToCheck === 0) return {};
  if (nResultsToCheck > 1 || result.faces.length > 0) return { nResultsToCheck: nResultsToCheck - 1 };
  return { ...feedTransitions.follow(null, null), notice: { text: "No face was found there, so none is chosen." } };
}

const feedTransitions = {
  feedChanged: (_, feed) => ({ feed, result: null }),
  resultArrived(state, result) {
    const changes = { feed: { phase: "live" }, result };
    if ("centre" in result && state.mode === "camera") changes.centre = result.centre;
    if (result.recentre === "no_face") changes.notice = { text: "No face was in view, so the zero has not changed." };
    return { ...changes, ...checkedClick(state, result) };
  },
  previewArrived: (_, preview) => ({ preview }),
  recentre: (state) => (state.result ? { command: { method: "recentre" }, notice: null } : {}),
  clearCentre: (state) => ({ command: { method: "clearCentre" }, ...(state.mode !== "source" && { centre: null }) }),
  follow: (_, pointPx) => ({
    command: { method: "follow", value: pointPx },
    nResultsToCheck: pointPx ? CLICK_RESULTS : 0,
    notice: null,
  }),
  rename: (_, name) => ({ name }),
  retryStream: (state) => ({ nStreamTries: state.nStreamTries + 1 }),
};

const optionTransitions = {
  setOption(state, [name, value]) {
    const change = { [name]: value };
    if (state.mode === "source") {
      const source = { ...state.server.source, options: { ...state.server.source.options, ...change } };
      return { command: { method: "configure", value: change }, server: { ...state.server, source } };
    }
    if (state.mode === "photo" && name === "rotate") return { photoRequest: { ...state.photo.request, rotate: value } };
    return CAMERA_OPTIONS.includes(name) ? withProfile(state, change) : { options: { ...state.options, ...change } };
  },
  setMirrorPreview: (_, isMirrorPreview) => ({ isMirrorPreview }),
  setDrawingRegion: (_, isDrawingRegion) => ({ isDrawingRegion }),
  regionDrawn: (state, box) => ({ ...optionTransitions.setOption(state, ["region_px", box]), isDrawingRegion: false }),
  savedElsewhere: (_, saved) => saved,
};

const photoTransitions = {
  // The mode changes only once the file has proved to be a photo, so a wrong file stops nothing.
  openPhoto: (_, file) => ({ photoRequest: { file, rotate: 0 }, notice: null }),
  photoMeasured: (state, { result, notice }) => ({
    ...enter("photo"),
    photo: { request: state.photoRequest, result, faceIndex: 0 },
    notice,
  }),
  photoFailed: (_, text) => ({ photoRequest: null, notice: { text } }),
  chooseFace: (state, faceIndex) => ({ photo: { ...state.photo, faceIndex } }),
};

const TRANSITIONS = {
  ...modeTransitions,
  ...serverTransitions,
  ...cameraTransitions,
  ...feedTransitions,
  ...optionTransitions,
  ...photoTransitions,
  ...lensTransitions,
  ...captureTransitions,
};

export function transition(state, event, detail) {
  const next = { ...state, ...TRANSITIONS[event](state, detail) };
  const request = next.photoRequest ?? next.photo?.request;
  const isPhotoOutdated = request && JSON.stringify(photoOptions(next)) !== JSON.stringify(photoOptions(state));
  return isPhotoOutdated ? { ...next, photoRequest: { ...request } } : next;
}
