// Runs each job while the state calls for it.
//
// A job is { key(state), run(context) }. It runs while its key is not null, and starts afresh when the key changes.
// Its `signal` then aborts, which releases whatever it holds, and what it dispatches afterwards is dropped.
// So no late answer and no double click can act on a state that has moved on.

import { ServerError } from "../firstpose.js";

export function runJobs(jobs, store, tools) {
  for (const job of jobs) {
    let controller = null;
    store.watch(job.key, (state) => {
      controller?.abort();
      controller = job.key(state) === null ? null : new AbortController();
      if (controller) start(job, store, tools, controller.signal);
    });
  }
}

async function start(job, store, tools, signal) {
  const dispatch = (event, detail) => {
    if (!signal.aborted) store.dispatch(event, detail);
  };
  try {
    await job.run({ ...tools, store, signal, dispatch });
  } catch (error) {
    if (!signal.aborted) reportError(error);
  }
}

export function pause(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/** Fetch options that give up when the job ends, or after a time. */
export function within(durationMs, signal) {
  return { signal: AbortSignal.any([signal, AbortSignal.timeout(durationMs)]) };
}

/** Why a request failed, for the user. */
export function explained(error) {
  if (error instanceof ServerError) return error.message;
  return error.name === "TimeoutError" ? "The server is not answering." : "The server cannot be reached.";
}

/** Sorts by age. `crypto.randomUUID` is missing from pages that are served over plain http. */
export function newId() {
  return `${Date.now()}-${Math.random().toString(36).slice(2)}`;
}
