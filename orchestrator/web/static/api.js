// Asking the server. A view calls `use(path)` as it draws, and the path is polled for as long as some view does.
// A saved page carries its answers with it, and asks nothing.

import { redraw } from "./dom.js";
import { recall, remember } from "./storage.js";

export const saved = JSON.parse(document.getElementById("saved")?.textContent ?? "null");
export const link = { lost: false, refused: false };

const resources = new Map();
let token = saved ? null : takeToken();

function takeToken() {
  const given = new URLSearchParams(location.search).get("token");
  if (!given) return recall("token");
  history.replaceState(null, "", `/${location.hash}`);
  return given;
}

// The dashboard was started again, and another tab has opened its new address.
addEventListener("storage", (event) => {
  if (event.key === "token" && !saved) token = event.newValue;
});

/**
 * `{data, error}`, as last answered. With a `stamp`, it is asked again only once that has changed.
 * It rests `every` ms between answers, or `patience` times as long as the last one took.
 * With `merge(data, answer)`, the server is asked for what is new since `data.version`.
 */
export function use(path, { every = 1000, patience = 2, stamp, merge } = {}) {
  if (!resources.has(path)) {
    const resource = { path, merge, every, patience, stamp, stale: true };
    resources.set(path, resource);
    if (saved) recollect(resource);
    else poll(resource);
  }
  return Object.assign(resources.get(path), { stamp, used: true });
}

/** Stop asking for what the last draw did not use. */
export function sweep() {
  for (const [path, resource] of resources) {
    if (!resource.used) resources.delete(path);
    resource.used = false;
  }
}

export async function send(path, body = {}) {
  try {
    return JSON.parse(await request(path, { method: "POST", body: JSON.stringify(body) }));
  } finally {
    for (const resource of resources.values()) {
      resource.stale = true;
      resource.wake?.();
    }
  }
}

function recollect(resource) {
  const [path, name] = decodeURIComponent(resource.path).split(/\/task\?name=(.*)/s);
  const whole = saved.answers[path];
  const answer = name === undefined ? whole : savedDetails(whole.rows.findIndex((row) => row.name === name));
  if (answer) resource.data = resource.merge ? resource.merge(null, answer) : answer;
  else resource.error = "this page does not hold that.";
}

function savedDetails(at) {
  const place = at % saved.block;
  return at >= 0 && JSON.parse(document.getElementById(`details-${at - place}`).textContent)[place];
}

async function poll(resource) {
  while (resources.get(resource.path) === resource) {
    const { stamp, stale, loaded, error } = resource;
    const began = performance.now();
    if (stale || (!document.hidden && (stamp === undefined || stamp !== loaded || error))) await load(resource);
    if (resource.stale) continue;
    // A slow answer earns a longer rest, so that watching a huge run leaves the machine to the run.
    const rest = Math.max(resource.every, stale ? 0 : resource.patience * (performance.now() - began));
    await new Promise((wake) => setTimeout((resource.wake = wake), rest));
  }
}

async function load(resource) {
  const { path, merge, data } = resource;
  Object.assign(resource, { stale: false, loaded: resource.stamp });
  try {
    const text = await request(merge && data ? `${path}?since=${data.version}` : path);
    if (!resource.error && (!text || text === resource.text)) return;
    if (text) resource.data = merge ? merge(data, JSON.parse(text)) : JSON.parse(text);
    Object.assign(resource, { text, error: null });
  } catch (error) {
    resource.error = error.message;
    // What the server now refuses to give, such as the routes of a broken config, no longer holds.
    if (error.cause === 400) resource.data = resource.text = null;
  }
  redraw();
}

async function request(path, options) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}`, "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => null);
  link.lost = !response;
  if (!response) throw new Error("the dashboard does not answer.");
  // Only a token that works is kept, so a stale address cannot lock out the other tabs.
  link.refused = response.status === 401;
  if (response.ok && recall("token") !== token) remember("token", token);
  if (response.ok) return response.text();
  const refusal = await response.json().catch(() => ({}));
  const message = refusal.error ?? `the dashboard answered ${response.status} ${response.statusText}.`;
  throw new Error(message, { cause: response.status });
}
