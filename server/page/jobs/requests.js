// The jobs that ask the server something over HTTP.

import { ServerError } from "../firstpose.js";
import { photoOptions } from "../state/options.js";
import { explained, newId, pause, within } from "./runner.js";

const POLL_MS = 2000;
const QUICK_MS = 5000;
const UPLOAD_MS = 70_000; // the server allows an upload 60 s

/** A websocket that fails cannot say why, and another tab may change the source's options, so this keeps asking. */
export const serverJob = {
  key: () => "always",
  async run({ server, store, signal, dispatch }) {
    while (!signal.aborted) {
      const { command } = store.state;
      try {
        const description = await server.request("v1/server", {}, undefined, within(QUICK_MS, signal));
        if (store.state.command === command) dispatch("serverAnswered", description); // else it is out of date
      } catch (error) {
        dispatch("serverLost", error.status === 401 ? "signedOut" : "down");
      }
      await pause(POLL_MS);
    }
  },
};

export const meshJob = {
  key: (state) => (state.link === "up" ? "up" : null), // a server that comes back may have another model
  async run({ server, signal, dispatch }) {
    const mesh = await server.request("v1/mesh", {}, undefined, { signal }).catch(() => ({ triangles: [] }));
    dispatch("meshLoaded", mesh.triangles);
  },
};

export const photoJob = {
  key: (state) => state.photoRequest,
  async run({ server, store, signal, dispatch }) {
    const { file, rotate } = store.state.photoRequest;
    const lens = photoOptions(store.state);
    // The server's preview is the picture that it measured, also where the browser cannot show the file.
    const measure = async (options) => {
      const limit = within(UPLOAD_MS, signal);
      const image = file ?? (await (await fetch(server.url("page/sample.jpg"), limit)).blob());
      return server.pose(image, { ...options, rotate, landmarks: true, preview: true }, limit);
    };
    let notice = null;
    const withoutLens = (error) => {
      if (!(error instanceof ServerError && lens.camera)) throw error;
      notice = { text: `The lens was not used for this photo: ${error.message}` };
      return measure({ ...lens, camera: null });
    };
    try {
      const result = await measure(lens).catch(withoutLens);
      dispatch("photoMeasured", { result, notice });
    } catch (error) {
      dispatch("photoFailed", `${file?.name ?? "The sample"} was not opened: ${explained(error)}`);
    }
  },
};

export const lensFileJob = {
  key: ({ lensFile }) => (lensFile && !lensFile.question ? lensFile : null),
  async run({ server, store, signal, dispatch }) {
    const { file, answers } = store.state.lensFile;
    try {
      const camera = await server.request("v1/camera", answers, file, within(UPLOAD_MS, signal));
      const title = answers.name ? `${file.name} (${answers.name})` : file.name;
      dispatch("lensFileRead", { id: newId(), lens: { title, camera } });
    } catch (error) {
      if (error.answer?.needs) dispatch("lensFileAsked", error.answer);
      else dispatch("closeLensFile", `${file.name} was not loaded: ${explained(error)}`);
    }
  },
};
