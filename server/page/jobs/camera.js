// The user's webcams: listing them, opening one, and explaining why it will not open.

import { usesWebcam } from "../state/options.js";

const REASONS = {
  NotAllowedError: "Camera access was denied. Allow it with the icon beside the address bar, then start again.",
  NotFoundError: "No camera was found. Connect one, or open a photo.",
  NotReadableError: "The camera could not be started. Close any program that is using it, or choose another camera.",
};
const MISSING = ["OverconstrainedError", "NotFoundError"];

async function listDevices(dispatch) {
  const devices = await navigator.mediaDevices.enumerateDevices();
  const cameras = devices.filter(({ kind, deviceId }) => kind === "videoinput" && deviceId); // no ids until allowed
  dispatch(
    "devicesListed",
    cameras.map(({ deviceId, label }) => ({ deviceId, label })),
  );
}

export const deviceListJob = {
  key: () => (navigator.mediaDevices ? "always" : null),
  run({ dispatch }) {
    navigator.mediaDevices.addEventListener("devicechange", () => listDevices(dispatch));
    return listDevices(dispatch);
  },
};

export const cameraJob = {
  key: (state) => (usesWebcam(state) ? state.nCameraTries : null),
  async run({ store, video, signal, dispatch }) {
    signal.addEventListener("abort", () => {
      video.srcObject = null;
      store.dispatch("cameraClosed");
    });
    if (!navigator.mediaDevices) {
      dispatch("cameraFailed", "Browsers offer the camera only on localhost or over https. Photos work anywhere.");
      return;
    }
    try {
      await play(await open(store.state.wanted, dispatch), video, signal, dispatch);
    } catch (error) {
      dispatch("cameraFailed", REASONS[error.name] ?? `The camera could not be started: ${error.message}`);
    }
    await listDevices(store.dispatch); // the browser names them once it has asked, even if this one was busy
  },
};

/** `resolution` is like "1280x720" or "1280x720@60". The browser takes the camera's nearest mode. */
async function open({ deviceId, label, resolution }, dispatch) {
  const [width, height, frameRate] = resolution ? resolution.split(/[x@]/).map(Number) : [];
  // A browser's own cropping would change the field of view behind a calibration's back.
  const mode = { width, height, frameRate, resizeMode: "none" };
  const openAny = () => navigator.mediaDevices.getUserMedia({ video: { ...mode, facingMode: "user" } });
  if (!deviceId) return openAny();
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { ...mode, deviceId: { exact: deviceId } } });
  } catch (error) {
    if (!MISSING.includes(error.name)) throw error;
    const media = await openAny();
    const other = media.getVideoTracks()[0].label;
    if (other !== label) dispatch("notify", { text: `${label} is not connected, so this is ${other}.` });
    return media;
  }
}

async function play(media, video, signal, dispatch) {
  const [track] = media.getVideoTracks();
  if (signal.aborted) {
    track.stop(); // the browser's question cannot be withdrawn
    return;
  }
  signal.addEventListener("abort", () => track.stop());
  track.addEventListener("ended", () => dispatch("cameraUnplugged"));
  const { deviceId } = track.getSettings();
  const announce = () => {
    if (track.readyState !== "live" || video.videoWidth === 0) return;
    dispatch("cameraOpened", { deviceId, label: track.label, width: video.videoWidth, height: video.videoHeight });
  };
  video.addEventListener("resize", announce, { signal }); // the first frame, and a phone that turns
  video.srcObject = media;
  await video.play();
}
