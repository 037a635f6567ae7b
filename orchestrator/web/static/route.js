// Where the user is. It lives after the `#`, such as `#/runs/RUN/timeline?task=NAME`, so it works in a saved page too.

export function here() {
  const [path, query] = location.hash.slice(1).split("?");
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
