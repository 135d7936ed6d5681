// The firstpose client for browsers. It has no dependencies: import it from a server, or copy it.

const OWN_SERVER = new URL("..", import.meta.url);
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;
const REFUSED = 1008;

/** The server refused something, and this is its reason. */
export class ServerError extends Error {}

export class Firstpose {
  /** `url` defaults to the server that this module came from. */
  constructor(url = OWN_SERVER, { token } = {}) {
    this.base = new URL(String(url).replace(/\/?$/, "/"));
    this.token = token;
  }

  /** The faces in a Blob or File. */
  pose(image, options = {}) {
    return this.request("v1/pose", options, image);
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

  /** The JSON answer of any route: a POST if there is a body, else a GET. */
  async request(path, query = {}, body = undefined) {
    const response = await fetch(this.url(path, query), { method: body ? "POST" : "GET", body });
    const answer = await response.json();
    if (!response.ok) throw new ServerError(answer.detail);
    return answer;
  }

  url(path, query = {}) {
    const url = new URL(path, this.base);
    for (const [name, value] of Object.entries({ ...query, token: this.token })) {
      if (value != null) url.searchParams.set(name, typeof value === "string" ? value : JSON.stringify(value));
    }
    return url;
  }
}

/** Events: "open", "close", "result" and "error". The last two carry the server's message in `detail`. */
class Connection extends EventTarget {
  #url;
  #retryMs = FIRST_RETRY_MS;
  #timer;
  #isClosed = false;

  constructor(url) {
    super();
    this.#url = url;
    this.#timer = setTimeout(() => this.#connect());
  }

  get isOpen() {
    return this.socket?.readyState === WebSocket.OPEN;
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.socket?.close();
  }

  #connect() {
    this.socket = new WebSocket(String(this.#url()).replace(/^http/, "ws"));
    this.socket.onopen = () => this.dispatchEvent(new Event("open"));
    this.socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "result") this.#retryMs = FIRST_RETRY_MS;
      this.dispatchEvent(new CustomEvent(message.type, { detail: message }));
    };
    this.socket.onclose = ({ code }) => {
      this.dispatchEvent(new Event("close"));
      if (this.#isClosed || code === REFUSED) return;
      this.#timer = setTimeout(() => this.#connect(), this.#retryMs);
      this.#retryMs = Math.min(2 * this.#retryMs, LONGEST_RETRY_MS);
    };
  }
}

class PoseStream extends Connection {
  #options;
  #nSent = 0;
  #nSettled = 0;

  constructor(url, options) {
    super(() => url(this.#options));
    this.#options = options;
    this.addEventListener("open", () => {
      this.#nSent = this.#nSettled = 0;
      this.configure({});
    });
    for (const type of ["result", "error"]) {
      this.addEventListener(type, ({ detail }) => {
        if ("frame" in detail) this.#nSettled = Math.max(this.#nSettled, detail.frame + 1);
      });
    }
  }

  /** False while offline or while two frames are unanswered, so that none grows stale in the network. */
  get isReady() {
    return this.isOpen && this.#nSent - this.#nSettled < 2;
  }

  /** Send an encoded image, or raw grey bytes if `raw_size` is set. Returns whether it was sent. */
  send(frame, { id, timestampS } = {}) {
    if (!this.isReady) return false;
    if (id != null || timestampS != null) this.#control({ type: "frame", id, timestamp_s: timestampS });
    this.socket.send(frame);
    this.#nSent += 1;
    return true;
  }

  /** Change options. They also hold after a reconnection. */
  configure(changes) {
    const isNewCamera = changes.camera != null || changes.fov_deg != null;
    this.#options = { ...this.#options, ...(isNewCamera && { camera: null, fov_deg: null }), ...changes };
    this.#control({ ...this.#options, name: undefined, type: "configure" });
  }

  recentre() {
    this.#control({ type: "recentre" });
  }

  #control(message) {
    if (this.isOpen) this.socket.send(JSON.stringify(message));
  }
}

/** For three.js's `Matrix4.fromArray`: column-major, in mm, for a model with y up that faces +z. */
export function threeMatrix({ rotation, translation_mm }) {
  const signs = [1, -1, -1];
  const columns = signs.map((sign, j) => [...signs.map((other, i) => sign * other * rotation[i][j]), 0]);
  return [...columns.flat(), ...signs.map((sign, i) => sign * translation_mm[i]), 1];
}
