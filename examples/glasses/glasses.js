// Lengths are in millimetres. On the head, the origin is between the eyes, y is up, and the nose points along +z.

import { applyThreeCamera, applyThreePose, Firstpose } from "firstpose";
import * as THREE from "three";

const HALF_EYE_DISTANCE_MM = 31.5;
const RIM_RADIUS_MM = 23;
const RIM_FORWARD_MM = 22; // from the eyes' corners, which clears the brow and the bridge of the nose

function makeGlasses() {
  const rimPaint = new THREE.MeshBasicMaterial({ color: 0xff00a0 });
  const metal = new THREE.MeshBasicMaterial({ color: 0x202020 });
  const glasses = new THREE.Group();
  const add = (geometry, material, x, y, z) => {
    const part = new THREE.Mesh(geometry, material);
    part.position.set(x, y, z);
    glasses.add(part);
  };
  add(new THREE.BoxGeometry(2 * (HALF_EYE_DISTANCE_MM - RIM_RADIUS_MM), 3, 3), metal, 0, 6, RIM_FORWARD_MM);
  for (const side of [-1, 1]) {
    add(new THREE.TorusGeometry(RIM_RADIUS_MM, 2, 12, 48), rimPaint, side * HALF_EYE_DISTANCE_MM, 0, RIM_FORWARD_MM);
    add(new THREE.BoxGeometry(16, 3, 3), metal, side * 63, 6, RIM_FORWARD_MM); // the hinge
    add(new THREE.BoxGeometry(3, 3, 90), metal, side * 71, 6, RIM_FORWARD_MM - 45); // the arm
  }
  return glasses;
}

/** The face is drawn first and in no colour, so that it hides the far arm and still shows the video. */
async function makeOccluder(server) {
  const { positions, indices } = await server.threeMesh();
  const geometry = new THREE.BufferGeometry();
  geometry.setAttribute("position", new THREE.BufferAttribute(positions, 3)).setIndex(indices);
  const occluder = new THREE.Mesh(geometry, new THREE.MeshBasicMaterial({ colorWrite: false }));
  occluder.renderOrder = -1;
  return occluder;
}

const video = document.querySelector("video");
const say = (text) => {
  document.querySelector("p").textContent = text;
};

async function main() {
  const server = new Firstpose();
  const head = new THREE.Group().add(makeGlasses(), await makeOccluder(server));
  const scene = new THREE.Scene().add(head);
  const camera = new THREE.PerspectiveCamera();
  const renderer = new THREE.WebGLRenderer({ canvas: document.querySelector("canvas"), alpha: true, antialias: true });

  video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
  await video.play();

  const stream = server.stream();
  stream.sendVideo(video);
  stream.addEventListener("result", ({ detail: result }) => {
    const { width, height } = result.camera;
    if (renderer.domElement.width !== width || renderer.domElement.height !== height)
      renderer.setSize(width, height, false);
    applyThreeCamera(camera, result.camera);
    applyThreePose(head, result.faces[0]);
    renderer.render(scene, camera);
    say(result.faces.length ? "Tracking" : "No face");
  });
  stream.addEventListener("error", ({ detail: error }) => say(error.detail));
  stream.addEventListener("close", () => {
    renderer.clear();
    say("Reconnecting…");
  });
}

main().catch((error) => say(error.message));
