// What the browser remembers between visits: settings and calibrations, and never a picture.

const SETTINGS_KEY = "firstpose settings";
const LENS_PREFIX = "firstpose camera: "; // each has its own key, so that one tab cannot overwrite another's
const SHARED_SETTINGS = ["options", "profiles", "isMirrorPreview", "isLensForPhotos"];
const SETTINGS = [...SHARED_SETTINGS, "wanted", "lastCamera"]; // two tabs may use two cameras

/** Null if the entry is damaged. */
function read(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function savedKeys() {
  try {
    return Object.keys(localStorage).sort();
  } catch {
    return []; // the user has blocked sites' data
  }
}

function picked(source, names) {
  return Object.fromEntries(names.filter((name) => source?.[name] != null).map((name) => [name, source[name]]));
}

export function savedState(names = SETTINGS) {
  const lenses = {};
  for (const key of savedKeys().filter((key) => key.startsWith(LENS_PREFIX))) {
    const id = key.slice(LENS_PREFIX.length);
    const lens = read(key);
    if (lens?.camera) lenses[id] = { title: id, ...lens };
  }
  return { ...picked(read(SETTINGS_KEY), names), lenses };
}

export function keepSaved(store) {
  let isLoading = false; // what another tab wrote is not written back, or the two would never stop

  const saving = (write) => (state, before) => {
    if (isLoading) return;
    try {
      write(state, before);
    } catch {
      const text = "This browser will not remember settings. Download any calibration that you want to keep.";
      store.dispatch("notify", { text });
    }
  };
  store.onChange((state) => SETTINGS.map((name) => state[name]), saving(writeSettings));
  store.onChange((state) => state.lenses, saving(writeLenses));

  addEventListener("storage", () => {
    isLoading = true;
    store.dispatch("savedElsewhere", savedState(SHARED_SETTINGS));
    isLoading = false;
  });
}

function writeSettings(state) {
  localStorage.setItem(SETTINGS_KEY, JSON.stringify(picked(state, SETTINGS)));
}

function writeLenses({ lenses }, before) {
  for (const id of Object.keys(before.lenses)) {
    if (!lenses[id]) localStorage.removeItem(LENS_PREFIX + id);
  }
  for (const [id, lens] of Object.entries(lenses)) {
    if (lens !== before.lenses[id]) localStorage.setItem(LENS_PREFIX + id, JSON.stringify(lens));
  }
}
