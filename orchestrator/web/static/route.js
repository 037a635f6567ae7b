// Where the user is. It lives after the `#`, such as `#/runs/RUN/timeline?task=NAME`, so it works in a saved page too.

export function here(hash = location.hash) {
  const [path, query] = hash.slice(1).split("?");
  return { parts: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(parts, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${parts.join("/")}${search && `?${search}`}`;
}

/** This page, with some of its query changed. */
export function amended(changes) {
  const { parts, query } = here();
  return href(parts, { ...query, ...changes });
}

/** Change the query without adding a step for the Back button. */
export function amend(changes) {
  location.replace(amended(changes));
}

// A panel that was opened from its own page has added a step to the history, which closing it takes back.
addEventListener("hashchange", ({ oldURL }) => {
  const { parts, query } = here(new URL(oldURL).hash);
  if (here().query.task && href(parts, query) === amended({ task: null })) history.replaceState({ opened: true }, "");
});

export function closePanel() {
  if (history.state?.opened) history.back();
  else amend({ task: null });
}
