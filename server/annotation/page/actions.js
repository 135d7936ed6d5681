// What the buttons and keys do.
import { choicesIn, faceAt, isSameChoice, labelled, skipped, without, withStart } from "./faces.js";
import { placed, ROLL, turned, within } from "./label.js";
import { Notice } from "./saving/session.js";

const FACING = [
  [1, 0, 0],
  [0, 1, 0],
  [0, 0, 1],
];
// OBJ files have y up and z towards the viewer, where a picture has y down and z away.
const OBJ_UPRIGHT = [
  [1, 0, 0],
  [0, -1, 0],
  [0, 0, -1],
];

export class Actions {
  #session;
  #view;
  #folder;
  #aimedAt = null;
  #last = null; // the last label that was seen, and its picture's size
  /** The image's pixel under the pointer, or null. */
  pointerPx = null;

  constructor(session, view, folder) {
    this.#session = session;
    this.#view = view;
    this.#folder = folder;
  }

  /** The label of the chosen face. */
  get label() {
    const { image } = this.#session;
    return image?.picture ? faceAt(image, image.choice)?.label : undefined;
  }

  /** Before each drawing. A newly opened image is zoomed to its faces, or gets a mesh to start from. */
  prepare() {
    const { image } = this.#session;
    if (!image?.picture) return;
    if (image.picture !== this.#aimedAt) {
      this.#aimedAt = image.picture;
      if (!choicesIn(image).length) Object.assign(image, withStart(image, this.#start()));
      this.#aim(choicesIn(image).filter((choice) => faceAt(image, choice).by !== "nobody"));
    }
    if (image.choice?.list === "rows") this.#last = { label: this.label, sizePx: String(image.picture.size_px) };
  }

  /** `change` makes a label from the chosen one. The changes of one `gesture` are undone together. */
  adjust(change, gesture = null, by = "adjusted") {
    if (!this.label) return;
    const { image } = this.#session;
    const label = within(change(this.label), this.#folder.pivot_mm, image.picture);
    this.#session.change(labelled(image, image.choice, label, by), gesture);
  }

  /** The face at a pixel, if there is one. */
  chooseAt([x, y]) {
    const { image } = this.#session;
    let nearestRadii = 1;
    for (const choice of choicesIn(image)) {
      const { label } = faceAt(image, choice);
      const middle = this.#view.middleOf(label);
      const radii = Math.hypot(x - middle[0], y - middle[1]) / this.#view.radiusPx(label);
      if (radii < nearestRadii) {
        nearestRadii = radii;
        image.choice = choice;
      }
    }
  }

  chooseNext() {
    const { image } = this.#session;
    if (!this.label) return;
    const choices = choicesIn(image);
    image.choice = choices[(choices.findIndex((choice) => isSameChoice(choice, image.choice)) + 1) % choices.length];
    if (!this.#view.isWhole) this.#aim([image.choice]);
  }

  /** Accepts the chosen face, and goes on to the next one that waits, in this image or another. */
  async accept() {
    const { image } = this.#session;
    const face = faceAt(image, image.choice);
    if (!image.picture) throw new Notice("An image that cannot be opened can only be skipped.");
    if (!face || face.by === "nobody") throw new Notice("Move a mesh into place first, or skip this image.");
    if (image.choice.list === "proposals" || face.is_skipped) {
      this.#session.change(labelled(image, image.choice, face.label, face.by ?? face.labelled_by));
    }
    const index = image.proposals.findIndex((proposal) => proposal.by === "model");
    if (index < 0) return this.#saveAndGoOn();
    image.choice = { list: "proposals", index };
    this.#aim([image.choice]);
  }

  skip() {
    this.#session.change(skipped(this.#session.image));
    return this.#saveAndGoOn();
  }

  add() {
    const { image } = this.#session;
    if (!image.picture) return;
    const start = this.#start();
    const label = this.pointerPx ? placed(start, this.#folder.pivot_mm, this.pointerPx) : this.#centred(start);
    this.#session.change(withStart(image, within(label, this.#folder.pivot_mm, image.picture)));
    this.#aim([]);
  }

  remove() {
    const { image } = this.#session;
    if (this.label) this.#session.change(without(image, image.choice));
  }

  async fit() {
    if (!this.label) return;
    const { image } = this.#session;
    const found = await this.#session.api.fit(image.key, this.label);
    if (!found) throw new Notice("The model finds nothing here.");
    if (this.#session.image === image) this.adjust(() => found, null, "model");
  }

  /** For a mesh whose y axis points down. A mere start stays one. */
  flip() {
    const { image } = this.#session;
    const flipped = (label) => turned(label, this.#folder.pivot_mm, ROLL, 180);
    if (faceAt(image, image.choice)?.by === "nobody") this.#session.change(withStart(image, flipped(this.label)));
    else this.adjust(flipped);
  }

  whole() {
    const { image } = this.#session;
    if (image.picture) this.#aim(this.#view.isWhole && this.label ? [image.choice] : []);
  }

  hide() {
    this.#view.showsMesh = !this.#view.showsMesh;
  }

  previous = () => this.#step(-1);
  next = () => this.#step(1);
  undo = () => this.#session.retrace("undo");
  redo = () => this.#session.retrace("redo");
  keepMine = () => this.#session.settleConflict(true);
  takeTheirs = () => this.#session.settleConflict(false);
  discard = () => this.#session.discardDraft();
  restore = () => this.#settleOverwritten(true);
  leaveOverwritten = () => this.#settleOverwritten(false);

  async showUnsaved() {
    const key = [...this.#session.outbox.drafts.keys()].find((key) => key !== this.#session.image.key);
    if (key) await this.#session.open(key);
  }

  async #settleOverwritten(restore) {
    await this.#session.api.settleOverwritten(restore);
    await this.#session.sync(true);
  }

  #step(offset) {
    const { images, image } = this.#session;
    if (!images.length) throw new Notice("The folder has no images any more.");
    return this.#session.open(images.at((this.#session.indexOf(image.key) + offset) % images.length).key);
  }

  /** An image whose change is not saved stays open, with the reason. */
  async #saveAndGoOn() {
    await this.#session.outbox.send();
    if (this.#session.draft) return;
    const { images, image } = this.#session;
    const after = this.#session.indexOf(image.key) + 1;
    const isOpen = (listed) => listed.state === "open";
    const next = images.slice(after).find(isOpen) ?? images.find(isOpen) ?? images[after];
    if (next) await this.#session.open(next.key);
  }

  #aim(choices) {
    const { image } = this.#session;
    const labels = choices.map((choice) => faceAt(image, choice).label);
    this.#view.aim(image.picture, labels);
  }

  /** The last label is often near, as in the frames of a video. */
  #start() {
    const { size_px: sizePx } = this.#session.image.picture;
    if (this.#last?.sizePx === String(sizePx)) return this.#last.label;
    const rotation = this.#folder.is_face ? FACING : OBJ_UPRIGHT;
    return this.#centred({ rotation, eye_px: [0, 0], px_per_mm: Math.min(...sizePx) / 4 / this.#view.radiusMm });
  }

  #centred(label) {
    const middle = this.#session.image.picture.size_px.map((px) => (px - 1) / 2);
    return placed(label, this.#folder.pivot_mm, middle);
  }
}
