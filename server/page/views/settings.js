// The cards that say whom to follow, how much to smooth, and under what name to publish.

import { shownOptions } from "../state/options.js";
import { $, onNumber, onPress, setText, showNumber } from "./dom.js";

export function settingsView(store) {
  wireFollowing(store);
  wirePublishing(store);
}

function wireFollowing(store) {
  const set = (name, value) => store.dispatch("setOption", [name, value]);
  // A distance in metres is rounded, since 1.1 * 1000 is not 1100.
  onNumber("max-distance", (metres) => set("max_distance_mm", metres === null ? null : Math.round(1000 * metres)));
  onNumber("min-confidence", (percent) => set("min_confidence", (percent ?? 0) / 100));
  $("smoothing").addEventListener("input", () => set("smooth", $("smoothing").valueAsNumber));
  onPress($("draw-region"), () => store.dispatch("setDrawingRegion", !store.state.isDrawingRegion));
  onPress($("clear-region"), () => {
    set("region_px", null);
    $("draw-region").focus();
  });
  onPress($("release"), () => {
    store.dispatch("follow", null);
    $("overlay").focus();
  });

  const limits = (state) => {
    const { max_distance_mm, min_confidence, smooth, region_px } = shownOptions(state);
    return [max_distance_mm, min_confidence, smooth, Boolean(region_px)];
  };
  store.watch(limits, (state) => {
    const [maxDistanceMm, minConfidence, smooth, hasRegion] = limits(state);
    const strength = Number(smooth ?? 1);
    showNumber("max-distance", maxDistanceMm ? maxDistanceMm / 1000 : null);
    showNumber("min-confidence", minConfidence ? Math.round(100 * minConfidence) : null);
    $("smoothing").value = strength;
    setText("smoothing-value", strength ? String(strength) : "Off");
    $("clear-region").hidden = !hasRegion;
    setText("limited", maxDistanceMm || minConfidence || hasRegion ? "Limits are set" : "");
  });
  store.watch(
    (state) => [state.result?.is_pinned, state.isDrawingRegion, hasLivePicture(state)],
    (state) => {
      $("release").hidden = !state.result?.is_pinned;
      $("draw-region").disabled = !hasLivePicture(state);
      $("draw-region").ariaPressed = String(state.isDrawingRegion);
    },
  );
}

function hasLivePicture({ mode, camera }) {
  return mode === "source" || (mode === "camera" && camera !== null);
}

function wirePublishing(store) {
  $("publish").addEventListener("submit", (event) => {
    event.preventDefault();
    store.dispatch("rename", $("name").value);
  });
  store.watch(
    (state) => state.name,
    ({ name }) => {
      $("name").value = name;
      if (name) $("publish").closest("details").open = true;
      const address = new URL(`v1/streams/${encodeURIComponent(name)}/poses`, location).href.replace(/^http/, "ws");
      setText(
        "listen-at",
        name ? `Programs listen at ${address}` : "With a name, other programs can listen to the poses.",
      );
    },
  );
}
