// The two feeds of live results: the webcam's stream, and the server's own source.

import { onVideoFrames } from "../firstpose.js";
import { streamOptions } from "../state/options.js";

const STALE_MS = 1500; // longer than any webcam's pause between frames, and short enough to notice
const REFUSALS = { name_taken: "nameTaken", full: "full", bad_option: "rejected" };

const optionsText = (state) => JSON.stringify(streamOptions(state));

export const trackingJob = {
  key(state) {
    if (state.mode !== "camera" || !state.camera || state.link === "signedOut") return null;
    return [state.camera, state.name, state.nStreamTries];
  },
  run(context) {
    const { server, store, video, signal, dispatch } = context;
    const { name, centre } = store.state;
    const stream = server.stream({ ...streamOptions(store.state), landmarks: true, name: name || null, centre });

    let frameAtMs = performance.now();
    const send = (picture) => {
      frameAtMs = performance.now();
      stream.sendPicture(picture);
    };
    onVideoFrames(video, send, { signal });
    // A stream that is ready has had its frames answered, so it is the camera that has stopped.
    const isFrozen = () => stream.isReady && performance.now() - frameAtMs > STALE_MS / 2;
    report(stream, context, () => (isFrozen() ? "frozen" : "silent"));

    stream.addEventListener("result", ({ detail }) => dispatch("resultArrived", detail));
    stream.addEventListener("error", ({ detail: error }) => {
      // The query is checked whole, so poses never go on under other settings than those shown.
      if (error.code === "bad_message") dispatch("retryStream");
    });
    const reconfigure = (state) => {
      if (stream.signal.aborted) dispatch("retryStream");
      else stream.configure(streamOptions(state));
    };
    store.onChange(optionsText, reconfigure, signal);
  },
};

export const sourceJob = {
  key: (state) => (state.mode === "source" && state.link !== "signedOut" ? "source" : null),
  run(context) {
    const { server, store, dispatch } = context;
    const source = server.source();
    report(source, context, () => (store.state.link === "up" ? "sourceSilent" : "silent"));

    source.addEventListener("result", ({ detail: result }) => {
      if (result.reason || result.fault === "disconnected") dispatch("feedChanged", { phase: "sourceSilent" });
      else dispatch("resultArrived", result);
    });
    source.addEventListener("preview", ({ detail: jpeg }) => dispatch("previewArrived", jpeg));
    source.addEventListener("error", ({ detail: error }) => {
      if (error.code === "bad_message") dispatch("notify", { text: error.detail });
    });
  },
};

/** Tie a connection to its job: pass on the user's commands, and say so whenever results are not coming. */
function report(connection, { store, signal, dispatch }, phaseOfSilence) {
  let answerAtMs = 0;
  let wasRefused = false;
  const change = (phase, detail) => dispatch("feedChanged", { phase, detail });

  change("connecting");
  for (const type of ["open", "result", "error"]) {
    connection.addEventListener(type, () => (answerAtMs = performance.now()));
  }
  connection.addEventListener("error", ({ detail: error }) => {
    wasRefused = error.code in REFUSALS;
    if (wasRefused) change(REFUSALS[error.code], error.detail);
    else if ("frame" in error) change("refused", error.detail);
  });
  connection.addEventListener("close", () => {
    if (!wasRefused) change("offline");
    wasRefused = false;
  });
  const watchdog = setInterval(() => {
    if (connection.isOpen && performance.now() - answerAtMs > STALE_MS) change(phaseOfSilence());
  }, STALE_MS / 5);

  store.onChange(
    (state) => state.command,
    ({ command }) => connection[command.method](command.value),
    signal,
  );
  signal.addEventListener("abort", () => {
    clearInterval(watchdog);
    connection.close();
  });
}
