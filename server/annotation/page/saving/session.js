// The open image and the folder's list, kept in step with the server. Nothing here touches the page.
import { apiFor, keyOf, ServerError } from "./api.js";
import { areRowsAlike, choicesIn, faceAt } from "../faces.js";
import { History } from "./history.js";
import { Outbox } from "./outbox.js";

/** Something that the user should know, and that is no fault of the program. */
export class Notice extends Error {}

export class Session {
  #onChange;
  #tableRevision = null;
  #indexOfKey = new Map();
  /** Each is { key, file, state, n_labels }. */
  images = [];
  /** The files whose saved labels another program has undone. */
  overwritten = [];
  /** { key, revision, rows, proposals, choice, picture, bitmap, problem } */
  image = null;
  /** Why the last look at the table failed, if it did. */
  serverError = null;

  constructor(folderId, onChange) {
    this.#onChange = onChange;
    this.api = apiFor(folderId);
    this.history = new History(folderId);
    this.outbox = new Outbox(this.api, folderId, (key, saved) => this.#afterSave(key, saved));
  }

  /** The open image's unsaved change. */
  get draft() {
    return this.outbox.drafts.get(this.image?.key);
  }

  /** -1 if it is not in the list. */
  indexOf(key) {
    return this.#indexOfKey.get(key) ?? -1;
  }

  /** If this fails, the image that was open stays open. */
  open(key) {
    return this.outbox.inTurn(async () => {
      const answer = await this.api.image(key);
      this.#show(key, answer, answer.picture ? await this.api.bitmap(key) : null);
    });
  }

  /** Gives the open image new rows and proposals, as one step of the history. */
  change(state, gesture = null) {
    const { key, rows, proposals, choice } = this.image;
    this.#apply(state);
    const after = { rows: state.rows, proposals: state.proposals, choice: this.image.choice };
    this.history.record({ key, before: { rows, proposals, choice }, after }, gesture);
  }

  /** `direction` is "undo" or "redo". It opens the image that it changes. */
  async retrace(direction) {
    const step = this.history.next(direction);
    if (!step) throw new Notice(`There is nothing to ${direction}.`);
    if (step.key !== this.image?.key) await this.open(step.key);
    if (!areRowsAlike(this.image.rows, step.from.rows)) {
      this.history.forget(step.key);
      throw new Notice(`This image has been changed elsewhere since, so there is nothing to ${direction} in it.`);
    }
    this.history.advance(direction);
    this.#apply(step.to);
  }

  /** Ends a conflict. Undo then gives the side that was not kept. */
  async settleConflict(keepsMine) {
    const { key, rows } = this.image;
    const { current } = this.draft.failure;
    const mine = { rows, proposals: [] };
    const theirs = { rows: current.rows, proposals: [] };
    this.outbox.discard(key);
    this.history.forget(key);
    this.history.record(keepsMine ? { key, before: theirs, after: mine } : { key, before: mine, after: theirs });
    Object.assign(this.image, theirs, { revision: current.revision });
    this.#apply(keepsMine ? mine : theirs);
    await this.outbox.send();
  }

  /** Gives up a change that cannot be saved. Undo brings it back. */
  async discardDraft() {
    const { key, rows, proposals } = this.image;
    await this.outbox.inTurn(async () => {
      const answer = await this.api.image(key);
      this.outbox.discard(key);
      this.#show(key, answer, this.image.bitmap);
    });
    const after = { rows: this.image.rows, proposals: this.image.proposals };
    this.history.record({ key, before: { rows, proposals }, after });
  }

  /** Sends what is unsaved, and takes in what others have changed. `isThorough` also looks for changed pictures. */
  async sync(isThorough = false) {
    await this.outbox.send();
    try {
      await this.outbox.inTurn(async () => {
        const isStale = isThorough || this.serverError || (await this.api.tableRevision()) !== this.#tableRevision;
        if (isStale) await this.#refresh();
      });
      this.serverError = null;
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      this.serverError = error;
    }
    this.#onChange();
  }

  async #refresh() {
    const listing = await this.api.listing();
    this.images = listing.images.map((listed) => ({ ...listed, key: keyOf(listed) }));
    this.#indexOfKey = new Map(this.images.map(({ key }, index) => [key, index]));
    this.overwritten = listing.overwritten;
    this.#tableRevision = listing.table_revision;
    if (!this.image) return;
    const { key } = this.image;
    const answer = await this.api.image(key);
    if (answer.version.revision === this.image.revision) return;
    const bitmap = answer.picture ? await this.api.bitmap(key) : null;
    if (this.draft) Object.assign(this.image, { bitmap, picture: answer.picture, problem: answer.problem });
    else this.#show(key, answer, bitmap);
  }

  #show(key, { version, picture, problem }, bitmap) {
    const draft = this.outbox.drafts.get(key);
    const { revision, rows } = draft ?? version;
    const proposals = draft ? [] : (picture?.proposals ?? []).map((label) => ({ label, by: "model" }));
    this.image = { key, revision, rows, proposals, picture, bitmap, problem };
    this.image.choice = choicesIn(this.image)[0];
  }

  #apply({ rows, proposals, choice }) {
    const { image } = this;
    if (JSON.stringify(rows) !== JSON.stringify(image.rows)) this.outbox.put(image.key, image.revision, rows);
    Object.assign(image, { rows, proposals });
    image.choice = [choice, image.choice, ...choicesIn(image)].find((wanted) => faceAt(image, wanted)?.label);
  }

  #afterSave(key, saved) {
    if (saved) {
      if (this.image?.key === key) this.image.revision = saved.version.revision;
      Object.assign(this.images[this.indexOf(key)] ?? {}, saved.listed);
      const isListCurrent = this.#tableRevision === saved.table_revision_before && !this.overwritten.length;
      if (isListCurrent) this.#tableRevision = saved.table_revision;
    } else if (this.outbox.drafts.get(key)?.failure.current) {
      this.#tableRevision = null; // the conflict may be with a new picture, which the next look then fetches
    }
    this.#onChange();
  }
}
