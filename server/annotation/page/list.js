// The list of images. Only the rows in sight are in the page, as a folder may hold tens of thousands.

const ROW_PX = 26;
const SPARE_ROWS = 10;

const element = (id) => document.getElementById(id);

function markOf(image, isUnsaved) {
  if (isUnsaved) return { text: "unsaved", kind: "unsaved" };
  if (image.state === "done") return { text: image.n_labels > 1 ? `✓ ${image.n_labels}` : "✓", kind: "done" };
  return { text: image.state === "skipped" ? "skipped" : "", kind: image.state };
}

export class ImageList {
  #session;
  #scrolledTo = null;
  #drawn = "";

  constructor(session, open) {
    this.#session = session;
    element("list").addEventListener("scroll", () => this.draw());
    element("filter").addEventListener("input", () => this.draw());
    element("only-open").addEventListener("input", () => this.draw());
    element("filter").addEventListener("keydown", (event) => {
      const [first] = this.#wanted();
      if (event.key === "Enter" && first) open(first.key);
    });
    element("list").addEventListener("click", (event) => {
      const key = event.target.closest("button")?.dataset.key;
      if (key) open(key);
    });
  }

  draw() {
    const box = element("list");
    const wanted = this.#wanted();
    const openKey = this.#session.image?.key;
    element("list-rows").style.height = `${wanted.length * ROW_PX}px`;
    if (openKey !== this.#scrolledTo) {
      this.#scrolledTo = openKey;
      const top = wanted.findIndex((image) => image.key === openKey) * ROW_PX;
      const isInSight = top >= box.scrollTop && top + ROW_PX <= box.scrollTop + box.clientHeight;
      if (top >= 0 && !isInSight) box.scrollTop = top - box.clientHeight / 2;
    }

    const first = Math.max(0, Math.floor(box.scrollTop / ROW_PX) - SPARE_ROWS);
    const rows = wanted.slice(first, first + box.clientHeight / ROW_PX + 2 * SPARE_ROWS).map((image, offset) => ({
      image,
      index: first + offset,
      isOpen: image.key === openKey,
      mark: markOf(image, this.#session.outbox.drafts.get(image.key)?.failure),
    }));
    const signature = JSON.stringify(rows);
    if (signature === this.#drawn) return; // replacing a button would lose a click or the focus on it
    this.#drawn = signature;
    element("list-rows").replaceChildren(...rows.map(buttonFor));
  }

  #wanted() {
    const text = element("filter").value.normalize().toLowerCase();
    const isOnlyOpen = element("only-open").checked;
    if (!text && !isOnlyOpen) return this.#session.images;
    return this.#session.images.filter(
      ({ file, state }) => file.toLowerCase().includes(text) && (!isOnlyOpen || state === "open"),
    );
  }
}

function buttonFor({ image, index, isOpen, mark }) {
  const button = document.createElement("button");
  button.dataset.key = image.key;
  button.title = image.file;
  Object.assign(button.style, { top: `${index * ROW_PX}px`, height: `${ROW_PX}px` });
  if (isOpen) button.setAttribute("aria-current", "true");
  // The end of a path is what tells its images apart.
  const name = image.file.length > 20 ? `…${image.file.slice(-19)}` : image.file;
  button.append(
    Object.assign(document.createElement("bdi"), { textContent: name }),
    Object.assign(document.createElement("span"), { textContent: mark.text, className: mark.kind }),
  );
  return button;
}
