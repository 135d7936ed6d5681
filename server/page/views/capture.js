// The guided capture's card. Its live advice is the hint on the stage, where the user is looking.

import { LEAST_VIEWS } from "../state/capture.js";
import { $, onPress, sentence, setText, showText } from "./dom.js";

const PAPERS = { "board-a4": "a4", "board-letter": "letter", "board-screen": null };
const BOARD_SIDES = { least: 3, most: 50 };

export function captureView(store, server) {
  const { dispatch } = store;
  onPress($("finish"), () => dispatch("solve"));
  onPress($("restart"), () => dispatch("restartCapture"));
  onPress($("cancel"), () => dispatch("closeCapture"));
  $("fisheye").addEventListener("change", () => dispatch("setFisheye", $("fisheye").checked));
  $("board").addEventListener("change", () => {
    const board = boardSize($("board").value);
    const rule = `Give the inner corners across and down, such as 9x6, each from ${BOARD_SIDES.least} to ${BOARD_SIDES.most}.`;
    showText("board-problem", board ? "" : rule);
    $("board").ariaInvalid = String(!board);
    if (board) dispatch("setBoard", board);
  });

  store.watch(
    (state) => state.capture?.board,
    ({ capture }) => {
      const board = capture?.board ?? "auto";
      $("board").value = board === "auto" ? "" : board;
      showText("board-problem", "");
      for (const [id, paper] of Object.entries(PAPERS))
        $(id).href = server.url("v1/calibration/board", { board, paper });
    },
  );
  store.watch((state) => state.capture, showProgress);
  store.onChange(
    (state) => state.mode === "calibrating",
    ({ mode }) => {
      const isOpen = mode === "calibrating";
      $("capture").hidden = !isOpen;
      if (isOpen || mode === "camera") $(isOpen ? "capture-title" : "calibrate").focus({ preventScroll: true });
      scrollTo(0, 0); // on a phone, the preview is above the button that was pressed
    },
  );
}

/** "auto" for an empty field, and null for one that is no size. */
function boardSize(text) {
  if (["", "auto"].includes(text.trim().toLowerCase())) return "auto";
  const sides = /^\s*(\d+)\s*[x×*, ]\s*(\d+)\s*$/i.exec(text)?.slice(1).map(Number);
  return sides?.every((side) => BOARD_SIDES.least <= side && side <= BOARD_SIDES.most) ? sides.join("x") : null;
}

function showProgress({ capture }) {
  if (!capture) return;
  const { views, live, foundBoard, isSolving, isFisheye, verdict, lensId } = capture;
  const wanted = live?.wanted ?? 15;
  Object.assign($("views"), { max: wanted, value: views.length });
  const count = views.length < wanted ? `${views.length} of ${wanted} views` : `${views.length} views`;
  setText("view-count", foundBoard ? `${count} of a ${foundBoard} board` : count);
  showText("verdict", sentence(verdict));
  $("fisheye").checked = isFisheye;
  $("finish").disabled = isSolving || views.length < LEAST_VIEWS;
  $("restart").disabled = views.length === 0;
  setText("cancel", lensId ? "Done" : "Cancel");
}
