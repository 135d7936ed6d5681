// Everything that the page says in words.
import { fileOf } from "./saving/api.js";
import { choicesIn, faceAt, isSameChoice, isSkipped } from "./faces.js";

const MOST_NAMES = 3;

const element = (id) => document.getElementById(id);
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith(".") ? "" : "."}`;

/** Screen readers announce each change, so equal text is left alone. */
function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function showNotice(id, text) {
  element(id).hidden = !text;
  say(element(id).querySelector("span") ?? element(id), text || "");
}

function namesOf(files) {
  const more = files.length > MOST_NAMES ? ` and ${files.length - MOST_NAMES} more` : "";
  return files.slice(0, MOST_NAMES).join(", ") + more;
}

function stateOf(image) {
  if (isSkipped(image)) return "Skipped";
  if (!image.picture) return "This image cannot be labelled";
  const face = faceAt(image, image.choice);
  if (!face) return "No mesh. Add one, or skip this image";
  const choices = choicesIn(image);
  const number = choices.findIndex((choice) => isSameChoice(choice, image.choice)) + 1;
  const place = choices.length > 1 ? ` (${number} of ${choices.length} in this image)` : "";
  if (face.by === "model") return `The model's pose, not yet accepted${place}`;
  if (face.by === "nobody") return `Move the mesh into place${place}`;
  if (face.is_skipped) return `Skipped${place}`;
  const by = { model: ": the model's pose", "": "" }[face.labelled_by] ?? `: ${face.labelled_by}`;
  return `Labelled${by}${place}`;
}

function serverNotice({ serverError, outbox }) {
  if (!serverError) return "";
  if (serverError.status && !serverError.isFolderGone) return sentence(serverError.message);
  const advice = serverError.isFolderGone
    ? "Reload to go there, or start firstpose annotate on this folder again."
    : "Start firstpose annotate again, and this page goes on by itself.";
  const kept = outbox.isStored ? "This browser keeps your changes until then." : "Keep this tab open until then.";
  return `${sentence(serverError.message)} ${advice} ${outbox.drafts.size ? kept : ""}`;
}

function showSaving({ outbox, draft, image, serverError }) {
  const failed = [...outbox.drafts].filter(([, { failure }]) => failure).map(([key]) => key);
  const saving = element("saving");
  if (failed.length) {
    saving.className = "failed";
    say(saving, "Not saved");
  } else {
    saving.className = outbox.drafts.size ? "unsaved" : "";
    say(saving, outbox.drafts.size ? "Saving…" : "No unsaved changes");
  }

  const failure = draft?.failure;
  element("conflict").hidden = !failure?.current;
  const isRefused = failure && !failure.current && failure.message !== serverError?.message;
  showNotice("refused", isRefused ? `Not saved: ${failure.message}. The page keeps trying.` : "");
  const others = failed.filter((key) => key !== image?.key).map(fileOf);
  showNotice("elsewhere", others.length ? `Your changes to ${namesOf(others)} are not saved.` : "");
}

/** `problem` is what went wrong with the last thing that the user did. */
export function showStatus(session, folder, problem) {
  const { image, images, overwritten, history } = session;
  const nOpen = images.filter((listed) => listed.state === "open").length;
  const index = session.indexOf(image?.key);
  const place = index < 0 ? `${images.length} images` : `Image ${index + 1} of ${images.length}`;
  say(element("count"), `${place}; ${nOpen || "none"} to do`);
  Object.assign(element("progress"), { max: images.length || 1, value: images.length - nOpen });
  say(element("file"), image ? fileOf(image.key) : "");
  say(element("state"), image ? stateOf(image) : "");
  element("undo").disabled = !history.next("undo");
  element("redo").disabled = !history.next("redo");
  element("assumed").hidden = folder.is_face || !image?.picture?.is_camera_assumed;

  showSaving(session);
  showNotice("server", serverNotice(session));
  showNotice("problem", problem || (image?.problem ? `This image cannot be opened: ${image.problem}.` : ""));
  const cause = "Another program, perhaps a spreadsheet that had an older copy open, has undone what was saved for";
  showNotice("overwritten", overwritten.length ? `${cause} ${namesOf(overwritten)}.` : "");
}
