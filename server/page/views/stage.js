// The stage: the picture, turned and mirrored as the user wants, with the overlay on it.

import { shownOptions, shownResult, usesWebcam } from "../state/options.js";
import { $, beforeRepaint, freshContext } from "./dom.js";
import { drawOverlay } from "./overlay.js";

/** The size of the frame on the stage, and how it is shown. Null if there is none. */
export function layoutOf(state) {
  const frame = usesWebcam(state) ? state.camera : shownResult(state)?.camera;
  if (!frame) return null;
  // The capture's advice speaks of the edges of the frame as the camera gives it.
  const rotate = state.mode === "calibrating" ? 0 : (shownOptions(state).rotate ?? 0);
  return {
    width: frame.width,
    height: frame.height,
    rotate,
    isMirrored: state.mode !== "photo" && state.isMirrorPreview,
  };
}

/** From the frame's pixels to the stage's CSS pixels. */
export function stageFromFrame({ width, height, rotate, isMirrored }) {
  const { clientWidth, clientHeight } = $("stage");
  const [shownWidth, shownHeight] = rotate % 180 ? [height, width] : [width, height];
  const scale = Math.min(clientWidth / shownWidth, clientHeight / shownHeight);
  return new DOMMatrix()
    .translate(clientWidth / 2, clientHeight / 2)
    .scale(isMirrored ? -scale : scale, scale)
    .rotate(rotate)
    .translate(-(width - 1) / 2, -(height - 1) / 2);
}

export function stageView(store) {
  const redraw = beforeRepaint(() => draw(store.state));
  store.watch((state) => state, redraw);
  new ResizeObserver(redraw).observe($("stage"));

  store.watch(
    (state) => [state.mode, state.camera],
    (state) => {
      document.body.dataset.mode = state.mode;
      $("welcome").hidden = state.mode !== "idle";
      $("video").hidden = !usesWebcam(state) || !state.camera;
      $("photo").hidden = state.mode !== "photo" && state.mode !== "source";
    },
  );
  store.watch((state) => state.photo?.result.preview ?? state.preview, showStill);
}

/** A photo's preview is a data URL, and the source's is a Blob. */
function showStill(state) {
  const still = state.photo?.result.preview ?? state.preview;
  URL.revokeObjectURL($("photo").src);
  if (still) $("photo").src = still instanceof Blob ? URL.createObjectURL(still) : still;
  else $("photo").removeAttribute("src");
}

function draw(state) {
  const context = freshContext($("overlay"));
  const layout = layoutOf(state);
  $("picture").style.visibility = layout ? "" : "hidden";
  if (!layout) return;
  const matrix = stageFromFrame(layout);
  // The picture and the overlay are placed by one matrix, so they cannot part.
  Object.assign($("picture").style, {
    width: `${layout.width}px`,
    height: `${layout.height}px`,
    transform: matrix.translate(-0.5, -0.5).toString(),
  });
  drawOverlay(context, matrix, layout, state);
}
