// Stands in for the browser's webcams, where a test needs several, or one that is busy, frozen or unplugged.
// Their tracks are real ones, fed by a canvas. The errors are those that getUserMedia specifies.

const cameras = {
  devices: [{ deviceId: "front", label: "Desk Cam" }],
  isDenied: false,
  isFrozen: false,
  picture: null,
  frameMs: 100,
  tracks: [],
  answered: Promise.resolve(), // the browser's question to the user

  async show(url) {
    const picture = new Image();
    picture.src = url;
    await picture.decode();
    this.picture = picture;
  },

  plug(device) {
    this.devices.push(device);
    navigator.mediaDevices.dispatchEvent(new Event("devicechange"));
  },

  unplug(deviceId) {
    this.devices = this.devices.filter((device) => device.deviceId !== deviceId);
    for (const track of this.live().filter((live) => live.getSettings().deviceId === deviceId)) {
      track.stop();
      track.dispatchEvent(new Event("ended"));
    }
    navigator.mediaDevices.dispatchEvent(new Event("devicechange"));
  },

  live() {
    return this.tracks.filter(({ readyState }) => readyState === "live");
  },

  /** The ids of the cameras whose light is on. */
  inUse() {
    return this.live().map((track) => track.getSettings().deviceId);
  },
};

window.cameras = cameras;

const listCameras = async () => cameras.devices.map(({ deviceId, label }) => ({ deviceId, label, kind: "videoinput" }));

const openCamera = async ({ video: { deviceId, width = 640, height = 480 } }) => {
  await cameras.answered;
  if (cameras.isDenied) throw new DOMException("", "NotAllowedError");
  const device = cameras.devices.find((it) => !deviceId || it.deviceId === deviceId.exact);
  if (!device) throw new DOMException("", deviceId ? "OverconstrainedError" : "NotFoundError");
  if (device.isBusy) throw new DOMException("", "NotReadableError");

  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d");
  const media = canvas.captureStream();
  const [track] = media.getVideoTracks();
  Object.defineProperty(track, "label", { value: device.label });
  track.getSettings = () => ({ deviceId: device.deviceId, width, height });
  cameras.tracks.push(track);
  const clock = setInterval(() => {
    if (track.readyState !== "live") clearInterval(clock);
    if (cameras.isFrozen) return;
    context.fillRect(0, 0, width, height);
    if (cameras.picture) context.drawImage(cameras.picture, 0, 0);
  }, cameras.frameMs);
  return media;
};

// A blank page has no cameras.
Object.assign(navigator.mediaDevices ?? {}, { enumerateDevices: listCameras, getUserMedia: openCamera });
