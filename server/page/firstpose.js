// The firstpose client for browsers. It is one file with no dependencies: import it from a server, or copy it.
// firstpose.d.ts has its types.

const OWN_SERVER = new URL("..", import.meta.url);
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;
const PATIENCE_MS = 8000; // a socket that stays silent for this long is taken for dead, as after a laptop's sleep
const REFUSED = 1008; // the close code for bad options, which would be as bad on the next try
const MOST_UNANSWERED_FRAMES = 2; // more would only grow stale in the network
const LONGEST_SEARCH_SIDE_PX = 1280;
const SEARCH_JPEG_QUALITY = 0.85;
const WINDOW_JPEG_QUALITY = 0.9; // a window has no pixels to spare, so any less would disturb the pose
const WINDOW_HEADER_BYTES = 24;
const OVERVIEW_HEADER_BYTES = 8;
const OVERVIEW_TAPS = 3; // a side, for each pixel: enough to average out the noise of a sensor

/** The server refused something, and the message is its reason. */
export class ServerError extends Error {
  constructor(message, status, answer = {}) {
    super(message);
    this.status = status;
    this.answer = answer;
  }
}

export class Firstpose {
  /** `url` defaults to the server that this module came from. */
  constructor(url = OWN_SERVER, { token } = {}) {
    this.base = new URL(String(url).replace(/\/?$/, "/"));
    this.token = token;
  }

  /** The faces in a Blob or File. */
  pose(image, options = {}, { signal } = {}) {
    return this.request("v1/pose", options, image, { signal });
  }

  /** A stream for frames. It reconnects by itself. */
  stream(options = {}) {
    return new PoseStream((current) => this.url("v1/stream", current), options);
  }

  /** The results of a named stream, as "result" events. It reconnects by itself. */
  listen(name, { acquisitionsOnly = false } = {}) {
    const query = acquisitionsOnly ? { only: "acquired" } : {};
    return new Connection(() => this.url(`v1/streams/${encodeURIComponent(name)}/poses`, query));
  }

  /** The results, pictures and controls of the server's own video source. It reconnects by itself. */
  source() {
    return new ControlledConnection(() => this.url("v1/source"));
  }

  /** The mean face for a three.js `BufferGeometry`, in the axes of `threeMatrix`. */
  async threeMesh({ eyeDistanceMm } = {}) {
    const mesh = await this.request("v1/mesh", { axes: "opengl", eye_distance_mm: eyeDistanceMm });
    return { positions: new Float32Array(mesh.vertices_mm.flat()), indices: mesh.triangles.flat() };
  }

  /** The JSON answer of any route: a POST if there is a body, else a GET. */
  async request(path, query = {}, body = undefined, { signal } = {}) {
    const response = await fetch(this.url(path, query), { method: body ? "POST" : "GET", body, signal });
    if (response.ok) return response.json();
    const answer = await response.json().catch(() => ({})); // a proxy's errors are not JSON
    throw new ServerError(
      answer.detail ?? `the server answered with status ${response.status}`,
      response.status,
      answer,
    );
  }

  url(path, query = {}) {
    const url = new URL(path, this.base);
    for (const [name, value] of Object.entries({ ...query, token: this.token })) {
      if (value != null) url.searchParams.set(name, typeof value === "string" ? value : JSON.stringify(value));
    }
    return url;
  }
}

// ---- Connections ----

/** Events: "open", "close", and with the server's message in `detail`, "result", "error" and "preview". */
class Connection extends EventTarget {
  #url;
  #retryMs = FIRST_RETRY_MS;
  #timer;
  #lifetime = new AbortController();

  constructor(url) {
    super();
    this.#url = url;
    this.#timer = setTimeout(() => this.#connect()); // later, so that the caller can add listeners first
  }

  get isOpen() {
    return this.socket?.readyState === WebSocket.OPEN;
  }

  /** Aborted once the connection has been closed for good. */
  get signal() {
    return this.#lifetime.signal;
  }

  close() {
    this.#lifetime.abort();
    clearTimeout(this.#timer);
    this.socket?.close();
  }

  /** Give up on this socket at once. A hung server would never complete the closing handshake. */
  reconnect() {
    if (!this.socket || this.signal.aborted) return;
    this.socket.onclose = null;
    this.socket.close();
    this.#closed();
  }

  #connect() {
    this.socket = new WebSocket(String(this.#url()).replace(/^http/, "ws"));
    this.#timer = setTimeout(() => this.reconnect(), PATIENCE_MS);
    this.socket.onopen = () => {
      clearTimeout(this.#timer);
      this.dispatchEvent(new Event("open"));
    };
    this.socket.onmessage = ({ data }) => this.#receive(data);
    this.socket.onclose = ({ code }) => {
      if (code === REFUSED) this.#lifetime.abort();
      this.#closed();
    };
  }

  #receive(data) {
    if (data instanceof Blob) {
      this.dispatchEvent(new CustomEvent("preview", { detail: data }));
      return;
    }
    const message = JSON.parse(data);
    if (message.type === "result") this.#retryMs = FIRST_RETRY_MS;
    this.dispatchEvent(new CustomEvent(message.type, { detail: message }));
  }

  #closed() {
    clearTimeout(this.#timer);
    if (!this.signal.aborted) {
      this.#timer = setTimeout(() => this.#connect(), this.#retryMs);
      this.#retryMs = Math.min(2 * this.#retryMs, LONGEST_RETRY_MS);
    }
    this.dispatchEvent(new Event("close"));
  }
}

class ControlledConnection extends Connection {
  configure(changes) {
    this.control({ ...changes, type: "configure" });
  }

  /** Stay with the face at this pixel of the frame. Null returns to the default rules. */
  follow(pointPx) {
    this.control({ type: "follow", point_px: pointPx });
  }

  /** Make the pose in the next frame the zero. That frame's result says whether it had a face. */
  recentre() {
    this.control({ type: "recentre" });
  }

  clearCentre() {
    this.control({ type: "clear_centre" });
  }

  control(message) {
    if (this.isOpen) this.socket.send(JSON.stringify(message));
  }
}

/** The server forgets a stream with its socket, so this keeps the options, the zero and the followed face. */
class PoseStream extends ControlledConnection {
  #options;
  #followed = null; // { pointPx, faceId }; the id is known once a result has a face at that point
  #nSent = 0;
  #nSettled = 0;
  #progressAtMs = 0;
  #wanted = null; // the window that the server asked for last
  #frameSize = null;
  #encoder = null;

  constructor(url, options) {
    super(() => url(this.#options));
    this.#options = { ...options };
    this.addEventListener("open", () => this.#resume());
    this.addEventListener("error", ({ detail }) => this.#settle(detail));
    this.addEventListener("result", ({ detail }) => {
      this.#settle(detail);
      if ("centre" in detail) this.#options.centre = detail.centre;
      this.#moveWithFollowed(detail.faces);
    });
    const watch = setInterval(() => this.#reconnectIfSilent(), PATIENCE_MS / 4);
    this.signal.addEventListener("abort", () => clearInterval(watch));
  }

  /** False while offline, or while the server has frames to catch up with. */
  get isReady() {
    return this.isOpen && this.#nSent - this.#nSettled < MOST_UNANSWERED_FRAMES;
  }

  /** Send an encoded image, or raw grey bytes if `raw_size` is set. Returns whether it was sent. */
  send(frame, { id, timestampS } = {}) {
    if (!this.isReady) return false;
    if (id != null || timestampS != null) this.control({ type: "frame", id, timestamp_s: timestampS });
    if (this.#nSent === this.#nSettled) this.#progressAtMs = performance.now();
    this.socket.send(frame);
    this.#nSent += 1;
    return true;
  }

  /** Send the part of a video, canvas, image or VideoFrame that the server wants, in grey. Returns whether it was sent. */
  sendPicture(picture, { id, timestampS = performance.now() / 1000 } = {}) {
    const size = pictureSize(picture);
    if (!this.isReady || size.includes(0)) return false;
    if (!this.#options.windows) this.configure({ windows: true });
    if (String(size) !== String(this.#frameSize)) this.#wanted = null;
    this.#frameSize = size;
    this.#encoder ??= new WindowEncoder();
    return this.send(this.#encoder.message(picture, this.#wanted, timestampS), { id });
  }

  /** Send every frame of a playing <video>, also while the tab is hidden, until `signal` or `close` ends it. */
  sendVideo(video, { signal = this.signal } = {}) {
    onVideoFrames(video, (picture) => this.sendPicture(picture), { signal: AbortSignal.any([signal, this.signal]) });
  }

  /** Change options. They also hold after a reconnection. */
  configure(changes) {
    const isNewCamera = changes.camera != null || changes.fov_deg != null;
    this.#options = { ...this.#options, ...(isNewCamera && { camera: null, fov_deg: null }), ...changes };
    this.#wanted = null;
    super.configure({ ...changes, name: undefined });
  }

  follow(pointPx) {
    this.#followed = pointPx ? { pointPx, faceId: null } : null;
    this.#wanted = null;
    super.follow(pointPx);
  }

  clearCentre() {
    this.#options.centre = null;
    super.clearCentre();
  }

  #resume() {
    this.#nSent = 0;
    this.#nSettled = 0;
    this.configure(this.#options); // they may have changed while the socket was opening
    if (this.#followed) this.follow(this.#followed.pointPx);
  }

  #settle(message) {
    if (!("frame" in message)) return;
    this.#nSettled = Math.max(this.#nSettled, message.frame + 1);
    this.#progressAtMs = performance.now();
    this.#wanted = message.next_window ?? null;
  }

  #moveWithFollowed(faces) {
    if (!this.#followed) return;
    const { pointPx, faceId } = this.#followed;
    const face = faces.find(({ id }) => id === faceId) ?? faceAt(faces, pointPx);
    if (!face) return;
    const [left, top, right, bottom] = face.box_px;
    this.#followed = { pointPx: [(left + right) / 2, (top + bottom) / 2], faceId: face.id };
  }

  #reconnectIfSilent() {
    const isWaiting = this.isOpen && this.#nSent > this.#nSettled;
    if (isWaiting && performance.now() - this.#progressAtMs > PATIENCE_MS) this.reconnect();
  }
}

/** The first of a result's faces whose box holds this pixel. */
export function faceAt(faces, [x, y]) {
  return faces.find(({ box_px: [left, top, right, bottom] }) => left <= x && x <= right && top <= y && y <= bottom);
}

// ---- Windows of a frame ----

function pictureSize(picture) {
  return [
    picture.videoWidth ?? picture.displayWidth ?? picture.naturalWidth ?? picture.width,
    picture.videoHeight ?? picture.displayHeight ?? picture.naturalHeight ?? picture.height,
  ];
}

/** A canvas that stays in main memory, since its pixels are read back for every frame. */
class Scratch {
  #context = document.createElement("canvas").getContext("2d", { alpha: false, willReadFrequently: true });

  sized(width, height) {
    const { canvas } = this.#context;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    return this.#context;
  }
}

class WindowEncoder {
  #cut = new Scratch();
  #output = new Scratch();
  #overview = new Scratch();

  /** "FPW1", the frame's size and the window's box as uint16, the time as a float64, and then a JPEG. */
  message(picture, wanted, timestampS) {
    const frameSize = pictureSize(picture);
    const jpeg = wanted ? this.#windowJpeg(picture, wanted) : this.#searchJpeg(picture, frameSize);
    const numbers = [...frameSize, ...(wanted?.box_px ?? [0, 0, ...frameSize])];
    const prefix = wanted?.overview_px ? this.#overviewPrefix(picture, wanted.overview_px) : [];
    const message = new Uint8Array(prefix.length + WINDOW_HEADER_BYTES + jpeg.length);
    message.set(prefix);
    const bytes = message.subarray(prefix.length);
    const header = new DataView(message.buffer, prefix.length);
    bytes.set(new TextEncoder().encode("FPW1"));
    for (const [index, value] of numbers.entries()) header.setUint16(4 + 2 * index, value, true);
    header.setFloat64(16, timestampS, true);
    for (let index = 0; index < jpeg.length; index++) bytes[WINDOW_HEADER_BYTES + index] = jpeg.charCodeAt(index);
    return message;
  }

  /** "FPO1", a size as uint16, and the whole frame in grey at that size. It tells the server that nobody has come. */
  #overviewPrefix(picture, [width, height]) {
    const context = this.#overview.sized(OVERVIEW_TAPS * width, OVERVIEW_TAPS * height);
    const { canvas } = context;
    context.drawImage(picture, 0, 0, canvas.width, canvas.height);
    const { data } = averagedGrey(context.getImageData(0, 0, canvas.width, canvas.height), width, height);
    const bytes = new Uint8Array(OVERVIEW_HEADER_BYTES + width * height);
    const header = new DataView(bytes.buffer);
    bytes.set(new TextEncoder().encode("FPO1"));
    header.setUint16(4, width, true);
    header.setUint16(6, height, true);
    for (let index = 0; index < width * height; index++) bytes[OVERVIEW_HEADER_BYTES + index] = data[4 * index];
    return bytes;
  }

  #windowJpeg(picture, { box_px: [left, top, right, bottom], size_px: [width, height] }) {
    const cut = this.#cut.sized(right - left, bottom - top);
    cut.drawImage(picture, -left, -top);
    const output = this.#output.sized(width, height);
    output.putImageData(averagedGrey(cut.getImageData(0, 0, right - left, bottom - top), width, height), 0, 0);
    return jpegOf(output, WINDOW_JPEG_QUALITY);
  }

  /** A search needs no exact pixels, so the browser's quicker shrinking will do. */
  #searchJpeg(picture, [frameWidth, frameHeight]) {
    const step = Math.ceil(Math.max(frameWidth, frameHeight) / LONGEST_SEARCH_SIDE_PX);
    const [width, height] = [frameWidth, frameHeight].map((side) => Math.ceil(side / step));
    const output = this.#output.sized(width, height);
    output.globalCompositeOperation = "copy";
    output.drawImage(picture, 0, 0, width, height);
    output.globalCompositeOperation = "saturation"; // black has none, so this leaves the luma alone
    output.fillRect(0, 0, width, height);
    return jpegOf(output, SEARCH_JPEG_QUALITY);
  }
}

/** Each pixel is the mean of its block. Browsers' own shrinking blurs or aliases, and that moves the pose. */
function averagedGrey(source, width, height) {
  const colours = source.data;
  const rowOf = (y) => Math.round((y * source.height) / height);
  const columnOf = (x) => Math.round((x * source.width) / width);
  const grey = new ImageData(width, height);
  const output = grey.data.fill(255);
  for (let y = 0; y < height; y++) {
    const top = rowOf(y);
    const bottom = rowOf(y + 1);
    for (let x = 0; x < width; x++) {
      const left = columnOf(x);
      const blockWidth = columnOf(x + 1) - left;
      let sum = 0;
      for (let row = top; row < bottom; row++) {
        const start = 4 * (row * source.width + left);
        for (let at = start; at < start + 4 * blockWidth; at += 4) {
          sum += 299 * colours[at] + 587 * colours[at + 1] + 114 * colours[at + 2]; // JPEG's luma, in thousandths
        }
      }
      const at = 4 * (y * width + x);
      output[at] = sum / (1000 * blockWidth * (bottom - top));
      output[at + 1] = output[at];
      output[at + 2] = output[at];
    }
  }
  return grey;
}

/** As a string of bytes. `toBlob` would wait for the browser to be idle, which adds whole frames of delay. */
function jpegOf(context, quality) {
  return atob(context.canvas.toDataURL("image/jpeg", quality).split(",")[1]);
}

// ---- A clock for frames that runs in a hidden tab ----

/**
 * Call `use` with each new frame of a playing <video>, until `signal` ends it. The picture is valid during the call.
 * A hidden or covered tab gets no `requestVideoFrameCallback`, and its timers fire once a second.
 */
export function onVideoFrames(video, use, { signal = new AbortController().signal } = {}) {
  if (signal.aborted) return;
  const track = video.srcObject?.getVideoTracks?.()[0];
  if (track && "MediaStreamTrackProcessor" in globalThis) {
    readTrack(track, use, signal);
    return;
  }
  const whileVisible = () => {
    if (signal.aborted) return;
    video.requestVideoFrameCallback(whileVisible);
    if (!document.hidden) use(video);
  };
  video.requestVideoFrameCallback(whileVisible);
  pollWhileHidden(video, track?.getSettings().frameRate || 30, use, signal);
}

async function readTrack(track, use, signal) {
  const reader = new MediaStreamTrackProcessor({ track }).readable.getReader();
  signal.addEventListener("abort", () => reader.cancel());
  while (true) {
    const { value: frame, done } = await reader.read();
    if (done) return;
    try {
      if (!signal.aborted) use(frame);
    } catch (error) {
      reportError(error); // as for an event listener: the next frame still comes
    } finally {
      frame.close(); // the camera has few buffers, and stops when they are all held
    }
  }
}

/** A worker's timers are not slowed. Nothing says when a frame is new, so a few of its pixels are compared. */
function pollWhileHidden(video, framesPerS, use, signal) {
  const side = 24;
  const samples = new OffscreenCanvas(side, side).getContext("2d", { willReadFrequently: true });
  samples.imageSmoothingEnabled = false; // averaging would remove the sensor's noise, which marks each frame
  let previous = "";
  const script = `setInterval(() => postMessage(0), ${1000 / framesPerS});`;
  const scriptUrl = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  const clock = new Worker(scriptUrl);
  clock.onmessage = () => {
    if (!document.hidden || signal.aborted) return;
    samples.drawImage(video, 0, 0, side, side);
    const current = samples.getImageData(0, 0, side, side).data.join();
    if (current !== previous) use(video);
    previous = current;
  };
  signal.addEventListener("abort", () => {
    clock.terminate();
    URL.revokeObjectURL(scriptUrl);
  });
}

// ---- three.js ----

/** For three.js's `Matrix4.fromArray`: column-major, in mm, for a model with y up that faces +z. */
export function threeMatrix({ rotation, translation_mm }) {
  const signs = [1, -1, -1];
  const columns = signs.map((sign, j) => [...signs.map((other, i) => sign * other * rotation[i][j]), 0]);
  return [...columns.flat(), ...signs.map((sign, i) => sign * translation_mm[i]), 1];
}

/** For `Matrix4.fromArray`: the projection of a result's `camera`, without its distortion. */
export function threeProjection({ width, height, fx, fy, cx, cy }, { nearMm = 50, farMm = 20_000 } = {}) {
  // Our pixel 0 is the centre of the first pixel, and WebGL's -1 is its outer edge.
  const shiftX = 1 - (2 * (cx + 0.5)) / width;
  const shiftY = (2 * (cy + 0.5)) / height - 1;
  const depthMm = farMm - nearMm;
  return [
    [(2 * fx) / width, 0, 0, 0],
    [0, (2 * fy) / height, 0, 0],
    [shiftX, shiftY, -(farMm + nearMm) / depthMm, -1],
    [0, 0, (-2 * farMm * nearMm) / depthMm, 0],
  ].flat();
}

/** Put a three.js object where a face is, or hide it if there is none. */
export function applyThreePose(object, face) {
  object.visible = Boolean(face);
  if (!face) return;
  // three.js rebuilds an object's matrix from these three before it draws.
  object.matrix.fromArray(threeMatrix(face)).decompose(object.position, object.quaternion, object.scale);
}

/** Give a three.js camera, which stays at the origin, the lens of a result's `camera`. */
export function applyThreeCamera(threeCamera, camera, planes = {}) {
  threeCamera.projectionMatrix.fromArray(threeProjection(camera, planes));
  threeCamera.projectionMatrixInverse.copy(threeCamera.projectionMatrix).invert();
}
