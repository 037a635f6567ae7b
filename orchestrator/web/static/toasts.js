// What came of the last thing that the user did.

import { send } from "./api.js";
import { h, redraw } from "./dom.js";
import { icon } from "./icons.js";
import { note } from "./parts.js";

const SHOWN_MS = 6000;
const underWay = new Map();
let toast = null;

/** A failure stays until it is dismissed. */
export function tell(text, state = "succeeded") {
  const mine = (toast = { text, state });
  if (state === "succeeded") setTimeout(() => toast === mine && dismiss(), SHOWN_MS);
  redraw();
}

/** Send a write, and pass its answer to `done`. A refusal is shown. One that is under way is not sent again. */
export function act(path, body, done) {
  const write = JSON.stringify([path, body]);
  if (!underWay.has(write)) {
    const answered = send(path, body).then(done, (error) => tell(error.message, "failed"));
    underWay.set(
      write,
      answered.finally(() => underWay.delete(write)),
    );
  }
  return underWay.get(write);
}

export function toasts() {
  const close = h("button.plain", { onclick: dismiss, "aria-label": "Dismiss" }, icon("cross"));
  return h("div.toasts", { role: "status" }, toast && h("div.toast", note(toast.text, toast.state), close));
}

function dismiss() {
  toast = null;
  redraw();
}
