// The types of firstpose.js. Fields are as in the protocol: millimetres, degrees, and pixels of the whole frame.

export type Point = [x: number, y: number];
export type Vector = [x: number, y: number, z: number];
export type Box = [left: number, top: number, right: number, bottom: number];
export type State = "acquired" | "tracking" | "lost";

// ---- Results ----

/** X_camera = rotation · X_head + translation_mm, with x right, y down and z forward. */
export interface Placement {
  rotation: [Vector, Vector, Vector];
  translation_mm: Vector;
  quaternion_xyzw: [x: number, y: number, z: number, w: number];
  yaw_deg: number;
  pitch_deg: number;
  roll_deg: number;
}

export interface Face extends Placement {
  /** The chance that the rotation is within 10 degrees. */
  confidence: number;
  /** These need no camera, and are zero for someone who looks into the lens. */
  line_of_sight_angles_deg: [yaw: number, pitch: number, roll: number];
  box_px: Box;
  eyes_px: [Point, Point];
  /** With the option `landmarks`. */
  landmarks_px?: Point[];
  axes_px?: [origin: Point, x: Point, y: Point, nose: Point];
  /** With the option `covariance`: 6 by 6. */
  covariance?: number[][];
}

export interface TrackedFace extends Face {
  id: number;
  state: State;
  /** Before smoothing. */
  raw?: Placement;
  /** Relative to the zero, while there is one. */
  recentred?: Placement;
}

export interface Camera {
  width: number;
  height: number;
  fx: number;
  fy: number;
  cx: number;
  cy: number;
  distortion?: number[];
  fisheye?: boolean;
}

export interface CameraUsed extends Required<Camera> {
  /** Diagonal. */
  fov_deg: number;
  source: "calibrated" | "fov" | "exif" | "assumed";
  rescaled: boolean;
}

export interface PhotoResult {
  /** Nearest first. */
  faces: Face[];
  camera: CameraUsed;
  /** With the option `preview`: a data URL of the picture that was measured. */
  preview?: string;
}

/** A zero, to be given back as it came. */
export type Centre = Record<string, unknown>;

export interface FrameResult {
  type: "result";
  /** In order of id. */
  faces: TrackedFace[];
  camera: CameraUsed;
  state: State;
  frame: number;
  dropped: number;
  timestamp_s: number;
  id?: number | string;
  processing_ms?: number;
  is_pinned?: boolean;
  /** Null until a face has been found at the pixel given to `follow`. */
  pinned_id?: number | null;
  warning?: string;
  recentre?: "done" | "no_face";
  /** Present when the zero has changed. */
  centre?: Centre | null;
  next_window?: {
    box_px: Box;
    size_px: [width: number, height: number];
    overview_px?: [width: number, height: number];
  } | null;
  /** For a listener: why no frames are coming. */
  reason?: "stalled" | "closed";
  fault?: "damaged" | "after_damage" | "disconnected";
}

export interface StreamError {
  type: "error";
  code: "name_taken" | "full" | "bad_option" | "bad_message" | "bad_frame" | "busy" | "internal";
  detail: string;
  frame?: number;
  id?: number | string;
}

// ---- Options ----

export interface Options {
  camera?: Camera | null;
  fov_deg?: number | null;
  eye_distance_mm?: number | null;
  mirrored?: boolean | null;
  rotate?: 0 | 90 | 180 | 270 | null;
  max_faces?: number;
  landmarks?: boolean;
  covariance?: boolean;
}

export interface PhotoOptions extends Options {
  guess?: Pick<Placement, "rotation" | "translation_mm">;
  box_px?: Box;
  preview?: boolean;
}

export interface StreamOptions extends Options {
  smooth?: boolean | number | null;
  region_px?: Box | null;
  max_distance_mm?: number | null;
  min_confidence?: number | null;
  centre?: Centre | null;
  raw_size?: [width: number, height: number] | null;
  windows?: boolean;
}

export interface Abortable {
  signal?: AbortSignal;
}

export interface FrameLabel {
  id?: number | string;
  timestampS?: number;
}

export type Picture =
  HTMLVideoElement | HTMLCanvasElement | HTMLImageElement | OffscreenCanvas | ImageBitmap | VideoFrame;

// ---- The client ----

/** The server refused something, and the message is its reason. */
export class ServerError extends Error {
  status: number;
  answer: Record<string, unknown>;
}

export class Firstpose {
  /** `url` defaults to the server that this module came from. */
  constructor(url?: string | URL, options?: { token?: string });
  /** The faces in a Blob or File. */
  pose(image: Blob, options?: PhotoOptions, request?: Abortable): Promise<PhotoResult>;
  /** A stream for frames. With a `name`, others can listen to it. */
  stream(options?: StreamOptions & { name?: string | null }): PoseStream;
  /** The results of a named stream. */
  listen(name: string, options?: { acquisitionsOnly?: boolean }): Connection;
  /** The results, pictures and controls of the server's own video source. */
  source(): ControlledConnection;
  /** The mean face for a three.js `BufferGeometry`, in the axes of `threeMatrix`. */
  threeMesh(options?: { eyeDistanceMm?: number }): Promise<{ positions: Float32Array; indices: number[] }>;
  /** The JSON answer of any route: a POST if there is a body, else a GET. */
  request<Answer = unknown>(path: string, query?: object, body?: BodyInit, request?: Abortable): Promise<Answer>;
  url(path: string, query?: object): URL;
}

export interface ConnectionEvents {
  open: Event;
  close: Event;
  result: CustomEvent<FrameResult>;
  error: CustomEvent<StreamError>;
  /** From `source` only: a JPEG of the last result's frame. */
  preview: CustomEvent<Blob>;
}

/** It reconnects by itself, until it is closed or its options are refused. */
export interface Connection extends EventTarget {
  readonly isOpen: boolean;
  /** Aborted once the connection has been closed for good. */
  readonly signal: AbortSignal;
  close(): void;
  /** Give up on the present socket, and open another. */
  reconnect(): void;
  addEventListener<Type extends keyof ConnectionEvents>(
    type: Type,
    listener: (event: ConnectionEvents[Type]) => void,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(...parameters: Parameters<EventTarget["addEventListener"]>): void;
  removeEventListener<Type extends keyof ConnectionEvents>(
    type: Type,
    listener: (event: ConnectionEvents[Type]) => void,
  ): void;
  removeEventListener(...parameters: Parameters<EventTarget["removeEventListener"]>): void;
}

export interface ControlledConnection extends Connection {
  /** Change the options that are named. Null returns one to the server's default. */
  configure(changes: StreamOptions): void;
  /** Stay with the face at this pixel of the frame. Null returns to the default rules. */
  follow(pointPx: Point | null): void;
  /** Make the pose in the next frame the zero. That frame's result says whether it had a face. */
  recentre(): void;
  clearCentre(): void;
}

/** Its options, its zero and the face that it follows all hold after a reconnection. */
export interface PoseStream extends ControlledConnection {
  /** False while offline, or while the server has frames to catch up with. */
  readonly isReady: boolean;
  /** Send an encoded image, or raw grey bytes if `raw_size` is set. Returns whether it was sent. */
  send(frame: Blob | ArrayBuffer | ArrayBufferView, label?: FrameLabel): boolean;
  /** Send the part of a picture that the server wants, in grey. Returns whether it was sent. */
  sendPicture(picture: Picture, label?: FrameLabel): boolean;
  /** Send every frame of a playing video, also while the tab is hidden, until `signal` or `close` ends it. */
  sendVideo(video: HTMLVideoElement, options?: Abortable): void;
}

/** Call `use` with each new frame of a playing video, also in a hidden tab. The picture is valid during the call. */
export function onVideoFrames(
  video: HTMLVideoElement,
  use: (picture: HTMLVideoElement | VideoFrame) => void,
  options?: Abortable,
): void;

/** The first of a result's faces whose box holds this pixel. */
export function faceAt<Found extends Face>(faces: Found[], pointPx: Point): Found | undefined;

// ---- three.js ----

export interface Planes {
  /** 50 by default. */
  nearMm?: number;
  /** 20,000 by default. */
  farMm?: number;
}

/** For `Matrix4.fromArray`: column-major, in mm, for a model with y up that faces +z. */
export function threeMatrix(pose: Pick<Placement, "rotation" | "translation_mm">): number[];

/** For `Matrix4.fromArray`: the projection of a result's `camera`, without its distortion. */
export function threeProjection(camera: Camera, planes?: Planes): number[];

/** Put a three.js `Object3D` where a face is, or hide it if there is none. */
export function applyThreePose(
  object: { visible: boolean; matrix: object; position: object; quaternion: object; scale: object },
  face: Pick<Placement, "rotation" | "translation_mm"> | null | undefined,
): void;

/** Give a three.js `Camera`, which stays at the origin, the lens of a result's `camera`. */
export function applyThreeCamera(
  threeCamera: { projectionMatrix: object; projectionMatrixInverse: object },
  camera: Camera,
  planes?: Planes,
): void;
