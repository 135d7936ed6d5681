// Undo and redo, across images. It belongs to the tab, and outlives a reload.

const MOST_STEPS = 300;

export class History {
  #name;
  #done = [];
  #undone = [];
  #gesture = null;

  constructor(folderId) {
    this.#name = `firstpose-history/${folderId}`;
    try {
      [this.#done, this.#undone] = JSON.parse(sessionStorage.getItem(this.#name)) ?? [[], []];
    } catch {
      // The browser keeps no storage, so the history starts afresh.
    }
    addEventListener("pagehide", () => this.#store());
  }

  /** A step is { key, before, after }. Those of one `gesture`, such as a drag, become one. */
  record(step, gesture = null) {
    const last = this.#done.at(-1);
    if (gesture && gesture === this.#gesture && last?.key === step.key) last.after = step.after;
    else this.#done = [...this.#done, step].slice(-MOST_STEPS);
    this.#gesture = gesture;
    this.#undone = [];
  }

  /** The change that "undo" or "redo" would make, as { key, from, to }. */
  next(direction) {
    const step = (direction === "undo" ? this.#done : this.#undone).at(-1);
    if (!step) return null;
    const [from, to] = direction === "undo" ? [step.after, step.before] : [step.before, step.after];
    return { key: step.key, from, to };
  }

  /** Once that change is made. */
  advance(direction) {
    if (direction === "undo") this.#undone.push(this.#done.pop());
    else this.#done.push(this.#undone.pop());
    this.#gesture = null;
  }

  /** For an image that someone else has changed, whose work an undo would destroy. */
  forget(key) {
    this.#done = this.#done.filter((step) => step.key !== key);
    this.#undone = this.#undone.filter((step) => step.key !== key);
    this.#gesture = null;
  }

  #store() {
    try {
      sessionStorage.setItem(this.#name, JSON.stringify([this.#done, this.#undone]));
    } catch {
      // As above.
    }
  }
}
