// The page's controls, wired to the webcam and the server.

import { captureBoard } from "./capture.js";
import { Overlay } from "./drawing.js";
import { Firstpose } from "./firstpose.js";
import { $, clearReadout, showFrame, showPose, showProblem, showState } from "./readout.js";
import { Webcam } from "./webcam.js";

const server = new Firstpose();
const webcam = new Webcam($("video"));
const overlay = new Overlay($("overlay"));
const address = new URLSearchParams(location.search);
let stream = null;
let isCapturing = false;
let nextFrame = 0;

if (address.has("token")) {
  address.delete("token"); // the cookie has it now, and the address bar should not
  window.history.replaceState(null, "", address.size ? `?${address}` : location.pathname);
}

/** An event handler that shows what went wrong. */
const explained = (action) => async (event) => {
  showProblem(null);
  try {
    await action(event);
  } catch (error) {
    showProblem(error instanceof TypeError ? `The server cannot be reached (${error.message}).` : error.message);
  }
};

async function loadMesh() {
  if (!overlay.triangles.length) overlay.triangles = (await server.request("v1/mesh")).triangles;
}

function show(view) {
  $("video").hidden = view !== "video";
  $("photo").hidden = view !== "photo";
  $("welcome").hidden = view !== "welcome";
  $("toggle").textContent = view === "video" ? "Stop camera" : "Start camera";
  $("recentre").disabled = view !== "video";
  $("mirror").disabled = view === "photo";
  $("picture").classList.toggle("mirrored", view === "video" && $("mirror").checked);
}

function stopCamera() {
  $("video").cancelVideoFrameCallback(nextFrame);
  stream?.close();
  stream = null;
  webcam.stop();
  overlay.clear();
  clearReadout();
  showCalibration(null);
  show("welcome");
  showState("idle", "Camera off");
}

async function startCamera(deviceId) {
  stopCamera();
  await loadMesh();
  await webcam.start(deviceId);
  webcam.track.onended = () => {
    stopCamera();
    showProblem("The camera was unplugged or switched off.");
  };
  const current = webcam.track.getSettings().deviceId;
  const devices = await webcam.devices();
  $("devices").replaceChildren(...devices.map((it) => new Option(it.label, it.deviceId, false, it.deviceId === current)));
  $("devices").hidden = false;
  show("video");
  openStream();
}

function openStream() {
  stream?.close();
  const own = (stream = server.stream({ landmarks: true, name: address.get("name") }));
  const on = (type, handle) => own.addEventListener(type, ({ detail }) => stream === own && handle(detail));
  showState("idle", "Connecting…");
  on("open", () => showProblem(null));
  on("error", ({ detail }) => showProblem(detail));
  on("close", () => {
    overlay.clear();
    clearReadout();
    showState("offline", "Reconnecting…");
  });
  on("result", (result) => {
    if (isCapturing) return;
    showState(...(result.faces.length ? ["tracking", "Tracking"] : ["lost", "No face"]));
    overlay.drawFaces(result);
    showFrame(result);
  });
  applySavedCalibration();
  $("video").cancelVideoFrameCallback(nextFrame);
  sendFrames();
}

function sendFrames() {
  nextFrame = $("video").requestVideoFrameCallback(sendFrames);
  const timestampS = performance.now() / 1000;
  if (stream.isReady && !isCapturing) stream.send(webcam.grab(0.85), { timestampS });
}

async function showPhoto(file) {
  stopCamera();
  await loadMesh();
  const result = await server.pose(file, { landmarks: true });
  if (stream) return; // the camera was started meanwhile
  URL.revokeObjectURL($("photo").src);
  $("photo").src = URL.createObjectURL(file);
  show("photo");
  const count = result.faces.length;
  showState(count ? "tracking" : "lost", count ? `Photo: ${count} face${count > 1 ? "s" : ""}` : "Photo: no face");
  overlay.drawFaces(result);
  showPose(result);
}

const calibrationKey = () => `firstpose camera: ${webcam.key}`;

function applySavedCalibration() {
  if (!stream) return;
  const saved = JSON.parse(localStorage.getItem(calibrationKey()));
  stream.configure({ camera: saved?.camera ?? null });
  showCalibration(saved);
}

function saveCalibration(calibration) {
  localStorage.setItem(calibrationKey(), JSON.stringify(calibration));
  applySavedCalibration();
}

function showCalibration(saved) {
  $("forget").hidden = !saved;
  $("download").hidden = $("calibrated").hidden = !saved?.camera_yaml;
  if (!saved?.camera_yaml) return;
  $("download").href = `data:application/yaml,${encodeURIComponent(saved.camera_yaml)}`;
  $("calibrated").textContent = [
    `Focal length ${saved.camera.fx.toFixed(1)} ± ${saved.deviations.fx.toFixed(1)} px, RMS ${saved.rms_px.toFixed(2)} px,`,
    `${(100 * saved.coverage).toFixed(0)}% covered.`,
    ...saved.advice,
  ].join(" ");
}

async function calibrate() {
  if (!stream) await startCamera($("devices").value);
  isCapturing = $("calibrate").disabled = true;
  clearReadout();
  showState("idle", "Calibrating");
  try {
    const calibration = await captureBoard(server, webcam, overlay);
    if (calibration) saveCalibration(calibration);
  } finally {
    isCapturing = $("calibrate").disabled = false;
  }
}

async function loadCameraFile(file) {
  const camera = await server.request("v1/camera", {}, file);
  if (!stream) await startCamera($("devices").value);
  await server.pose(new Blob([webcam.grab(0.5)]), { camera }); // refuses a camera of another aspect ratio
  saveCalibration({ camera });
}

function offerFile(button, input, use) {
  $(button).onclick = () => $(input).click();
  $(input).onchange = explained(() => {
    const [file] = $(input).files;
    $(input).value = "";
    return file && use(file);
  });
}

$("start").onclick = $("toggle").onclick = explained(() => (stream ? stopCamera() : startCamera()));
$("devices").onchange = explained(() => startCamera($("devices").value));
$("video").onresize = applySavedCalibration; // a phone that turns is another camera
$("recentre").onclick = () => stream.recentre();
$("mirror").onchange = () => show(stream ? "video" : "welcome");
$("sample").onclick = explained(async () => showPhoto(await (await fetch(server.url("page/sample.jpg"))).blob()));
$("calibrate").onclick = explained(calibrate);
$("forget").onclick = () => {
  localStorage.removeItem(calibrationKey());
  applySavedCalibration();
};
offerFile("choose-photo", "photo-file", showPhoto);
offerFile("choose-camera", "camera-file", loadCameraFile);

document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = explained((event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const [file] = event.dataTransfer.files;
  return file && showPhoto(file);
});
