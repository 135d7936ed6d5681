// Changes that the server has not confirmed. They are also in the browser's storage, so they outlive the tab.
import { ServerError } from "./api.js";

const QUIET_MS = 250; // a drag or a held key is saved when it pauses

export class Outbox {
  #api;
  #prefix;
  #tab = crypto.randomUUID();
  #onAnswer;
  #timer;
  #turn = Promise.resolve();
  /** By image key: { revision, rows, failure }. `revision` is the one that the change began from. */
  drafts = new Map();
  isStored = true;

  /** `onAnswer(key, saved)` follows each attempt, with null if it failed. */
  constructor(api, folderId, onAnswer) {
    this.#api = api;
    this.#prefix = `firstpose-draft/${folderId}/`;
    this.#onAnswer = onAnswer;
    this.#adoptStored();
  }

  put(key, revision, rows) {
    const failure = this.drafts.get(key)?.failure ?? null;
    this.drafts.set(key, { revision, rows, failure });
    this.#store(key);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.send(), QUIET_MS);
  }

  discard(key) {
    this.drafts.delete(key);
    this.#store(key);
  }

  /** Tries each draft once, except those in conflict, which wait for the user. */
  send() {
    return this.inTurn(async () => {
      for (const key of [...this.drafts.keys()]) {
        const draft = this.drafts.get(key);
        if (draft && !draft.failure?.current) await this.#sendDraft(key, draft);
      }
    });
  }

  /** Runs `task` while no save is under way, so that what it reads is not already out of date. */
  inTurn(task) {
    const result = this.#turn.then(task);
    this.#turn = result.catch(() => {});
    return result;
  }

  async #sendDraft(key, { revision, rows }) {
    let saved = null;
    let failure = null;
    try {
      saved = await this.#api.save(key, { revision, rows });
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      failure = error;
    }
    const latest = this.drafts.get(key); // the user may have gone on meanwhile
    if (saved && latest?.rows === rows) this.drafts.delete(key);
    else if (latest) Object.assign(latest, { failure, revision: saved?.version.revision ?? latest.revision });
    this.#store(key);
    this.#onAnswer(key, saved);
  }

  #store(key) {
    const name = `${this.#prefix}${this.#tab}/${key}`;
    const draft = this.drafts.get(key);
    try {
      if (draft) localStorage.setItem(name, JSON.stringify({ key, revision: draft.revision, rows: draft.rows }));
      else localStorage.removeItem(name);
      this.isStored = true;
    } catch {
      this.isStored = false;
    }
  }

  /** Takes over what other tabs left. A second draft of one image stays for the next visit. */
  #adoptStored() {
    try {
      for (const name of Object.keys(localStorage).filter((name) => name.startsWith(this.#prefix))) {
        const { key, revision, rows } = JSON.parse(localStorage.getItem(name));
        if (this.drafts.has(key)) continue;
        this.put(key, revision, rows);
        if (this.isStored) localStorage.removeItem(name);
      }
    } catch {
      this.isStored = false;
    }
  }
}
