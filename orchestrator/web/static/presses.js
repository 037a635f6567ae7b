// A control acts once for each press. The first half of a double click can put another control under the pointer.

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
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), { capture: true });
}
