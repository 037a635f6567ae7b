// A control acts once for each press. The first half of a double click can put another control under the pointer.

import { redraw } from "./dom.js";

const SETTLING_MS = 700;
const changes = new Map();

/**
 * Whether `value` has only just changed. Controls that move or change their meaning with it are `aria-disabled` meanwhile,
 * since a browser does not count two taps, or two clicks of a hand that moves, as a double click.
 */
export function isSettling(name, value) {
  const last = changes.get(name) ?? { value, at: -Infinity };
  const at = last.value === value ? last.at : performance.now();
  changes.set(name, { value, at });
  const left = at + SETTLING_MS - performance.now();
  clearTimeout(last.timer);
  if (left > 0) changes.get(name).timer = setTimeout(redraw, left);
  return left > 0;
}

function ignore(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

export function actOncePerPress() {
  // A panel is itself the target only of a press outside it, and text in it can still be selected.
  const isControl = ({ target }) => target.matches("dialog") || target.closest("a, button:not(.more)");
  for (const kind of ["mousedown", "click"]) {
    addEventListener(kind, (event) => event.detail > 1 && isControl(event) && ignore(event), { capture: true });
  }
  const isEarly = ({ detail, target }) => detail > 0 && target.closest("[aria-disabled=true]");
  addEventListener("click", (event) => isEarly(event) && ignore(event), { capture: true });
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), { capture: true });
}
