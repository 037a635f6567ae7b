// The batches that a run has with a provider, which go on whether or not the run's process does.

import { saved } from "./api.js";
import { h } from "./dom.js";
import { count, moment, some } from "./format.js";
import { icon } from "./icons.js";
import { prose } from "./parts.js";

const MOST_NAMED = 5;

export function batchNote(head) {
  const { batches, status } = head;
  if (!batches.length) return null;
  const due = moment(Math.max(...batches.map(({ until }) => until)));
  const which = batches.length === 1 ? "a batch" : `${count(batches.length)} batches`;
  const title = status === "running" ? `Waiting for ${which}, due by ${due}.` : `The provider has ${which}, due by ${due}.`;
  const named = ({ tasks, reason }) => h("small", `${some(tasks, "call")} to ${reason}`);
  return h(
    "p.note.wait.is-batched",
    { role: "status" },
    icon("batched"),
    h(
      "span",
      h("b", title),
      " ",
      !saved && prose(cancelling(head)),
      batches.slice(0, MOST_NAMED).map(named),
      batches.length > MOST_NAMED && h("small", `and ${count(batches.length - MOST_NAMED)} more`),
    ),
  );
}

function cancelling({ run, status, from_python, batches_cancelled }) {
  if (batches_cancelled) return "These calls are being cancelled. Those that were answered are kept.";
  if (status === "running") return "Stop leaves these calls with the provider, for `resume` to collect. Stop now cancels them.";
  const how = from_python ? "resume the run and stop it with `now=True`" : `run \`orchestrate stop --now ${run}\``;
  return `To cancel these calls, ${how}.`;
}
