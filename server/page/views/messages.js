// The status in the header and the tab's title, the hint on the stage, and notices.

import { statusOf } from "../state/status.js";
import { $, onPress, sentence, setText, showText } from "./dom.js";

const GOOD_NEWS_MS = 6000;
const REGION_HINT = "Drag over the part to watch, or press Enter at two of its corners. Escape cancels.";

export function messagesView(store) {
  store.watch((state) => [...Object.values(statusOf(state)), state.isDrawingRegion], showStatus);
  store.watch(publication, (state) => showText("publishing", publication(state)));

  store.watch((state) => state.notice, showNotice);
  store.onChange(
    (state) => state.notice,
    ({ notice }) => {
      const isPassing = notice?.isGood && !notice.undo;
      if (isPassing) setTimeout(() => store.dispatch("withdrawNotice", notice), GOOD_NEWS_MS);
    },
  );
  onPress($("dismiss"), () => store.dispatch("notify", null));
  onPress($("undo"), () => store.dispatch(...store.state.notice.undo));
  onPress($("sign-in"), () => location.reload()); // the server answers with its form
}

function showStatus(state) {
  const { tone, word, hint } = statusOf(state);
  setText("state", word);
  $("state").dataset.tone = tone;
  document.title = state.mode === "idle" ? "firstpose" : `${word} · firstpose`;
  setText("hint", state.isDrawingRegion ? REGION_HINT : sentence(hint));
  $("caption").dataset.tone = tone;
  $("sign-in").hidden = state.link !== "signedOut";
}

function publication({ mode, name, result, server }) {
  if (mode === "source") return `The server's source, as “${server.source.name}”`;
  if (!name) return "";
  return result ? `Publishing as “${name}”` : `Not publishing as “${name}”`;
}

function showNotice({ notice }) {
  $("notice").hidden = !notice;
  $("notice").dataset.tone = notice?.isGood ? "good" : "bad";
  $("undo").hidden = !notice?.undo;
  setText("problem", notice ? notice.text.replace(/[^.!?…]$/, "$&.") : "");
}
