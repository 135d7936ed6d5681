// The address bar, which holds the name to publish under, so that a bookmark or a reload keeps it.

export function nameInAddress() {
  return new URLSearchParams(location.search).get("name") ?? "";
}

/** This also drops a token, which the cookie has by now. */
export function keepAddress(store) {
  store.watch(
    (state) => state.name,
    ({ name }) => history.replaceState(null, "", name ? `?${new URLSearchParams({ name })}` : location.pathname),
  );
}
