// What has been typed into AUTO's settings and not saved.

// An address and a model belong to one service, so each service keeps its own.
const OF_A_SERVICE = ["endpoint", "model"];

let typed = {};
let byService = {};

export function edit(saved, name, value) {
  if (OF_A_SERVICE.includes(name)) (byService[typed.service ?? saved.service] ??= {})[name] = value;
  else typed[name] = value;
}

/** The keys that differ from the `saved` settings. Another service starts with no address and no model. */
export function changes(saved) {
  const service = typed.service ?? saved.service;
  const differing = (values) => Object.fromEntries(Object.entries(values).filter(([key, one]) => one !== saved[key]));
  const own = byService[service] ?? {};
  return { ...differing(typed), ...(service === saved.service ? differing(own) : { endpoint: null, model: null, ...own }) };
}

export function isUnsaved(saved) {
  return Object.keys(changes(saved)).length > 0;
}

export function discard() {
  [typed, byService] = [{}, {}];
}
