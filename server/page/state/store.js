// Holds the state, and tells those who watch it.

/** Whether two values are the same, or are arrays of the same values. */
export function isSame(first, second) {
  if (!Array.isArray(first) || !Array.isArray(second)) return first === second;
  return first.length === second.length && first.every((value, index) => value === second[index]);
}

export class Store {
  #transition;
  #watchers = new Set();
  #events = [];

  constructor(state, transition) {
    this.state = state;
    this.#transition = transition;
  }

  /** An event that a watcher raises waits its turn, so that every watcher sees every state in order. */
  dispatch = (event, detail) => {
    this.#events.push([event, detail]);
    if (this.#events.length > 1) return;
    while (this.#events.length) {
      try {
        this.state = this.#transition(this.state, ...this.#events[0]);
        for (const watcher of this.#watchers) watcher();
      } catch (error) {
        reportError(error);
      }
      this.#events.shift();
    }
  };

  /** Call `react(state, before)` whenever `select(state)` changes, until `signal` ends it. */
  onChange(select, react, signal) {
    let before = this.state;
    const watcher = () => {
      const previous = before;
      before = this.state;
      if (!isSame(select(this.state), select(previous))) react(this.state, previous);
    };
    this.#watchers.add(watcher);
    signal?.addEventListener("abort", () => this.#watchers.delete(watcher));
  }

  /** Call `draw(state)` now, and whenever `select(state)` changes. */
  watch(select, draw) {
    this.onChange(select, draw);
    draw(this.state);
  }
}
