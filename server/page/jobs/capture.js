// The guided capture: it shows the server frame after frame, and then has it solve the views that were kept.

import { isOtherCamera } from "../state/capture.js";
import { explained, newId, pause, within } from "./runner.js";

const PAUSE_MS = 150;
const RETRY_MS = 1000;
const SLOW_MS = 4000;
const VIEW_MS = 15_000; // the server gives a view 10 s, and a solution 120 s
const SOLVE_MS = 150_000;
const LONGEST_SIDE_PX = 1280;
const JPEG_QUALITY = 0.95;

export const captureJob = {
  key(state) {
    if (state.mode !== "calibrating" || !state.camera || isOtherCamera(state)) return null;
    const { board, isFisheye, isSolving, views } = state.capture;
    return [state.camera, board, isFisheye, isSolving, views.length === 0];
  },
  run: (context) => (context.store.state.capture.isSolving ? solve(context) : collect(context)),
};

const boardOf = (capture) => capture.foundBoard ?? capture.board;

async function collect(context) {
  const { signal, dispatch } = context;
  while (!signal.aborted) {
    const slow = setTimeout(() => dispatch("captureTroubled", "Waiting for the server…"), SLOW_MS);
    let pauseMs = PAUSE_MS;
    try {
      dispatch("viewJudged", await judgeFrame(context));
    } catch (error) {
      dispatch("captureTroubled", explained(error));
      pauseMs = RETRY_MS;
    }
    clearTimeout(slow);
    await pause(pauseMs);
  }
}

async function judgeFrame({ server, store, video, signal }) {
  const { capture, camera, isMirrorPreview } = store.state;
  const step = Math.ceil(Math.max(camera.width, camera.height) / LONGEST_SIDE_PX);
  const canvas = new OffscreenCanvas(Math.round(camera.width / step), Math.round(camera.height / step));
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingQuality = "high";
  context.drawImage(video, 0, 0, canvas.width, canvas.height);
  const image = await canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });

  const taken = capture.views.map(({ signature }) => signature);
  const query = { board: boardOf(capture), taken, preview_mirrored: isMirrorPreview };
  const answer = await server.request("v1/calibration/view", query, image, within(VIEW_MS, signal));
  const cornersPx = answer.corners_px.map((corner) => corner.map((value) => (value + 0.5) * step - 0.5));
  return {
    live: { ...answer, cornersPx },
    view: answer.signature && { image, signature: answer.signature, cornersPx },
  };
}

async function solve({ server, store, signal, dispatch }) {
  const { capture, camera } = store.state;
  const form = new FormData();
  for (const [index, { image }] of capture.views.entries()) form.append("photos", image, `view ${index + 1}`);
  const query = { board: boardOf(capture), fisheye: capture.isFisheye };
  try {
    const calibration = await server.request("v1/calibration", query, form, within(SOLVE_MS, signal));
    const date = new Date().toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    dispatch("solved", { id: newId(), lens: { ...calibration, title: `${camera.label || "Camera"}, ${date}` } });
  } catch (error) {
    dispatch("solveFailed", explained(error));
  }
}
