// The user's camera: opening it, explaining why it will not open, and grabbing its frames.

const LONGEST_SIDE_PX = 640;
const REASONS = {
  NotAllowedError: "Camera access was denied. Allow it with the icon beside the address bar, then start again.",
  NotFoundError: "No camera was found. Connect one, or drop in a photo.",
  OverconstrainedError: "That camera is no longer there. Choose another.",
  NotReadableError: "The camera could not be started. Another program may be using it.",
};

export class Webcam {
  #canvas = document.createElement("canvas");

  constructor(video) {
    this.video = video;
  }

  get track() {
    return this.video.srcObject?.getVideoTracks()[0];
  }

  /** What a calibration belongs to: this device in this mode. */
  get key() {
    return `${this.track.label} ${this.video.videoWidth}x${this.video.videoHeight}`;
  }

  async start(deviceId) {
    this.stop();
    if (!navigator.mediaDevices) throw new Error("Browsers offer the camera only on localhost or over https.");
    const choice = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "user" };
    try {
      // A browser's own cropping would change the field of view behind a calibration's back.
      const media = await navigator.mediaDevices.getUserMedia({ video: { ...choice, resizeMode: "none" } });
      this.stop();
      this.video.srcObject = media;
      await this.video.play();
    } catch (error) {
      throw new Error(REASONS[error.name] ?? `The camera could not be started: ${error.message}`);
    }
  }

  stop() {
    this.track?.stop();
    this.video.srcObject = null;
  }

  async devices() {
    return (await navigator.mediaDevices.enumerateDevices()).filter((device) => device.kind === "videoinput");
  }

  size(longestSidePx) {
    const { videoWidth, videoHeight } = this.video;
    const scale = Math.min(1, longestSidePx / Math.max(videoWidth, videoHeight));
    return { width: Math.round(videoWidth * scale), height: Math.round(videoHeight * scale) };
  }

  /** The current frame as a JPEG. */
  grab(quality, longestSidePx = LONGEST_SIDE_PX) {
    const size = this.size(longestSidePx);
    if (size.width !== this.#canvas.width || size.height !== this.#canvas.height) Object.assign(this.#canvas, size);
    this.#canvas.getContext("2d", { willReadFrequently: true }).drawImage(this.video, 0, 0, size.width, size.height);
    // toBlob waits for the browser to be idle, which adds whole frames of delay.
    const encoded = atob(this.#canvas.toDataURL("image/jpeg", quality).split(",")[1]);
    const bytes = new Uint8Array(encoded.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = encoded.charCodeAt(index);
    return bytes;
  }
}
