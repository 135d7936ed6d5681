// The guided capture of a calibration board. The server judges each view.

import { ServerError } from "./firstpose.js";
import { $ } from "./readout.js";

const PAUSE_MS = 150;
const LEAST_VIEWS = 5;
const MOST_VIEWS = 40;
const LONGEST_SIDE_PX = 1280;

/** Resolves to the server's calibration, or to null if the user cancels or the camera changes. */
export async function captureBoard(server, webcam, overlay) {
  const { track, key } = webcam;
  let views = [];
  let isCancelled = false;
  let isFinishing = false;
  let refusal = null;
  const board = () => ({ board: $("board").value });
  const linkBoards = () => {
    for (const paper of ["a4", "letter", "screen"]) {
      $(`board-${paper}`).href = server.url("v1/calibration/board", { ...board(), paper: paper === "screen" ? null : paper });
    }
  };
  $("cancel").onclick = () => (isCancelled = true);
  $("finish").onclick = () => (isFinishing = true);
  $("board").onchange = () => {
    views = [];
    linkBoards();
  };
  linkBoards();
  $("capture").hidden = false;
  $("capture").scrollIntoView({ block: "nearest" });

  const isOver = () => isCancelled || webcam.track !== track || webcam.key !== key;
  try {
    while (!isOver()) {
      try {
        const image = new Blob([webcam.grab(0.95, LONGEST_SIDE_PX)]);
        const taken = views.map(({ signature }) => signature);
        const view = await server.request("v1/calibration/view", { ...board(), taken }, image);
        if (isOver()) break;
        if (view.signature) {
          views = [...views, { ...view, image }].slice(-MOST_VIEWS);
          refusal = null;
        }
        overlay.drawCorners(webcam.size(LONGEST_SIDE_PX), views.map(({ corners_px }) => corners_px), view.corners_px);
        Object.assign($("views"), { max: view.wanted, value: views.length });
        $("advice").textContent = refusal ?? `${views.length} of ${view.wanted} views. ${view.advice}`;
        $("finish").disabled = views.length < LEAST_VIEWS;
        if (isFinishing || (view.signature && views.length >= view.wanted)) {
          isFinishing = false;
          const form = new FormData();
          views.forEach((kept, index) => form.append("photos", kept.image, `view ${index + 1}`));
          const calibration = await server.request("v1/calibration", board(), form);
          return isOver() ? null : calibration;
        }
      } catch (error) {
        refusal = error instanceof ServerError ? error.message : null;
        $("advice").textContent = refusal ?? "The server cannot be reached. Trying again…";
      }
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    return null;
  } finally {
    $("capture").hidden = true;
    overlay.clear();
  }
}
