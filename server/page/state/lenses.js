// Transitions for the calibrations that the browser keeps. Adding one never removes another.

import { fitsCamera, withProfile } from "./options.js";

export function withLens(state, id, lens) {
  const lenses = { ...state.lenses, [id]: lens };
  if (fitsCamera(lens, state.camera)) return { lenses, ...withProfile(state, { lens: id }) };
  const text =
    `${lens.title} is for ${lens.camera.width}×${lens.camera.height} images, and this camera gives ` +
    `${state.camera.width}×${state.camera.height}. Another shape means another field of view, so it is not in use.`;
  return { lenses, notice: { text } };
}

export const lensTransitions = {
  chooseLens: (state, lens) => withProfile(state, { lens }),
  setFieldOfView: (state, fovDeg) => withProfile(state, { ...(fovDeg && { lens: "fov" }), fovDeg }),
  setLensForPhotos: (_, isLensForPhotos) => ({ isLensForPhotos, notice: null }),

  forgetLens(state, id) {
    const { [id]: lens, ...lenses } = state.lenses;
    const undo = ["restoreLens", { id, lens }];
    return { lenses, notice: { text: `${lens.title} is forgotten.`, isGood: true, undo } };
  },
  // The cameras that used it still name it, so it is in force again.
  restoreLens: (state, { id, lens }) => ({ lenses: { ...state.lenses, [id]: lens }, notice: null }),

  openLensFile: (_, file) => ({ lensFile: { file, answers: {}, question: null }, notice: null }),
  lensFileAsked: (state, question) => ({ lensFile: { ...state.lensFile, question } }),
  answerLensFile({ lensFile: { file, answers, question } }, answer) {
    return { lensFile: { file, answers: { ...answers, [question.needs]: answer }, question: null } };
  },
  closeLensFile: (_, text) => ({ lensFile: null, notice: text ? { text } : null }),
  lensFileRead(state, { id, lens }) {
    const isTwin = (other) =>
      other.title === lens.title && JSON.stringify(other.camera) === JSON.stringify(lens.camera);
    const twinId = Object.keys(state.lenses).find((otherId) => isTwin(state.lenses[otherId]));
    return { lensFile: null, ...withLens(state, twinId ?? id, lens) };
  },
};
