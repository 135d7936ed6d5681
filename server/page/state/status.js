// What the page says about itself: a word for the header, its tone, and what to do about it.

import { isOtherCamera } from "./capture.js";
import { shownOptions, usesWebcam } from "./options.js";

const status = (tone, word, hint = "") => ({ tone, word, hint });
const CHECK_SERVER = "Check that firstpose serve is running. This page keeps trying.";

const FEEDS = {
  connecting: () => status("quiet", "Connecting…"),
  offline: () => status("bad", "Reconnecting…", `The server cannot be reached. ${CHECK_SERVER}`),
  silent: () => status("bad", "Server not answering", `No pose is coming back. ${CHECK_SERVER}`),
  frozen: () => status("bad", "Camera frozen", "The camera is sending no frames. Stop it and start it again."),
  refused: ({ feed }) => status("bad", "Frames refused", feed.detail),
  rejected: ({ feed }) => status("bad", "Settings refused", feed.detail),
  full: () => status("bad", "Server full", "The server has all the streams that it allows. This page keeps trying."),
  nameTaken: ({ name }) =>
    status(
      "bad",
      "Name taken",
      `Another tab or program is publishing as “${name}”. Close it, or change the name under Publish. ` +
        "This page takes over once the name is free.",
    ),
  sourceSilent: ({ server: { source } }) => {
    if (source.state === "ended") return status("quiet", "Video ended", "The server's video has ended.");
    if (source.state === "failed") return status("bad", "Source failed", source.detail ?? "");
    return status("bad", "No picture", "The server's camera is sending no frames. Check that it is plugged in.");
  },
  live: liveStatus,
};

function liveStatus(state) {
  if (state.result.faces.length) return status("good", "Tracking");
  if (state.result.is_pinned) return status("warn", "No face", "Waiting for the face that you chose.");
  const { region_px, max_distance_mm, min_confidence } = shownOptions(state);
  const isLimited = region_px || max_distance_mm || min_confidence;
  return status("warn", "No face", isLimited ? "No face is within the limits set under Whom to follow." : "");
}

function captureAdvice(state) {
  const { isSolving, trouble, live } = state.capture;
  if (isOtherCamera(state)) return "These views are of another camera, size or way up. Go back to it, or start over.";
  if (trouble) return trouble;
  if (isSolving) return "Working out the lens…";
  return live?.advice ?? "Show the board to the camera.";
}

function photoStatus({ photo }) {
  const count = photo.result.faces.length;
  if (count === 0) return status("warn", "Photo: no face", "If the photo is on its side, rotate it.");
  return status("good", `Photo: ${count} face${count > 1 ? "s" : ""}`);
}

export function statusOf(state) {
  if (state.link === "signedOut") return status("bad", "Signed out", "The server's token has changed.");
  if (state.photoRequest) return status("quiet", "Measuring the photo…");
  if (state.mode === "photo") return photoStatus(state);
  if (state.mode === "idle")
    return state.link === "down" ? status("bad", "Server offline") : status("quiet", "Camera off");
  if (usesWebcam(state) && state.isUnplugged) {
    return status("bad", "Camera unplugged", "Plug it in again, or choose another camera.");
  }
  if (usesWebcam(state) && !state.camera) {
    return status("quiet", "Starting the camera…", "If the browser asks, allow the camera.");
  }
  if (state.mode === "calibrating")
    return status(state.capture.trouble ? "bad" : "quiet", "Calibrating", captureAdvice(state));
  return FEEDS[state.feed.phase](state);
}
