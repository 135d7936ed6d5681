// The controls that choose what the stage shows.

import { shownOptions, usesWebcam } from "../state/options.js";
import { $, offerFile, onPress, setText } from "./dom.js";

export function toolbarView(store) {
  wireModes(store);
  wireCameraChoice(store);
  wirePhotos(store);

  $("rotate").addEventListener("change", () => store.dispatch("setOption", ["rotate", Number($("rotate").value)]));
  $("mirror").addEventListener("change", () => store.dispatch("setMirrorPreview", $("mirror").checked));
  store.watch(
    (state) => [shownOptions(state).rotate, state.photoRequest, state.isMirrorPreview, state.mode],
    (state) => {
      $("rotate").value = state.photoRequest?.rotate ?? shownOptions(state).rotate ?? 0;
      $("mirror").checked = state.isMirrorPreview;
      $("mirror").disabled = state.mode === "photo";
    },
  );
}

function wireModes(store) {
  onPress($("start"), () => {
    store.dispatch("start");
    $("toggle").focus({ preventScroll: true }); // the pressed button has gone
  });
  onPress($("toggle"), () => store.dispatch(usesWebcam(store.state) ? "stop" : "start"));
  onPress($("show-source"), () => store.dispatch("showSource"));
  store.watch(
    (state) => [state.mode, state.server?.source?.can_control],
    (state) => {
      const hasSource = state.server?.source?.can_control;
      const startText = hasSource ? "Use this browser's camera" : "Start camera";
      setText("toggle", usesWebcam(state) ? "Stop camera" : startText);
      $("show-source").hidden = !hasSource || state.mode === "source";
    },
  );
}

function wireCameraChoice(store) {
  $("devices").addEventListener("change", () => {
    const device = store.state.devices.find(({ deviceId }) => deviceId === $("devices").value);
    if (device) store.dispatch("chooseCamera", device);
  });
  $("resolution").addEventListener("change", () =>
    store.dispatch("chooseCamera", { resolution: $("resolution").value }),
  );
  store.watch(
    (state) => [state.devices, state.wanted],
    ({ devices, wanted }) => {
      const options = devices.map((device, index) => new Option(deviceName(devices, index), device.deviceId));
      if (!devices.some(({ deviceId }) => deviceId === wanted.deviceId)) {
        const isKnownMissing = wanted.deviceId && devices.length > 0;
        const name = isKnownMissing ? `${wanted.label} (not connected)` : wanted.label || "Default camera";
        options.unshift(new Option(name, wanted.deviceId));
      }
      $("devices").replaceChildren(...options);
      $("devices").value = wanted.deviceId;
      $("resolution").value = wanted.resolution;
    },
  );
}

/** Webcams of one model have one label, so they are numbered. */
function deviceName(devices, index) {
  const { label } = devices[index];
  const twins = devices.filter((other) => other.label === label);
  return twins.length > 1 ? `${twins.indexOf(devices[index]) + 1}: ${label || "Camera"}` : label || "Camera";
}

function wirePhotos(store) {
  offerFile("choose-photo", "photo-file", (file) => store.dispatch("openPhoto", file));
  onPress($("sample"), () => store.dispatch("openPhoto", null));

  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    event.preventDefault(); // or a drop would leave the page, and the camera with it
    document.body.classList.toggle("dragging", hasFiles(event));
  });
  document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    const [file] = event.dataTransfer.files;
    if (file) store.dispatch("openPhoto", file);
    else store.dispatch("notify", { text: "That is not a file. Save the picture first, then drop it here." });
  });
}
