// Each state and outcome has a shape of its own, so that colour is never the only sign.

import { h } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  succeeded: `${RING}M5.4 8.2l1.8 1.8 3.4-3.7`,
  failed: "M5.4 1.8h5.2l3.6 3.6v5.2l-3.6 3.6H5.4l-3.6-3.6V5.4zM6 6l4 4M10 6l-4 4",
  exhausted: "M8 2l6.4 11.4H1.6zM8 6.6v2.8M8 11.4v.01",
  paused: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  stopped: `${RING}M6.2 6.2h3.6v3.6H6.2z`,
  sleeping: `${RING}M8 4.8V8l2.2 1.4`,
  waiting: "M2 2.6h12v8.6H7.6L4.6 14v-2.8H2zM8 4.9v2.2M8 9v.01",
  skipped: `${RING}M5.5 8h5`,
  pending: RING,
  running: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  info: `${RING}M8 7.5V11M8 5.2v.01`,
  check: "M3.2 8.5l3.2 3.2 6.4-7",
  cross: "M4 4l8 8M12 4l-8 8",
  bang: "M8 3v6.5M8 13v.01",
  hold: "M5.5 4v8M10.5 4v8",
  up: "M4 12l8-8M6 4h6v6",
  again: "M3 8h10M9.5 4.5L13 8l-3.5 3.5",
  stop: "M4 4h8v8H4z",
  theme: `${RING}M8 2v12M8 5h5M8 8h6M8 11h5`,
  stack: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
};
const ALIASES = { batched: "sleeping", stopping: "stopped", approved: "waiting", interrupted: "paused", detached: "info" };

export function icon(name, label) {
  const told = label ? { role: "img", "aria-label": label } : { "aria-hidden": true };
  return h("svg.icon", { class: name, viewBox: "0 0 16 16", ...told }, h("path", { d: PATHS[ALIASES[name] ?? name] }));
}

/** One, two or three rising bars. */
export function bars(level) {
  const bar = (at) =>
    h("rect", { x: 1 + 5 * at, y: 9 - 4 * at, width: 4, height: 5 + 4 * at, rx: 1, class: at >= level && "off" });
  return h("svg.bars", { viewBox: "0 0 16 16", "aria-hidden": true }, [0, 1, 2].map(bar));
}
