// The server. An image is named by its key, the query "file=...&archive=...", which is also the page's address.

const TIMEOUT_MS = 60_000;

/** `status` is 0 if the server did not answer. A conflict has the image's `current` version. */
export class ServerError extends Error {
  constructor(status, { detail, current = null }) {
    super(detail);
    this.status = status;
    this.current = current;
  }

  get isFolderGone() {
    return this.status === 410;
  }
}

export const keyOf = ({ file, archive }) => String(new URLSearchParams(archive ? { file, archive } : { file }));
export const fileOf = (key) => new URLSearchParams(key).get("file");

async function call(path, { method = "GET", body, read = (response) => response.json() } = {}) {
  let response;
  try {
    response = await fetch(path, {
      method,
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (response.ok) return await read(response);
  } catch {
    throw new ServerError(0, { detail: "the server does not answer" });
  }
  const unexplained = { detail: `the server failed with status ${response.status}; its terminal may say why` };
  throw new ServerError(response.status, await response.json().catch(() => unexplained));
}

export const fetchFolder = () => call("/folder");

/** The calls for one folder. The server refuses them once it serves another. */
export function apiFor(folderId) {
  const root = `/folders/${folderId}`;
  return {
    tableRevision: () => call(`${root}/revision`),
    listing: () => call(`${root}/images`),
    image: (key) => call(`${root}/image?${key}`),
    bitmap: async (key) => createImageBitmap(await call(`${root}/picture?${key}`, { read: (answer) => answer.blob() })),
    save: (key, version) => call(`${root}/image?${key}`, { method: "PUT", body: version }),
    fit: (key, label) => call(`${root}/fit?${key}`, { method: "POST", body: label }),
    settleOverwritten: (restore) => call(`${root}/overwritten?restore=${restore}`, { method: "POST" }),
  };
}
