// Puts the parts together.
import { Actions } from "./actions.js";
import { fetchFolder, ServerError } from "./saving/api.js";
import { choicesIn, faceAt, isSameChoice } from "./faces.js";
import { listenToKeys, listenToPointer } from "./input.js";
import { ImageList } from "./list.js";
import { Notice, Session } from "./saving/session.js";
import { sentence, showNotice, showStatus } from "./status.js";
import { View } from "./view.js";

const SYNC_MS = 2000;
// These wait their turn. The rest are dropped while the page is busy, as they would hit an image that nobody has seen.
const QUEUED = ["previous", "next", "undo", "redo"];
const MOST_QUEUED = 5; // so that a held key stops soon after it is let go

const element = (id) => document.getElementById(id);
const pause = () => new Promise((resolve) => setTimeout(resolve, SYNC_MS));

async function folderWhenServed() {
  for (;;) {
    try {
      return await fetchFolder();
    } catch (error) {
      showNotice("server", sentence(error.message));
      await pause();
    }
  }
}

const folder = await folderWhenServed();
const canvas = element("canvas");
const view = new View(canvas, folder);
const session = new Session(folder.id, show);
const actions = new Actions(session, view, folder);
const list = new ImageList(session, open);
let problem = "";
let queue = Promise.resolve();
let nQueued = 0;
let frameRequest = 0;

function meshesOf(image) {
  const theirs = (session.draft?.failure?.current?.rows ?? []).filter((row) => row.label);
  const kindOf = (face) => {
    if (face.by) return "proposed";
    return face.is_skipped ? "skipped" : "labelled";
  };
  return [
    ...theirs.map(({ label }) => ({ label, kind: "theirs" })),
    ...choicesIn(image).map((choice) => {
      const face = faceAt(image, choice);
      return { label: face.label, kind: kindOf(face), isSelected: isSameChoice(choice, image.choice) };
    }),
  ];
}

function show() {
  actions.prepare();
  showStatus(session, folder, problem);
  document.body.ariaBusy = String(nQueued > 0);
  const key = session.image?.key;
  if (key && !nQueued && location.hash !== `#${key}`) history.replaceState(null, "", `#${key}`);
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(() => {
    list.draw();
    view.draw(session.image?.bitmap, session.image ? meshesOf(session.image) : []);
  });
}

function enqueue(task) {
  nQueued++;
  document.body.ariaBusy = "true";
  queue = queue.then(async () => {
    problem = "";
    try {
      await task();
    } catch (error) {
      if (error instanceof Notice) problem = error.message;
      else if (!(error instanceof ServerError)) reportError(error);
      else if (error.status && !error.isFolderGone) problem = sentence(error.message);
      else session.serverError = error;
    }
    nQueued--;
    show();
  });
}

function run(name) {
  const isOffered = !element(name)?.hidden;
  const mostAhead = QUEUED.includes(name) ? MOST_QUEUED : 0;
  if (session.image && isOffered && nQueued <= mostAhead) enqueue(() => actions[name]());
}

function edit(change) {
  if (nQueued || !session.image) return;
  problem = "";
  change();
  show();
}

function open(key) {
  enqueue(() => session.open(key));
  canvas.focus();
}

/** The image in the address, or else the first that is still to do. */
function openWanted() {
  const { images } = session;
  const wanted = images[session.indexOf(location.hash.slice(1))] ?? images.find(({ state }) => state === "open");
  if (images.length) open((wanted ?? images[0]).key);
}

element("folder").textContent = folder.name;
document.title = `${folder.name} - firstpose annotate`;
element("fit").hidden = !folder.can_fit;
element("flip").hidden = folder.is_face;
for (const button of document.querySelectorAll("[data-action]")) {
  button.addEventListener("click", () => {
    run(button.dataset.action);
    canvas.focus();
  });
}
listenToKeys({ actions, view, pivot: folder.pivot_mm, run, edit });
listenToPointer({ canvas, actions, view, pivot: folder.pivot_mm, edit });
addEventListener("resize", show);
addEventListener("hashchange", openWanted);
addEventListener("focus", () => session.sync(true));
addEventListener("beforeunload", (event) => {
  if (!session.outbox.drafts.size) return;
  session.outbox.send();
  event.preventDefault();
});

for (;;) {
  if (!document.hidden || session.outbox.drafts.size || !session.image) await session.sync();
  if (!session.image && !nQueued) openWanted();
  await pause();
}
