// A task that waits for a person, and the form that answers it.

import { saved } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { isSettling } from "./presses.js";
import { act, tell } from "./toasts.js";

/** `answers` maps each set answer to its note. With none, any note can be typed. */
export function question(head, task, text, answers = {}) {
  const { run, from_python, questions } = head;
  const resume = from_python ? "`resume`, in the program that started the run," : `\`orchestrate resume ${run}\``;
  const done = ({ goes_on }) => tell(`Approved ${task}. ${goes_on ? "The run" : resume} goes on with it.`);
  const props = { "aria-disabled": isSettling(`questions of ${run}`, questions.map(([name]) => name).join()) };
  const onsubmit = (event) => {
    event.preventDefault();
    act("approve", { run, task, note: event.target.elements.note.value }, done);
  };
  const input = h("input", {
    name: "note",
    autocomplete: "off",
    "aria-label": `Answer to ${task}`,
    placeholder: "Your answer, if any",
  });
  const buttons = Object.entries(answers).map(([label, note]) =>
    h("button.button", { ...props, onclick: () => act("approve", { run, task, note }, done) }, label),
  );
  const form = h("form", { onsubmit }, input, h("button.button.primary", props, "Approve"));
  return h(
    "section.question",
    { key: task },
    h("h2", icon("waiting"), `${task} waits for you`),
    h("p", { tabindex: text.length > 400 ? 0 : null }, text),
    !saved && (buttons.length ? h("div.set-answers", buttons) : form),
  );
}
