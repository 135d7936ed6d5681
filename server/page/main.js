// The page has one state, which only the transitions in state/machine.js change.
// Jobs (the camera, sockets and requests) run while the state calls for them. Views draw it, and report the user's acts.

import { Firstpose } from "./firstpose.js";
import { cameraJob, deviceListJob } from "./jobs/camera.js";
import { captureJob } from "./jobs/capture.js";
import { sourceJob, trackingJob } from "./jobs/feeds.js";
import { runJobs } from "./jobs/runner.js";
import { lensFileJob, meshJob, photoJob, serverJob } from "./jobs/requests.js";
import { initialState, transition } from "./state/machine.js";
import { keepSaved, savedState } from "./state/storage.js";
import { Store } from "./state/store.js";
import { keepAddress, nameInAddress } from "./views/address.js";
import { captureView } from "./views/capture.js";
import { $ } from "./views/dom.js";
import { lensView } from "./views/lens.js";
import { messagesView } from "./views/messages.js";
import { pointingView } from "./views/pointing.js";
import { readoutView } from "./views/readout.js";
import { settingsView } from "./views/settings.js";
import { stageView } from "./views/stage.js";
import { toolbarView } from "./views/toolbar.js";

const server = new Firstpose();
const store = new Store({ ...initialState, ...savedState(), name: nameInAddress() }, transition);

keepSaved(store);
keepAddress(store);
for (const view of [stageView, pointingView, toolbarView, messagesView, readoutView, lensView, settingsView]) {
  view(store);
}
captureView(store, server);
runJobs(
  [serverJob, meshJob, deviceListJob, cameraJob, trackingJob, sourceJob, captureJob, photoJob, lensFileJob],
  store,
  { server, video: $("video") },
);
