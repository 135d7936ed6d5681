// Transitions for the guided capture of a calibration board. The server judges each view.

import { withLens } from "./lenses.js";
import { cameraKey } from "./options.js";

export const LEAST_VIEWS = 5;
const VIEWS_BETWEEN_TRIES = 3; // after a solution that fell short; one more view would seldom change it

export function newCapture({ board = "auto", isFisheye = false } = {}) {
  return {
    board, // as the user gave it
    foundBoard: null,
    isFisheye,
    cameraKey: null, // of the camera that took the views
    views: [], // { image, signature, cornersPx }, with pixels of the camera's frames
    nNewViews: VIEWS_BETWEEN_TRIES,
    live: null, // the server's word on the newest frame
    trouble: null, // why there is no such word
    isSolving: false,
    verdict: null, // on the last solution
    lensId: null, // where that solution is saved
  };
}

/** Views from two cameras, or from a phone held two ways, cannot be solved together. */
export function isOtherCamera({ capture, camera }) {
  return capture.cameraKey !== null && capture.cameraKey !== cameraKey(camera);
}

/** A hand that hid a whole row in the first view made the board seem smaller than it is. */
function isLargerBoard({ board, foundBoard }, live) {
  if (board !== "auto" || !foundBoard || live.reason !== "other_board" || !live.board) return false;
  const nCorners = (size) => size.split("x").reduce((product, side) => product * side, 1);
  return nCorners(live.board) > nCorners(foundBoard);
}

const changed = (state, changes) => ({ capture: { ...state.capture, ...changes } });

export const captureTransitions = {
  restartCapture: (state) => ({ capture: newCapture(state.capture) }),
  setBoard(state, board) {
    const isSameBoard = [state.capture.board, state.capture.foundBoard].includes(board);
    return isSameBoard ? changed(state, { board }) : { capture: newCapture({ ...state.capture, board }) };
  },
  setFisheye: (state, isFisheye) => changed(state, { isFisheye, verdict: null }),

  viewJudged(state, { live, view }) {
    if (isLargerBoard(state.capture, live))
      return { capture: { ...newCapture(state.capture), foundBoard: live.board } };
    if (!view) return changed(state, { live, trouble: null });
    const nNewViews = state.capture.nNewViews + 1;
    return changed(state, {
      live,
      trouble: null,
      views: [...state.capture.views, view].slice(-live.most),
      nNewViews,
      foundBoard: live.board,
      cameraKey: cameraKey(state.camera),
      isSolving: live.ready && nNewViews >= VIEWS_BETWEEN_TRIES,
    });
  },
  captureTroubled: (state, trouble) => changed(state, { trouble }),

  solve: (state) => changed(state, { isSolving: state.capture.views.length >= LEAST_VIEWS }),
  solveFailed: (state, verdict) => changed(state, { isSolving: false, nNewViews: 0, verdict }),
  solved(state, { id, lens }) {
    const lensId = state.capture.lensId ?? id; // more views improve this capture's lens, and add no other
    const saved = withLens(state, lensId, lens);
    if (lens.advice.length === 0) {
      const notice = { text: "Calibrated. This camera now uses the result.", isGood: true };
      return { ...saved, mode: "camera", capture: null, notice };
    }
    const verdict = `Saved and in use. More views may improve it: ${lens.advice.join(" ")}`;
    return { ...saved, ...changed(state, { isSolving: false, nNewViews: 0, verdict, lensId }) };
  },
};
